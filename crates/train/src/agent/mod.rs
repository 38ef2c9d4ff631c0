//! The learning side of a run, driven one step at a time.

mod changes;
mod checkpoint;
mod data;
mod evaluate;
mod games;
mod history;
mod logs;
mod remote;
mod weights;

use std::cell::Cell;
use std::sync::Arc;

pub use checkpoint::CheckpointHead;
pub(crate) use checkpoint::{EnvState, Surroundings};
pub(crate) use data::FROM_DATA;
pub use evaluate::UNADAPTED;
pub use history::EvaluationRecord;
use history::History;
pub(crate) use history::{SUCCESS, Window};
use logs::Logs;
use tolman_buffers::{Dataset, ReplayBuffer, Rollout};
use tolman_env::{Normalize, Pipeline, VecStep};
use tolman_kernels::Helper;
use tolman_log::Metrics;
use tolman_policy::{Head, Origin, Policy};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Batch, Goal, Layout, Rng, Stream};

pub use weights::{Moments, Weights};

use crate::episodes::EpisodeLog;
use crate::{
    Algorithm, Clock, DeviceKind, Error, Interrupt, Learned, Learner, Result, Settings, Setup,
    check, fresh_seed,
};

/// A learner for a program that owns its own loop: call [`start`](Self::start) once, then
/// [`act`](Self::act) and [`observe`](Self::observe) in turn. [`Trainer`](crate::Trainer) does
/// this for environments.
pub struct Agent {
    algo: &'static str,
    /// The algorithm's settings, encoded.
    algorithm: Vec<u8>,
    settings: Settings,
    seed: u64,
    pipeline: Pipeline,
    learner: Box<dyn Learner>,
    actions: Batch,
    phase: Phase,
    history: History,
    episodes: EpisodeLog,
    logs: Logs,
    /// Kept for when the replay buffer is replaced.
    goal: Option<Arc<dyn Goal>>,
    is_offline: bool,
    gamma: f64,
    /// Kept for when the learner is replaced.
    data: Option<Dataset>,
    data_checksum: Option<u32>,
    interrupt: Interrupt,
    holds_updates: bool,
    /// Threads may pay for one of these and not for the other.
    for_acting: Helper,
    for_updates: Helper,
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Agent")
            .field("algo", &self.algo)
            .field("clock", &self.clock())
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// There is no observation to act on.
    Unstarted,
    Ready,
    Acted,
    /// An update failed half-way, so the networks can be neither trusted nor saved.
    Broken,
}

/// What a new learner is about to take over, from a file or from the learner before it.
#[derive(Clone, Copy, Default)]
struct Inheritance {
    /// How many weights the file that is to fill the networks can hold.
    most_weights: Option<u64>,
    replay_buffer: bool,
}

impl Agent {
    /// An agent with fresh weights, for `n_envs` environments of these spaces.
    pub fn new<A: Algorithm>(
        algorithm: &A,
        observations: &Layout,
        actions: &Layout,
        n_envs: usize,
        settings: &Settings,
    ) -> Result<Self> {
        Self::new_within(algorithm, observations, actions, n_envs, settings, Inheritance::default())
    }

    fn new_within<A: Algorithm>(
        algorithm: &A,
        observations: &Layout,
        actions: &Layout,
        n_envs: usize,
        settings: &Settings,
        inheritance: Inheritance,
    ) -> Result<Self> {
        check::count("steps", settings.steps)?;
        check_common(algorithm)?;
        let seed = settings.seed.map_or_else(fresh_seed, Ok)?;
        let normalize = normalize_for(settings.normalize, algorithm, observations);

        let pipeline = Pipeline::new(observations, n_envs, &normalize, settings.frame_stack)?;
        let learner =
            new_learner(algorithm, &pipeline, actions, (seed, settings.device), inheritance)?;
        Ok(Self {
            algo: algorithm.name(),
            algorithm: tolman_store::encode_value(algorithm)?,
            settings: settings.clone().with_seed(seed),
            seed,
            pipeline,
            learner,
            actions: Batch::try_new(actions, n_envs)?,
            phase: Phase::Unstarted,
            history: History::new(settings.steps, algorithm.stats_window_size()),
            episodes: EpisodeLog::new(settings.store_episodes, observations, actions, n_envs),
            logs: Logs::default(),
            goal: None,
            is_offline: algorithm.is_offline(),
            gamma: algorithm.gamma(),
            data: None,
            data_checksum: None,
            interrupt: Interrupt::default(),
            holds_updates: false,
            for_acting: Helper::new(1),
            for_updates: Helper::new(1),
        })
    }

    /// Room for the outcome of a step, to fill and pass to [`observe`](Self::observe).
    pub fn new_step(&self) -> VecStep {
        VecStep::new(self.observation_layout(), self.n_envs())
    }

    /// Starts an episode in every environment. Episodes that were open count as truncated.
    pub fn start(&mut self, obs: &Batch) -> Result<()> {
        self.catch_up()?;
        let all = Vec::from_iter(0..self.n_envs());
        self.pipeline.check_start(obs, &all).map_err(|cause| Error::during(self.steps(), cause))?;
        self.learner.start(obs, &self.pipeline)?;
        self.pipeline.start(obs)?;
        self.episodes.start(obs)?;
        self.phase = Phase::Ready;
        self.logs.start_clock(self.steps());
        Ok(())
    }

    /// Chooses an action for each environment, exploring as the algorithm does.
    pub fn act(&mut self) -> Result<&Batch> {
        self.catch_up()?;
        self.expect_data()?;
        if self.phase == Phase::Unstarted {
            return Err(Error::Setting("`act` needs an observation: call `start` first".into()));
        }
        self.logs.start_clock(self.steps());
        self.pipeline.release_statistics();
        let act = || self.learner.act(&self.pipeline, &self.history.clock, &mut self.actions);
        self.for_acting.lend(act).map_err(|cause| Error::during(self.steps(), cause))?;
        self.phase = Phase::Acted;
        Ok(&self.actions)
    }

    /// Takes the outcome of the latest actions, learns if it is time to, and logs.
    pub fn observe(&mut self, step: &VecStep) -> Result<()> {
        self.observe_unlogged(step)?;
        self.write_due_row()
    }

    /// Leaves the row of the log open, so that callbacks can add to it.
    pub(crate) fn observe_unlogged(&mut self, step: &VecStep) -> Result<()> {
        self.expect_whole()?;
        if self.phase != Phase::Acted {
            return Err(Error::Setting("`observe` must follow `act`".into()));
        }
        self.pipeline.advance(step).map_err(|cause| Error::during(self.steps(), cause))?;
        self.episodes.record(&self.actions, step, |_| true)?;
        self.history.record(step, self.pipeline.finished_episodes());
        let logged = self.logs.write_episodes(self.pipeline.finished_episodes());
        self.learn(|learner, pipeline, clock, row, interrupt| {
            learner.observe(step, pipeline, clock, row, interrupt)
        })?;
        logged
    }

    /// Learns from one minibatch of an offline algorithm's [data](Self::set_data), or of the
    /// [replay buffer](Self::replay_buffer_mut), with no environment.
    ///
    /// The update counts as one step of the run, so schedules, target networks, the log and
    /// [`is_finished`](Self::is_finished) follow the updates. Normalisation stays as it is.
    pub fn replay(&mut self) -> Result<()> {
        self.replay_unlogged()?;
        self.write_due_row()
    }

    pub(crate) fn replay_unlogged(&mut self) -> Result<()> {
        self.catch_up()?;
        self.expect_data()?;
        if !self.is_offline && !self.replay_buffer().is_some_and(ReplayBuffer::can_sample) {
            return Err(Error::Setting(
                "`replay` needs a replay buffer with something to draw".into(),
            ));
        }
        self.logs.start_clock(self.steps());
        let phase = self.phase;
        let clock = &mut self.history.clock;
        (clock.steps, clock.latest_steps) = (clock.steps + 1, 1);
        let learned =
            self.learn(|learner, pipeline, clock, row, _| learner.replay(pipeline, clock, row));
        if self.phase != Phase::Broken {
            self.phase = phase;
        }
        learned
    }

    /// For an on-policy algorithm whose latest step completed a rollout, that rollout with its
    /// values, advantages and returns. The next step or save empties it.
    pub fn finished_rollout(&self) -> Option<&Rollout> {
        self.learner.finished_rollout()
    }

    /// The same, with the open row of the log.
    pub(crate) fn finished_rollout_and_row(&mut self) -> Option<(&Rollout, &mut Metrics)> {
        Some((self.learner.finished_rollout()?, &mut self.logs.row))
    }

    /// An on-policy algorithm's latest rollout, whether or not it is full. If it `evaluates`, the
    /// steps so far have their values, and a full one has its advantages and returns.
    ///
    /// Changes to its rewards count until its update, which can be [held](Self::hold_updates).
    pub fn rollout_mut(&mut self, evaluates: bool) -> Result<&mut Rollout> {
        self.expect_whole()?;
        let rollout = self.learner.rollout_mut(&self.pipeline, evaluates)?;
        rollout.ok_or_else(|| Error::Setting(format!("{} has no rollout", self.algo)))
    }

    /// Whether an update was [paused](Interrupt::or_pause_when) or held, and comes before the next step.
    pub fn owes_update(&self) -> bool {
        self.learner.owes_update()
    }

    /// Makes any such update.
    pub(crate) fn catch_up(&mut self) -> Result<()> {
        self.expect_whole()?;
        if !self.owes_update() {
            return Ok(());
        }
        self.expect_data()?;
        self.learn(|learner, pipeline, clock, row, interrupt| {
            learner.catch_up(pipeline, clock, row, interrupt)
        })
    }

    fn learn(
        &mut self,
        work: impl FnOnce(
            &mut dyn Learner,
            &Pipeline,
            &Clock,
            &mut Metrics,
            &Interrupt,
        ) -> Result<Learned>,
    ) -> Result<()> {
        self.phase = Phase::Broken;
        let clock = &self.history.clock;
        let row = &mut self.logs.row;
        let learn = || work(&mut *self.learner, &self.pipeline, clock, row, &self.interrupt);
        let learned = self.for_updates.lend(learn);
        // A task's rules are asked while a batch is drawn, before it changes any network.
        if let Ok(_) | Err(Error::Buffer(tolman_buffers::Error::Goal(_))) = learned {
            self.phase = Phase::Ready;
        }
        let learned = learned.map_err(|cause| Error::during(self.steps(), cause))?;

        if self.learner.is_between_rounds() {
            self.pipeline.release_statistics();
        }
        self.history.clock.updates += learned.updates;
        self.logs.row_due |= learned.log || self.is_finished();
        Ok(())
    }

    fn expect_whole(&self) -> Result<()> {
        if self.phase == Phase::Broken {
            return Err(Error::Setting(
                "an update failed, so this agent cannot go on; load a checkpoint".into(),
            ));
        }
        Ok(())
    }

    pub(crate) fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    pub(crate) fn is_started(&self) -> bool {
        self.phase != Phase::Unstarted
    }

    /// Whether the run has reached its length, or [stopped early](crate::EarlyStopping).
    pub fn is_finished(&self) -> bool {
        let has_converged = self.steps() > 0 && self.learner.has_converged();
        has_converged || (self.steps() >= self.settings.steps && self.is_between_rounds())
    }

    /// Whether it has learned from all that it collected.
    pub fn is_between_rounds(&self) -> bool {
        self.learner.is_between_rounds()
    }

    /// Why it has not begun to learn although it should have, if that is so. It may yet begin, so
    /// this is no error.
    pub fn stall(&self) -> Option<String> {
        self.learner.stall(&self.history.clock)
    }

    /// Whether the latest step reached or passed a multiple of `period` steps.
    pub fn passed_multiple_of(&self, period: u64) -> bool {
        self.history.clock.passed_multiple_of(period)
    }

    /// The policy as it is now. Training does not change a policy once it is taken.
    pub fn policy(&self) -> Policy {
        let mut origin = Origin::default();
        (origin.algo, origin.steps) = (self.algo.into(), self.steps());
        origin.labels = self.settings.labels.clone();
        origin.labels.extend(self.is_offline.then(|| (FROM_DATA.into(), String::new())));
        origin.labels.extend(self.adapts().then(|| (UNADAPTED.into(), String::new())));
        Policy::new(origin, self.pipeline.preparer().clone(), self.learner.network())
            .expect("`new` made one")
    }

    /// The same with the critic, so that it can be [asked](tolman_policy::Predictor::assess) for
    /// values. A policy of action values needs none.
    pub fn policy_with_critic(&self) -> Result<Policy> {
        let policy = self.policy();
        match self.learner.critic()? {
            Some(critic) => Ok(policy.with_critic(critic)?),
            None if matches!(policy.network().spec().head, Head::Values { .. }) => Ok(policy),
            None => {
                Err(Error::Setting(format!("{} has no critic that a policy can carry", self.algo)))
            }
        }
    }

    /// The critic's estimate for each observation, taken as the first of an episode. DQN gives
    /// one for each action, a row after another.
    pub fn predict_values(&self, obs: &Batch) -> Result<Vec<f32>> {
        self.values_of_prepared(&self.pipeline.preparer().prepare(std::slice::from_ref(obs))?)
    }

    /// The same for observations that have been normalised and stacked.
    pub fn values_of_prepared(&self, prepared: &Batch) -> Result<Vec<f32>> {
        self.pipeline.preparer().layout().check_same(prepared.layout(), "prepared observations")?;
        let mut values = Vec::new();
        if prepared.rows() > 0 {
            self.learner.values(prepared, &mut values);
            if values.is_empty() {
                return Err(Error::Setting(format!("{} has no values to give", self.algo)));
            }
        }
        Ok(values)
    }

    /// The replay buffer of an off-policy algorithm.
    pub fn replay_buffer(&self) -> Option<&ReplayBuffer> {
        self.learner.replay_buffer()
    }

    /// The latest [`store_episodes`](Settings::store_episodes) episodes that have ended, raw and
    /// oldest first, in an episodic buffer.
    pub fn stored_episodes(&self) -> Result<ReplayBuffer> {
        self.episodes.to_buffer()
    }

    /// The actions that [`act`](Self::act) last chose.
    pub fn latest_actions(&self) -> &Batch {
        &self.actions
    }

    /// What happens to each step before the learner sees it, with the running statistics.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// A seed for the environments that no earlier start of this agent has had.
    pub(crate) fn restart_seed(&self) -> u64 {
        match self.history.earlier_steps + self.steps() {
            0 => self.seed,
            steps => Rng::stream(self.seed, Stream::Restarts, steps).next_u64(),
        }
    }

    /// The run's settings, with its seed filled in.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Where the networks learn; never [`Auto`](DeviceKind::Auto).
    pub fn device(&self) -> DeviceKind {
        self.learner.device()
    }

    /// The run's seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The steps taken, in all environments together.
    pub fn steps(&self) -> u64 {
        self.history.clock.steps
    }

    /// The counts of steps, episodes and updates.
    pub fn clock(&self) -> Clock {
        self.history.clock
    }

    /// The mean return of the latest training episodes, if any has finished.
    pub fn recent_return(&self) -> Option<f64> {
        self.history.returns.mean()
    }

    /// The return and length of each of those episodes, oldest first.
    pub fn recent_episodes(&self) -> impl Iterator<Item = (f64, u64)> {
        self.history.recent_episodes()
    }

    /// `is_success` of the latest episodes that reported it, oldest first.
    pub fn recent_successes(&self) -> impl Iterator<Item = f64> {
        self.history.recent_successes()
    }

    /// The record of evaluations during training.
    pub fn evaluations(&self) -> &EvaluationRecord {
        &self.history.evaluations
    }

    /// The mean return of an evaluation of the policy as it is now, if there has been one.
    pub fn fresh_evaluation(&self) -> Option<f64> {
        let record = self.evaluations();
        record.latest_return.filter(|_| record.latest_step == Some(self.steps()))
    }

    /// How many environments it acts in.
    pub fn n_envs(&self) -> usize {
        self.pipeline.n_envs()
    }

    /// The layout of the observations that it takes.
    pub fn observation_layout(&self) -> &Layout {
        self.pipeline.preparer().raw_layout()
    }

    /// The layout of the actions that it gives.
    pub fn action_layout(&self) -> &Layout {
        self.actions.layout()
    }
}

fn check_common(algorithm: &impl Algorithm) -> Result<()> {
    check::fraction("gamma", algorithm.gamma())?;
    check::count("stats_window_size", algorithm.stats_window_size() as u64)
}

fn normalize_for(mut normalize: Normalize, algorithm: &impl Algorithm, obs: &Layout) -> Normalize {
    normalize.gamma.get_or_insert(algorithm.gamma());
    // Offline runs normalise unless told not to, which must not bar images or choices.
    normalize.obs &= !algorithm.is_offline() || Preparer::can_normalize(obs);
    normalize
}

fn new_learner(
    algorithm: &impl Algorithm,
    pipeline: &Pipeline,
    actions: &Layout,
    (seed, device): (u64, DeviceKind),
    inheritance: Inheritance,
) -> Result<Box<dyn Learner>> {
    let weights_left = inheritance.most_weights.map(Cell::new);
    let learner = algorithm.learner(&Setup {
        weights_left: weights_left.as_ref(),
        inherits_buffer: inheritance.replay_buffer,
        device,
        ..Setup::new(pipeline.preparer(), actions, pipeline.n_envs(), seed)
    })?;
    // A learner that cannot make a policy is refused now, so that `policy` never fails.
    Policy::new(Origin::default(), pipeline.preparer().clone(), learner.network())?;
    Ok(learner)
}
