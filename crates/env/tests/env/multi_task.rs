use std::collections::BTreeMap;
use std::sync::Arc;

use serde_bytes::ByteBuf;
use tolman_env::spaces::{ACTION_MASK, TASK};
use tolman_env::{
    Batch, Env, EnvResult, Goal, Info, MultiTask, Picture, Rng, SerialVecEnv, Space, Step,
    TimeLimit, Value, ValueMut, check_env, decode_state, encode_state,
};

use crate::support::{Driver, Walk, assert_mentions, layout};

/// Pays a wage at each step, and shows it in every float, byte and integer. Never ends.
#[derive(Clone)]
struct Job {
    wage: u8,
    spaces: [Space; 2],
    /// Survives a reset.
    episodes: u32,
    report: fn(&mut Info),
    goal: Option<Arc<dyn Goal>>,
    saves: bool,
}

fn job(wage: u8) -> Job {
    let spaces = [Space::unbounded(&[2]), Space::discrete(2)];
    Job { wage, spaces, episodes: 0, report: |_| {}, goal: None, saves: true }
}

fn observing(space: Space, wage: u8) -> Job {
    Job { spaces: [space, Space::discrete(2)], ..job(wage) }
}

/// Task `i` pays `i + 1`.
fn jobs(count: u8) -> MultiTask<Job> {
    MultiTask::new((1..=count).map(job).collect()).unwrap()
}

impl Job {
    fn observe(&self, obs: ValueMut<'_>) {
        let planes = obs.into_planes();
        planes.floats.fill(self.wage.into());
        planes.bytes.fill(self.wage);
        planes.ints.fill(self.wage.into());
    }
}

impl Env for Job {
    fn observation_space(&self) -> Space {
        self.spaces[0].clone()
    }

    fn action_space(&self) -> Space {
        self.spaces[1].clone()
    }

    fn reset(&mut self, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.episodes += 1;
        self.observe(obs);
        Ok(())
    }

    fn step(&mut self, _: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.observe(obs);
        Ok(Step::new(self.wage.into()))
    }

    fn info(&self, info: &mut Info) {
        info.record("episodes", self.episodes.into());
        (self.report)(info);
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.goal.clone()
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        Ok(Some(Picture::new(1, 1, vec![self.wage; 3])?))
    }

    fn frames_per_second(&self) -> f64 {
        self.wage.into()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        if self.saves { encode_state(&self.episodes) } else { Ok(None) }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.episodes = decode_state(state)?;
        Ok(())
    }
}

/// Resets, takes some steps, and returns the latest observation.
fn play(env: &mut impl Env, rng: &mut Rng, steps: usize) -> Batch {
    let mut obs = Batch::new(&layout(env.observation_space()), 1);
    let action = Batch::new(&layout(env.action_space()), 1);
    env.reset(rng, obs.row_mut(0)).unwrap();
    for _ in 0..steps {
        env.step(action.row(0), rng, obs.row_mut(0)).unwrap();
    }
    obs
}

fn task(obs: &Batch) -> usize {
    obs.row(0).field(TASK).unwrap().discrete().unwrap() as usize
}

/// Sorted by name.
fn numbers(info: &Info) -> Vec<(&str, f64)> {
    let mut numbers: Vec<_> = info.iter().collect();
    numbers.sort_by_key(|&(name, _)| name);
    numbers
}

/// What task 1, which pays 2, reports after three steps.
fn info_with(report: fn(&mut Info)) -> Info {
    let mut env = MultiTask::new(vec![job(1), Job { report, ..job(2) }]).unwrap().only(1).unwrap();
    play(&mut env, &mut Rng::new(0), 3);
    let mut info = Info::default();
    env.info(&mut info);
    info
}

fn driver(env: impl Env + Clone + 'static) -> Driver {
    Driver::new(SerialVecEnv::new(1, |_| env.clone()).unwrap(), 0)
}

#[test]
fn tasks_are_drawn_uniformly_and_the_drawn_one_is_observed_and_rendered() {
    let (mut env, mut rng, mut counts) = (jobs(3), Rng::new(0), [0; 3]);
    assert_eq!(
        env.observation_space(),
        Space::dict([("observation", Space::unbounded(&[2])), ("task", Space::discrete(3))])
    );
    for episode in 0..3_000 {
        let obs = play(&mut env, &mut rng, episode % 2);
        counts[task(&obs)] += 1;
        let wage = task(&obs) as u8 + 1;
        assert_eq!(obs.planes().floats, [f32::from(wage); 2]);
        assert_eq!(env.render().unwrap().unwrap().rgb(), [wage; 3]);
        assert_eq!(env.frames_per_second(), f64::from(wage));
    }
    // The standard deviation of a count is 26.
    assert!(counts.iter().all(|count| (900..1_100).contains(count)), "{counts:?}");
}

#[test]
fn the_fields_of_a_dict_stay_at_the_top() {
    // Keys are sorted, so the index lies between two fields of its own plane.
    let fields = [
        (ACTION_MASK, Space::multi_binary(&[2])),
        ("nested", Space::dict([("task", Space::discrete(5))])),
        ("zone", Space::discrete(5)),
    ];
    let tasks = vec![observing(Space::dict(fields.clone()), 1); 4];
    let mut env = MultiTask::new(tasks).unwrap().only(3).unwrap();
    let expected = Space::dict(fields.into_iter().chain([("task", Space::discrete(4))]));
    assert_eq!(env.observation_space(), expected);
    let obs = play(&mut env, &mut Rng::new(0), 1);
    assert_eq!((obs.planes().bytes, obs.planes().ints), (&[1, 1][..], &[1, 3, 1][..]));
}

#[test]
fn a_pinned_task_is_always_played_in_the_same_space() {
    let (mut env, mut rng) = (jobs(3).only(2).unwrap(), Rng::new(0));
    assert_eq!(env.observation_space(), jobs(3).observation_space());
    assert!((0..20).all(|_| task(&play(&mut env, &mut rng, 1)) == 2));
    assert_mentions(env.only(3).err().unwrap(), &["task is 3", "from 0 to 2"]);
}

#[test]
fn tasks_that_do_not_fit_together_are_refused() {
    let refusal = |tasks| MultiTask::<Job>::new(tasks).err().unwrap();
    assert_mentions(refusal(vec![]), &["at least one task"]);
    assert_mentions(
        refusal(vec![job(1), job(2), observing(Space::discrete(7), 3)]),
        &["task 2 has the observation space Discrete(7)", "task 0 has Box"],
    );
    let spaces = [Space::unbounded(&[2]), Space::discrete(3)];
    assert_mentions(
        refusal(vec![job(1), Job { spaces, ..job(2) }]),
        &["task 1 has the action space Discrete(3)", "task 0 has Discrete(2)"],
    );
    let taken = observing(Space::dict([("task", Space::discrete(2))]), 1);
    assert_mentions(refusal(vec![taken]), &["the key `task`"]);
    assert_mentions(refusal(vec![observing(Space::discrete(0), 1)]), &["at least one choice"]);
}

#[test]
fn the_numbers_of_an_episode_are_repeated_under_its_task() {
    let mut info = info_with(|info| {
        info.record("is_success", 1.0);
        info.record("success_rate", 0.5);
        info.record("ep_len_mean", 99.0);
    });
    let expected = [
        ("ep_len_mean", 99.0),
        ("episodes", 1.0),
        ("is_success", 1.0),
        ("success_rate", 0.5),
        ("task_1/ep_len_mean", 3.0),
        ("task_1/ep_rew_mean", 6.0),
        ("task_1/episodes", 1.0),
        ("task_1/success_rate", 1.0),
    ];
    assert_eq!(numbers(&info), expected);
    info.record("task_1/success_rate", 0.0);
    assert_eq!(numbers(&info)[7..], [("task_1/success_rate", 0.0)]);
    info.clear();
    assert_eq!(info, Info::default());
}

#[test]
fn a_tasks_own_totals_count_and_an_unscored_episode_does_not() {
    let info = info_with(|info| info.set_totals(-40.0, 17));
    assert_eq!(numbers(&info)[1..3], [("task_1/ep_len_mean", 17.0), ("task_1/ep_rew_mean", -40.0)]);
    assert_eq!(numbers(&info_with(Info::set_unscored)), [("episodes", 1.0)]);
}

#[test]
fn a_time_limit_works_outside_and_inside() {
    let inside = MultiTask::new((1..=2).map(|wage| TimeLimit::new(job(wage), 4)).collect());
    for mut driver in [driver(TimeLimit::new(jobs(2), 4)), driver(inside.unwrap())] {
        let mut results = BTreeMap::new();
        for count in 1..=80 {
            driver.step().unwrap();
            assert_eq!(driver.step.endings[0].is_some(), count % 4 == 0);
            let prefix = format!("task_{}/", task(&driver.step.final_obs));
            for (name, value) in driver.step.infos[0].iter() {
                if name.ends_with("_mean") {
                    assert!(name.starts_with(&prefix), "{name} after {prefix}");
                    assert_eq!(*results.entry(name.to_owned()).or_insert(value), value);
                }
            }
        }
        // Each task's length, and then its return.
        assert_eq!(results.into_values().collect::<Vec<_>>(), [4.0, 4.0, 4.0, 8.0]);
    }
}

#[test]
fn the_checker_finds_nothing_wrong() {
    let report = check_env(|| MultiTask::new(vec![Walk::default(); 3]).unwrap());
    assert!(report.is_ok() && !report.to_string().contains("save_state"), "{report}");
}

#[test]
fn a_loaded_state_continues_the_episode_and_the_idle_tasks() {
    let [mut first, mut second] = [(); 2].map(|()| driver(TimeLimit::new(jobs(3), 4)));
    (0..42).for_each(|_| first.step().unwrap());
    second.envs.load_state(&first.envs.save_state().unwrap().unwrap()).unwrap();
    for _ in 0..80 {
        first.step().unwrap();
        second.step().unwrap();
        assert_eq!(first.step.obs.planes(), second.step.obs.planes());
        assert_eq!(first.step.infos, second.step.infos);
    }
    let partly = MultiTask::new(vec![job(1), Job { saves: false, ..job(2) }]).unwrap();
    assert_eq!(partly.save_state().unwrap(), None);
}

#[test]
fn a_state_that_does_not_fit_is_refused() {
    let good = ByteBuf::from(job(1).save_state().unwrap().unwrap());
    let state = |current: usize, total: f64, tasks: &[&ByteBuf]| {
        encode_state(&(current, (total, 1u64), tasks)).unwrap().unwrap()
    };
    let whole = state(1, 0.0, &[&good; 2]);
    jobs(2).load_state(&whole).unwrap();
    assert!((0..whole.len()).all(|end| jobs(2).load_state(&whole[..end]).is_err()));
    assert_mentions(jobs(2).only(0).unwrap().load_state(&whole).unwrap_err(), &["in task 1"]);
    for (state, part) in [
        (state(0, 0.0, &[&good; 3]), "for 3 tasks, not 2"),
        (state(2, 0.0, &[&good; 2]), "in task 2"),
        (state(0, f64::NAN, &[&good; 2]), "the return NaN"),
        (state(0, 0.0, &[&good, &ByteBuf::new()]), "task 1: "),
    ] {
        assert_mentions(jobs(2).load_state(&state).unwrap_err(), &[part]);
    }
}

#[test]
fn there_is_a_goal_only_if_one_rule_covers_every_task_that_is_played() {
    struct Flat(f64);
    impl Goal for Flat {
        fn reward(&self, _: Value<'_>, _: Value<'_>) -> EnvResult<f64> {
            Ok(self.0)
        }
    }
    let with = |reward| Job { goal: Some(Arc::new(Flat(reward))), ..job(1) };
    let any = Batch::new(&layout(Space::discrete(2)), 1);
    let reward = |env: MultiTask<Job>| Some(env.goal()?.reward(any.row(0), any.row(0)).unwrap());
    let differing = || MultiTask::new(vec![with(1.0), with(2.0)]).unwrap();
    assert_eq!(reward(differing()), None);
    assert_eq!(reward(differing().only(1).unwrap()), Some(2.0));
    assert_eq!(reward(MultiTask::new(vec![with(3.0); 2]).unwrap()), Some(3.0));
    assert_eq!(reward(MultiTask::new(vec![with(3.0), job(1)]).unwrap()), None);
}
