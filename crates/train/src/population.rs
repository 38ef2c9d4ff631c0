//! The loop of population methods: draw candidates, score each by whole episodes, update, repeat.
//!
//! An environment takes the next waiting episode whenever it starts one, and every episode runs to
//! its end, so short ones are not favoured. With none waiting, it plays the search's mean.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_env::{Pipeline, VecStep};
use tolman_kernels::divide;
use tolman_log::Metrics;
use tolman_policy::{Actor, ActorState, Network, Visitor};
use tolman_spaces::{Batch, Rng, Stream, check_memory};
use tolman_store::{Reader, Writer};

use crate::off_policy::LONG_EPISODE;
use crate::{Clock, Error, Interrupt, Learned, Learner, Result, Search, SearchSpace, Setup, check};

/// The weights that repay another thread, when each is used only once.
const WORK_PER_THREAD: usize = 1 << 16;

/// What [`Population`] needs to know of an algorithm's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PopulationSettings {
    /// The episodes of each candidate. Its fitness is the sum of their returns.
    pub n_eval_episodes: usize,
    /// Added to the fitness for each step.
    pub alive_bonus_offset: f64,
    /// The generations between rows of the log.
    pub log_interval: u64,
}

impl Default for PopulationSettings {
    fn default() -> Self {
        Self { n_eval_episodes: 1, alive_bonus_offset: 0.0, log_interval: 1 }
    }
}

/// The [`Learner`] of every method that searches for weights without a gradient.
pub struct Population {
    settings: PopulationSettings,
    space: SearchSpace,
    search: Box<dyn Search>,
    /// The network of the search's mean.
    mean: Arc<Network>,
    seats: Vec<Seat>,
    rng: Rng,
    generations: u64,
    /// The steps of each environment since an episode was last scored.
    unscored_steps: usize,
    open: Option<Generation>,
    /// The episodes of the open generation that have neither a score nor a seat.
    waiting: BTreeSet<usize>,
}

/// A generation that is being scored.
#[derive(Clone, Serialize, Deserialize)]
struct Generation {
    /// These two draw its candidates again, so that checkpoints need not hold them.
    seed: u64,
    progress: f64,
    /// The score of each episode, with those of a candidate together.
    scores: Vec<Option<f64>>,
}

/// What acts in one environment.
struct Seat {
    actor: Actor,
    obs: Batch,
    action: Batch,
    /// Why there is no such action.
    failure: Option<Error>,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    /// Its environment is at the start of an episode.
    Free,
    /// It plays the mean, in an episode that scores nothing.
    #[serde(alias = "filler")]
    Idle,
    /// It plays this episode of the open generation.
    Scoring(usize),
}

#[derive(Serialize, Deserialize)]
struct Saved {
    rng: Rng,
    generations: u64,
    unscored_steps: usize,
    candidates: usize,
    /// The episodes of each.
    episodes: usize,
    open: Option<Generation>,
    seats: Vec<SavedSeat>,
}

#[derive(Serialize, Deserialize)]
struct SavedSeat {
    role: Role,
    actor: ActorState,
}

impl Population {
    /// Puts a search through this space on the loop.
    pub fn new(
        space: SearchSpace,
        search: Box<dyn Search>,
        settings: PopulationSettings,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        check::count("n_eval_episodes", settings.n_eval_episodes as u64)?;
        check::finite("alive_bonus_offset", settings.alive_bonus_offset)?;
        check::count("log_interval", settings.log_interval)?;
        let episodes = search.population_size() as u128 * settings.n_eval_episodes as u128;
        check_memory(episodes.saturating_mul(32), "the scores of a generation")?;
        let weights = space.weights(search.mean());
        let bytes = setup.n_envs as u128 * size_of_val(&weights[..]) as u128;
        check_memory(bytes, "a network for each environment")?;

        let mean = Arc::new(Network::new(space.spec().clone(), setup.actions, &weights)?);
        let seat = || Seat {
            actor: Actor::new(mean.clone(), 1, 0),
            obs: Batch::new(setup.observations.layout(), 1),
            action: Batch::new(setup.actions, 1),
            failure: None,
            role: Role::Free,
        };
        Ok(Self {
            seats: std::iter::repeat_with(seat).take(setup.n_envs).collect(),
            rng: Rng::stream(setup.seed, Stream::Updates, 0),
            generations: 0,
            unscored_steps: 0,
            open: None,
            waiting: BTreeSet::new(),
            settings,
            space,
            search,
            mean,
        })
    }

    fn shape(&self) -> (usize, usize) {
        (self.search.population_size(), self.settings.n_eval_episodes)
    }

    fn open(&mut self, generation: Generation) {
        self.search.ask(generation.progress, &mut Rng::new(generation.seed));
        let unscored = (0..).zip(&generation.scores).filter(|(_, score)| score.is_none());
        self.waiting = unscored.map(|(episode, _)| episode).collect();
        self.open = Some(generation);
    }

    /// Gives up any open generation, and lets every environment play the present mean.
    fn close(&mut self) -> Result<()> {
        (self.open, self.waiting) = (None, BTreeSet::new());
        Arc::make_mut(&mut self.mean).set_weights(&self.space.weights(self.search.mean()))?;
        (0..self.seats.len()).try_for_each(|env| match self.seats[env].role {
            Role::Free => Ok(()),
            _ => self.cast(env, Role::Idle),
        })
    }

    fn cast(&mut self, env: usize, role: Role) -> Result<()> {
        let seat = &mut self.seats[env];
        seat.role = role;
        Ok(match role {
            Role::Scoring(episode) => {
                let candidate = self.search.candidate(episode / self.settings.n_eval_episodes);
                seat.actor.set_weights(&self.space.weights(&candidate))
            }
            Role::Free | Role::Idle => seat.actor.set_weights(self.mean.weights()),
        }?)
    }

    /// Whether it has waited for a score for as long as the whole run was to take.
    fn has_waited_out(&self, clock: &Clock) -> bool {
        let waited = self.unscored_steps.saturating_mul(self.seats.len()) as u64;
        self.unscored_steps >= LONG_EPISODE && waited >= clock.total_steps
    }

    /// Updates the search if every episode has its score, and returns whether it did.
    fn update(&mut self, metrics: &mut Metrics) -> Result<bool> {
        let is_scoring = |seat: &Seat| matches!(seat.role, Role::Scoring(_));
        let is_due = self.waiting.is_empty() && !self.seats.iter().any(is_scoring);
        let Some(open) = self.open.as_ref().filter(|_| is_due) else { return Ok(false) };
        let candidates = open.scores.chunks(self.settings.n_eval_episodes);
        let fitness: Vec<f64> = candidates.map(|scores| scores.iter().flatten().sum()).collect();
        self.search.tell(&fitness, metrics)?;
        self.close()?;

        self.generations = self.generations.saturating_add(1);
        metrics.record("time/iterations", self.generations);
        metrics.record("train/mean_fitness", fitness.iter().sum::<f64>() / fitness.len() as f64);
        metrics.record("train/best_fitness", fitness.into_iter().fold(f64::MIN, f64::max));
        Ok(true)
    }
}

impl Seat {
    fn act(&mut self, env: usize, obs: &Batch) -> Result<()> {
        use tolman_policy::Error::{Action, Mask};
        self.obs.copy_row(0, obs, env);
        self.actor.act(&self.obs, true, &mut self.action).map_err(|error| match error {
            Mask { .. } => Mask { row: env }.into(),
            Action { .. } => Action { row: env }.into(),
            other => other.into(),
        })
    }
}

impl Learner for Population {
    fn start(&mut self, _: &Batch, _: &Pipeline) -> Result<()> {
        self.unscored_steps = 0;
        for seat in &mut self.seats {
            if let Role::Scoring(episode) = std::mem::replace(&mut seat.role, Role::Free) {
                self.waiting.insert(episode);
            }
            seat.actor.forget(0);
        }
        Ok(())
    }

    fn act(&mut self, pipeline: &Pipeline, clock: &Clock, actions: &mut Batch) -> Result<()> {
        if self.open.is_none() {
            let (candidates, episodes) = self.shape();
            let seed = self.rng.next_u64();
            let scores = vec![None; candidates * episodes];
            self.open(Generation { seed, progress: clock.progress(), scores });
        }
        for env in 0..self.seats.len() {
            if self.seats[env].role == Role::Free {
                let role = self.waiting.pop_first().map_or(Role::Idle, Role::Scoring);
                self.cast(env, role)?;
            }
        }

        let count = self.seats.len();
        let pieces = count.saturating_mul(self.mean.weights().len()) / WORK_PER_THREAD;
        divide(&mut self.seats[..], count, 1, pieces, |first, seats| {
            for (env, seat) in (first..).zip(seats) {
                seat.failure = seat.act(env, pipeline.obs()).err();
            }
        });
        for (env, seat) in self.seats.iter_mut().enumerate() {
            seat.failure.take().map_or(Ok(()), Err)?;
            actions.copy_row(env, &seat.action, 0);
        }
        Ok(())
    }

    fn observe(
        &mut self,
        step: &VecStep,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        _: &Interrupt,
    ) -> Result<Learned> {
        for (env, seat) in self.seats.iter_mut().enumerate() {
            seat.actor.remember();
            if step.restarts(env) {
                seat.actor.forget(0);
            }
            if step.filler[env] && seat.role == Role::Idle {
                seat.role = Role::Free;
            }
        }
        self.unscored_steps = self.unscored_steps.saturating_add(1);
        for episode in pipeline.finished_episodes().iter().filter(|episode| !episode.unscored) {
            let role = std::mem::replace(&mut self.seats[episode.env].role, Role::Free);
            if let (Role::Scoring(index), Some(open)) = (role, &mut self.open) {
                let bonus = self.settings.alive_bonus_offset * episode.length as f64;
                open.scores[index] = Some(episode.total_reward + bonus);
                self.unscored_steps = 0;
            }
        }
        // A run ends only between generations, so an endless episode would never let it.
        if self.has_waited_out(clock) {
            self.close()?;
        }
        let updated = self.update(metrics)?;
        let log = updated && self.generations.is_multiple_of(self.settings.log_interval);
        Ok(Learned { updates: updated.into(), log })
    }

    fn is_between_rounds(&self) -> bool {
        self.open.is_none()
    }

    fn stall(&self, _: &Clock) -> Option<String> {
        (self.unscored_steps >= LONG_EPISODE).then(|| {
            format!(
                "nothing is being learned: candidates are scored by whole episodes, and none has \
                 ended in {} steps of each environment. If they never end, add a time limit",
                self.unscored_steps
            )
        })
    }

    fn network(&self) -> Arc<Network> {
        self.mean.clone()
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        let before = self.search.mean().to_vec();
        self.space.visit(self.search.mean_mut(), visit);
        // Scores around another mean say nothing of this one.
        if self.search.mean() == before { Ok(()) } else { self.close() }
    }

    fn reseed(&mut self, seed: u64) {
        self.rng = Rng::stream(seed, Stream::Updates, 0);
    }

    fn write(&mut self, file: &mut Writer<'_>) -> Result<()> {
        let (candidates, episodes) = self.shape();
        let seat = |seat: &Seat| SavedSeat { role: seat.role, actor: seat.actor.state().clone() };
        let saved = Saved {
            rng: self.rng.clone(),
            generations: self.generations,
            unscored_steps: self.unscored_steps,
            candidates,
            episodes,
            open: self.open.clone(),
            seats: self.seats.iter().map(seat).collect(),
        };
        file.value("population", &saved)?;
        Ok(self.search.write(file)?)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let Saved { rng, generations, unscored_steps, candidates, episodes, open, seats } =
            file.value("population")?;
        (self.rng, self.generations, self.unscored_steps) = (rng, generations, unscored_steps);
        self.search.read(file)?;
        self.close()?;
        // A part-scored generation of another shape is of no use.
        if let Some(open) = open.filter(|_| (candidates, episodes) == self.shape()) {
            if open.scores.len() != candidates * episodes || !(0.0..=1.0).contains(&open.progress) {
                return Err(file.damaged("its open generation makes no sense").into());
            }
            self.open(open);
        }
        if seats.len() != self.seats.len() {
            return Ok(());
        }
        for (env, SavedSeat { role, actor }) in seats.into_iter().enumerate() {
            self.seats[env].actor.set_state(actor)?;
            let is_lost = matches!(role, Role::Scoring(episode) if !self.waiting.remove(&episode));
            self.cast(env, if is_lost { Role::Idle } else { role })?;
        }
        Ok(())
    }
}
