//! Every kind against a list that keeps each transition in full and forgets nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tolman_buffers::{
    GoalSelection, ReplayBuffer, ReplayConfig, ReplayKind, Samples, Sequences, Transition, View,
};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{
    ACHIEVED_GOAL, Batch, DESIRED_GOAL, Ending, EnvResult, Goal, Layout, Rng, Space, Value,
};

use crate::common::{KINDS, REAL_GOAL, TERMINATED, TRUNCATED, first, round_trip};

const BETA: f64 = 0.7;

/// Reaching the goal terminates, and so does a real termination in an even state.
struct Rules;

fn judge(achieved: f32, desired: f32, terminated: bool) -> (f32, bool) {
    (achieved - 2.0 * desired, achieved == desired || (terminated && achieved % 2.0 == 0.0))
}

impl Goal for Rules {
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64> {
        Ok(judge(achieved.floats()?[0], desired.floats()?[0], false).0.into())
    }

    fn terminates(&self, achieved: Value<'_>, desired: Value<'_>, real: bool) -> EnvResult<bool> {
        Ok(judge(achieved.floats()?[0], desired.floats()?[0], real).1)
    }
}

fn reshape(reward: f32) -> f32 {
    reward.clamp(-9.0, 9.0) + 1.0
}

/// States are numbers, and no two steps start from the same one. A step's action holds it.
#[derive(Clone, Copy)]
struct Step {
    state: u16,
    next: u16,
    ending: Option<Ending>,
}

/// An environment, and an index into its steps.
type Place = (usize, usize);

struct Model {
    config: ReplayConfig,
    obs: Layout,
    actions: Layout,
    /// With one, draws go through a view.
    preparer: Option<Preparer>,
    steps: Vec<Vec<Step>>,
    states: u16,
    /// By the place of a step, or of an episode's first step.
    priorities: BTreeMap<Place, f64>,
    largest: f64,
    handles: BTreeMap<u64, Place>,
}

impl Model {
    fn observe(&self, state: u16, goal: f32) -> Batch {
        let mut batch = Batch::new(&self.obs, 1);
        let mut value = batch.row_mut(0);
        value.sample(&mut Rng::new(state.into()));
        if self.config.kind == ReplayKind::Hindsight {
            value.field(ACHIEVED_GOAL).unwrap().set(&[f32::from(state)]).unwrap();
            value.field(DESIRED_GOAL).unwrap().set(&[goal]).unwrap();
        }
        batch
    }

    fn act(&self, state: u16) -> Batch {
        let mut batch = Batch::new(&self.actions, 1);
        batch.planes_mut().floats.iter_mut().zip(state..).for_each(|(x, n)| *x = n.into());
        batch
    }

    fn live(&self, env: usize) -> Range<usize> {
        let share = (0..self.config.capacity).filter(|i| i % self.config.n_envs == env).count();
        self.steps[env].len().saturating_sub(share)..self.steps[env].len()
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        (0..self.config.n_envs).flat_map(|env| self.live(env).map(move |index| (env, index)))
    }

    fn episode(&self, (env, index): Place) -> Range<usize> {
        let (steps, ends) = (&self.steps[env], |step: &Step| step.ending.is_some());
        let start = steps[..index].iter().rposition(ends).map_or(0, |last| last + 1);
        start..steps[index..].iter().position(ends).map_or(steps.len(), |ahead| index + ahead + 1)
    }

    fn is_drawable(&self, place @ (env, index): Place) -> bool {
        let episode = self.episode(place);
        match self.config.kind {
            ReplayKind::Uniform | ReplayKind::Prioritized => self.live(env).contains(&index),
            _ => {
                self.live(env).contains(&episode.start)
                    && self.steps[env][episode.end - 1].ending.is_some()
            }
        }
    }

    fn item(&self, place: Place) -> Place {
        if self.config.kind.is_episodic() { (place.0, self.episode(place).start) } else { place }
    }

    fn mass(&self, place: Place) -> f64 {
        match (self.is_drawable(place), self.config.kind.is_prioritized()) {
            (false, _) => 0.0,
            (true, false) => 1.0,
            (true, true) => self.priorities[&self.item(place)].powf(self.config.alpha),
        }
    }

    fn end(&mut self, env: usize, ending: Option<Ending>) {
        if let Some(last) = self.steps[env].last_mut().filter(|step| step.ending.is_none()) {
            last.ending = ending;
            if self.config.kind.is_episodic() {
                self.priorities.insert(self.item((env, self.steps[env].len() - 1)), self.largest);
            }
        }
    }

    fn add(&mut self, env: usize, follows: bool, ending: Option<Ending>) -> Step {
        self.states += 3;
        let state = match self.steps[env].last() {
            Some(last) if follows => last.next,
            _ => {
                self.end(env, TRUNCATED);
                self.states
            }
        };
        let step = Step { state, next: self.states + 1, ending: None };
        self.priorities.insert((env, self.steps[env].len()), self.largest);
        self.steps[env].push(step);
        self.end(env, ending);
        step
    }

    fn update(&mut self, handles: &[u64], priorities: &[f32]) {
        let mut given = BTreeMap::new();
        for (handle, &priority) in handles.iter().zip(priorities) {
            let (place, priority) = (self.handles[handle], f64::from(priority));
            if self.is_drawable(place) {
                let entry = given.entry(self.item(place)).or_insert(priority);
                *entry =
                    if self.config.kind.is_episodic() { priority.max(*entry) } else { priority };
                self.largest = self.largest.max(priority);
            }
        }
        self.priorities.extend(given);
    }

    /// What an agent that had lived through `steps` would see in the state `last`.
    fn seen(&self, steps: &[Step], last: u16, goal: f32) -> Batch {
        let Some(preparer) = &self.preparer else { return self.observe(last, goal) };
        let mut frame = Batch::new(preparer.frame_layout(), 1);
        let mut stack = Batch::new(preparer.layout(), 1);
        for state in steps.iter().map(|step| step.state).chain([last]) {
            preparer.encode(self.observe(state, goal).row(0), frame.row_mut(0)).unwrap();
            preparer.push(frame.row_mut(0), false, stack.row_mut(0));
        }
        stack
    }

    /// Checks one row, and returns the place of its step.
    fn check_row(
        &self,
        [obs, actions, next_obs]: [&Batch; 3],
        row: usize,
        sums: [f32; 2],
    ) -> Place {
        let is_it = |&(env, i): &Place| f32::from(self.steps[env][i].state) == first(actions, row);
        let place @ (env, index) = self.places().find(is_it).expect("the step is live");
        let (steps, episode) = (&self.steps[env], self.episode(place));
        let goal = match obs.row(row).field(DESIRED_GOAL) {
            Ok(stack) => *stack.floats().unwrap().last().unwrap(),
            Err(_) => REAL_GOAL,
        };
        let sources = match self.config.goal_selection_strategy {
            GoalSelection::Future => index..episode.end,
            GoalSelection::Final => episode.end - 1..episode.end,
            _ => episode.clone(),
        };
        assert!(
            goal == REAL_GOAL || steps[sources].iter().any(|step| f32::from(step.next) == goal)
        );

        let (mut rewards, mut over) = (Vec::new(), false);
        for step in steps[index..episode.end].iter().take(self.config.n_steps) {
            let mut outcome = (step.state.into(), step.ending == TERMINATED);
            if goal != REAL_GOAL {
                outcome = judge(step.next.into(), goal, outcome.1);
            }
            if !over {
                rewards.push(if self.preparer.is_some() { reshape(outcome.0) } else { outcome.0 });
                over = outcome.1;
            }
        }
        let sum = rewards.iter().rfold(0.0, |later, reward| reward + 0.5 * later);
        assert_eq!(sums, [sum, if over { 0.0 } else { 1.0 / (1 << rewards.len()) as f32 }]);
        let (state, end) = (steps[index].state, index + rewards.len());
        let before = self.seen(&steps[episode.start..index], state, goal);
        let after = self.seen(&steps[episode.start..end], steps[end - 1].next, goal);
        assert_eq!(obs.row(row).planes(), before.planes());
        assert_eq!(next_obs.row(row).planes(), after.planes());
        assert_eq!(actions.row(row).planes(), self.act(state).planes());
        place
    }

    fn check_draw(&mut self, place: Place, weight: f32, handle: u64) {
        let masses = self.places().map(|place| self.mass(place));
        let least = masses.filter(|&mass| mass > 0.0).fold(f64::INFINITY, f64::min);
        assert!((f64::from(weight) - (self.mass(place) / least).powf(-BETA)).abs() < 1e-6);
        assert_eq!(*self.handles.entry(handle).or_insert(place), place);
    }

    fn layout(&self) -> &Layout {
        self.preparer.as_ref().map_or(&self.obs, Preparer::layout)
    }

    fn view(&self) -> Option<View<'_>> {
        self.preparer.as_ref().map(|preparer| View::new(preparer, &reshape))
    }

    fn sample(&self, buffer: &mut ReplayBuffer, rows: usize) -> Samples {
        let mut out = Samples::new(self.layout(), &self.actions, rows).unwrap();
        match self.view() {
            Some(view) => buffer.sample_with(BETA, view, &mut out).unwrap(),
            None => buffer.sample(BETA, &mut out).unwrap(),
        }
        out
    }

    fn check_sequences(
        &mut self,
        buffer: &mut ReplayBuffer,
        length: Option<usize>,
        out: &mut Sequences,
    ) {
        match (length, self.view()) {
            (None, None) => buffer.sample_episodes(3, BETA, out),
            (None, Some(view)) => buffer.sample_episodes_with(3, BETA, view, out),
            (Some(length), None) => buffer.sample_sequences(3, length, BETA, out),
            (Some(length), Some(view)) => buffer.sample_sequences_with(3, length, BETA, view, out),
        }
        .unwrap();
        let padded = length.unwrap_or(*out.lengths.iter().max().unwrap());
        assert_eq!((out.padded_length, out.mask.len(), out.lengths.len()), (padded, 3 * padded, 3));
        let batches = [&out.obs, &out.actions, &out.next_obs];
        let sums = |row: usize| [out.rewards[row], out.discounts[row]];
        for sequence in 0..3 {
            let start = self.check_row(batches, sequence * padded, sums(sequence * padded));
            self.check_draw(start, out.weights[sequence], out.handles[sequence]);
            let (episode, steps) = (self.episode(start), out.lengths[sequence]);
            assert!(steps == episode.len().min(padded) && start.1 + steps <= episode.end);
            assert!(length.is_some() || steps == episode.len());
            for (t, row) in (sequence * padded..).take(padded).enumerate() {
                assert_eq!(out.mask[row], f32::from(t < steps));
                if t < steps {
                    assert_eq!(self.check_row(batches, row, sums(row)), (start.0, start.1 + t));
                } else {
                    assert_eq!(sums(row), [0.0; 2]);
                    let blank =
                        |b: &&Batch| b.row(row).planes() == Batch::new(b.layout(), 1).planes();
                    assert!(batches.iter().all(blank));
                }
            }
        }
    }

    fn check_contents(&self, buffer: &ReplayBuffer) {
        assert_eq!(buffer.len(), self.places().count());
        assert_eq!(buffer.can_sample(), self.places().any(|place| self.mass(place) > 0.0));
        let mut lengths = BTreeMap::new();
        for place in self.places() {
            *lengths.entry((place.0, self.episode(place).end)).or_insert(0) += 1;
        }
        let expected =
            lengths.iter().map(|(&(env, end), &n)| (env, n, self.steps[env][end - 1].ending));
        assert!(buffer.episodes().map(|e| (e.env, e.length, e.ending)).eq(expected));
    }
}

#[derive(Clone, Debug)]
enum Operation {
    Add {
        env: usize,
        follows: bool,
        ending: Option<Ending>,
    },
    End {
        env: usize,
    },
    Sample,
    Sequences(Option<usize>),
    /// For the latest handles, however stale.
    Update(Vec<f32>),
    Reload,
}

fn operation() -> impl Strategy<Value = Operation> {
    let ending = select(&[None, None, None, TERMINATED, TRUNCATED][..]);
    let priority = select(&[0.0f32, 0.01, 0.5, 1.0, 3.0, 40.0][..]);
    prop_oneof![
        30 => (0..6usize, prop::bool::weighted(0.9), ending)
            .prop_map(|(env, follows, ending)| Operation::Add { env, follows, ending }),
        2 => (0..6usize).prop_map(|env| Operation::End { env }),
        6 => Just(Operation::Sample),
        3 => prop::option::of(1..4usize).prop_map(Operation::Sequences),
        5 => prop::collection::vec(priority, 1..5).prop_map(Operation::Update),
        1 => Just(Operation::Reload),
    ]
}

fn config() -> impl Strategy<Value = ReplayConfig> {
    let strategies = &[GoalSelection::Future, GoalSelection::Final, GoalSelection::Episode][..];
    let choices = (select(&KINDS[..]), select(strategies), select(&[0.0, 0.6, 1.0][..]));
    (choices, 1..4usize, 0..12usize, 1..5usize, 1..4usize, any::<u64>()).prop_map(
        |((kind, strategy, alpha), n_envs, spare, n_steps, frame_stack, seed)| {
            let mut config = ReplayConfig::new(n_envs + spare, kind);
            (config.n_envs, config.n_steps, config.frame_stack) = (n_envs, n_steps, frame_stack);
            (config.goal_selection_strategy, config.alpha) = (strategy, alpha);
            (config.gamma, config.seed) = (0.5, seed);
            config
        },
    )
}

fn space() -> impl Strategy<Value = Space> {
    let (flat, image) = (Space::unbounded(&[2]), Space::bytes(&[2, 2, 3]));
    let choice = Space::discrete_from(-1, 3);
    let dict = Space::dict([("flat", flat.clone()), ("image", image.clone()), ("choice", choice)]);
    select(vec![flat, image, dict])
}

fn run(config: ReplayConfig, mut space: Space, viewed: bool, operations: Vec<Operation>) {
    let ReplayConfig { kind, n_envs, .. } = config;
    if kind == ReplayKind::Hindsight {
        let goal = Space::unbounded(&[1]);
        space = Space::dict([(ACHIEVED_GOAL, goal.clone()), (DESIRED_GOAL, goal), ("rest", space)]);
    }
    let [obs, actions] =
        [space, Space::unbounded(&[2, 3])].map(|space| Layout::new(&space).unwrap());
    let mut buffer = ReplayBuffer::new(&obs, &actions, &config).unwrap();
    buffer.set_goal(Arc::new(Rules));
    let mut unbroken = buffer.clone();
    let mut model = Model {
        preparer: viewed.then(|| Preparer::new(&obs, config.frame_stack).unwrap()),
        steps: vec![Vec::new(); n_envs],
        states: 0,
        priorities: BTreeMap::new(),
        largest: 1.0,
        handles: BTreeMap::new(),
        config,
        obs,
        actions,
    };
    let (mut handles, mut sequences) = (Vec::new(), Sequences::new(model.layout(), &model.actions));

    for operation in operations {
        match operation {
            Operation::Add { env, follows, ending } => {
                let Step { state, next, .. } = model.add(env % n_envs, follows, ending);
                let [obs, next_obs] = [state, next].map(|state| model.observe(state, REAL_GOAL));
                let action = model.act(state);
                let (obs, action, next_obs) = (obs.row(0), action.row(0), next_obs.row(0));
                let step = Transition { obs, action, reward: state.into(), next_obs, ending };
                buffer.add(env % n_envs, step).unwrap();
                unbroken.add(env % n_envs, step).unwrap();
            }
            Operation::End { env } => {
                model.end(env % n_envs, TRUNCATED);
                buffer.end_episode(env % n_envs).unwrap();
                unbroken.end_episode(env % n_envs).unwrap();
            }
            Operation::Sample if buffer.can_sample() => {
                let out = model.sample(&mut buffer, 4);
                assert_eq!(out, model.sample(&mut unbroken, 4));
                for row in 0..4 {
                    let sums = [out.rewards[row], out.discounts[row]];
                    let place = model.check_row([&out.obs, &out.actions, &out.next_obs], row, sums);
                    model.check_draw(place, out.weights[row], out.handles[row]);
                }
                handles.extend(out.handles);
            }
            Operation::Sequences(length) if kind.is_episodic() && buffer.can_sample() => {
                model.check_sequences(&mut buffer, length, &mut sequences);
                model.check_sequences(&mut unbroken, length, &mut sequences);
                handles.extend(&sequences.handles);
            }
            Operation::Update(priorities) if kind.is_prioritized() && handles.len() >= 4 => {
                let handles = &handles[handles.len() - priorities.len()..];
                model.update(handles, &priorities);
                buffer.update_priorities(handles, &priorities).unwrap();
                unbroken.update_priorities(handles, &priorities).unwrap();
            }
            Operation::Reload => {
                buffer = round_trip(&buffer).1;
                buffer.set_goal(Arc::new(Rules));
            }
            _ => {}
        }
        model.check_contents(&buffer);
    }
    assert_eq!(round_trip(&buffer).0, round_trip(&unbroken).0);

    // Whatever the buffer held, in whatever state, a uniform draw finds all of it after regrouping.
    let mut regrouped =
        crate::common::regrouped(&buffer, model.config.capacity.min(4 - n_envs)).unwrap();
    assert_eq!(regrouped.len(), buffer.len());
    assert!(regrouped.episodes().all(|episode| episode.ending.is_some()));
    if regrouped.can_sample() && !kind.is_prioritized() {
        let out = crate::common::draw(&mut regrouped, 600);
        let seen: BTreeSet<_> = (0..600).map(|row| first(&out.actions, row) as u16).collect();
        assert_eq!(
            seen,
            model.places().map(|(env, index)| model.steps[env][index].state).collect()
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_kind_matches_a_list(
        config in config(),
        space in space(),
        viewed: bool,
        operations in prop::collection::vec(operation(), 0..100),
    ) {
        run(config, space, viewed, operations);
    }
}
