//! The loop of meta-learning: play [trials](tolman_env::Trials), adapt within each, and learn across them.

mod evaluate;
mod players;
mod trial;

use std::collections::VecDeque;
use std::sync::Arc;

pub use evaluate::Adapter;
use players::Players;
use serde::{Deserialize, Serialize};
use tolman_buffers::View;
use tolman_env::{Pipeline, TrialPlace, VecStep};
use tolman_log::Metrics;
use tolman_policy::{MomentVisitor, Network, Visitor};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};
use trial::Record;
pub use trial::Trial;

use crate::off_policy::LONG_EPISODE;
use crate::{Clock, DeviceKind, Interrupt, Learned, Learner, Means, Model, Result, Setup, check};

/// A model that fits its policy to a task from a few episodes. What it makes of them is an
/// *adaptation*: any numbers, such as new weights or a latent. Where no random stream is given, the
/// most likely one is wanted.
pub trait Adapt {
    /// Refuses trials of this many episodes if they are too short.
    fn check_trial(&self, episodes: usize) -> Result<()>;

    /// Whether it adapts after this episode, which is not a trial's last.
    fn adapts_after(&self, _place: TrialPlace) -> bool {
        true
    }

    /// The adaptation that a trial starts with.
    fn prior(&self, rng: Option<&mut Rng>) -> Vec<f32>;

    /// The one after the episodes so far.
    fn adapt(&self, trial: &Trial, view: View<'_>, rng: Option<&mut Rng>) -> Result<Vec<f32>>;

    /// The acting network's weights under an adaptation. An error if that has the wrong length.
    fn adapted_weights(&self, adaptation: &[f32]) -> Result<Vec<f32>>;
}

/// How a model learns to [`Adapt`]. Its [own weights](Model::actor_weights) are those before adapting.
pub trait MetaUpdate: Model + Adapt {
    /// Learns from one minibatch.
    fn update(&mut self, update: TrialUpdate<'_>) -> Result<()>;
}

/// What one update works with.
#[non_exhaustive]
pub struct TrialUpdate<'a> {
    /// The round's trials, after any earlier ones that are kept.
    pub trials: &'a [Trial],
    /// How their steps are to be seen.
    pub view: View<'a>,
    /// The share of the run that is done.
    pub progress: f64,
    /// The source of any randomness.
    pub rng: &'a mut Rng,
    /// Where to log losses.
    pub means: &'a mut Means,
}

/// What [`Meta`] needs to know of an algorithm's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MetaSettings {
    /// The trials, of any environments, between rounds of updates.
    pub n_trials: u64,
    /// The minibatches of each round.
    pub gradient_steps: u64,
    /// The most steps of earlier rounds' trials that are kept.
    pub buffer_size: usize,
    /// The rounds between rows of the log.
    pub log_interval: u64,
}

impl MetaSettings {
    /// One update for each round, on its own trials.
    pub fn new(n_trials: u64, log_interval: u64) -> Self {
        Self { n_trials, gradient_steps: 1, buffer_size: 0, log_interval }
    }
}

/// The [`Learner`] of every algorithm that adapts.
pub struct Meta<M> {
    settings: MetaSettings,
    model: M,
    /// It acts before any adapting.
    network: Arc<Network>,
    players: Players,
    actions: Batch,
    trials: VecDeque<Trial>,
    state: State,
    means: Means,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Rng,
    /// The trials that have ended since the last round.
    fresh: u64,
    /// The updates that the present round still lacks.
    owed: u64,
    rounds: u64,
    /// The episodes of a trial, as the environments last said, or 0.
    trial_length: usize,
}

impl<M: MetaUpdate> Meta<M> {
    /// Puts a model on the loop.
    pub fn new(model: M, settings: MetaSettings, setup: &Setup<'_>) -> Result<Self> {
        check::count("n_trials", settings.n_trials)?;
        check::count("gradient_steps", settings.gradient_steps)?;
        check::count("log_interval", settings.log_interval)?;
        let Setup { observations, actions, n_envs, seed, .. } = *setup;
        let mut weights = Vec::new();
        model.actor_weights(&mut weights);
        let network = Arc::new(Network::new(model.network_spec(), actions, &weights)?);
        let layouts = [observations.raw_layout(), observations.layout(), actions];
        let rng = Rng::stream(seed, Stream::Updates, 0);
        Ok(Self {
            players: Players::new(&network, layouts, n_envs, seed),
            actions: Batch::new(actions, n_envs),
            trials: VecDeque::new(),
            state: State { rng, fresh: 0, owed: 0, rounds: 0, trial_length: 0 },
            means: Means::default(),
            settings,
            model,
            network,
        })
    }

    fn copy_weights_to_actors(&mut self) -> Result<()> {
        let mut weights = Vec::new();
        self.model.actor_weights(&mut weights);
        self.model.check_steps()?;
        Arc::make_mut(&mut self.network).set_weights(&weights)?;
        self.players.follow(&self.model)
    }

    fn keep(&mut self, record: &Record) -> Result<()> {
        self.model.check_trial(record.episodes.len())?;
        self.trials.push_back(record.to_trial(self.network.distribution().sample_width())?);
        Ok(())
    }

    fn drop_old_trials(&mut self) {
        let mut steps = 0;
        let fits = |trial: &&Trial| {
            steps += trial.episodes.steps();
            steps <= self.settings.buffer_size
        };
        let kept = self.trials.iter().rev().take_while(fits).count();
        self.trials.drain(..self.trials.len() - kept);
    }
}

impl<M: MetaUpdate> Learner for Meta<M> {
    fn start(&mut self, raw_obs: &Batch, _: &Pipeline) -> Result<()> {
        self.players.start(raw_obs)
    }

    fn act(&mut self, pipeline: &Pipeline, _: &Clock, actions: &mut Batch) -> Result<()> {
        let reward = |reward: f32| pipeline.normalize_reward(reward.into());
        let view = View::new(pipeline.preparer(), &reward);
        self.players.act(&self.model, view, pipeline.obs(), actions)?;
        self.actions.copy_rows(0, actions, 0..actions.rows());
        Ok(())
    }

    fn observe(
        &mut self,
        step: &VecStep,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        for (_, record) in self.players.observe(&self.model, &self.actions, step)? {
            self.keep(&record)?;
            self.state.fresh = self.state.fresh.saturating_add(1);
        }
        let ended = pipeline.finished_episodes().iter();
        let latest = ended.filter_map(|episode| step.infos[episode.env].trial).next_back();
        self.state.trial_length = latest.map_or(self.state.trial_length, |place| place.episodes);
        if self.state.fresh < self.settings.n_trials {
            return Ok(Learned::default());
        }
        (self.state.fresh, self.state.owed) = (0, self.settings.gradient_steps);
        self.catch_up(pipeline, clock, metrics, interrupt)
    }

    fn owes_update(&self) -> bool {
        self.state.owed > 0
    }

    fn catch_up(
        &mut self,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        let reward = |reward: f32| pipeline.normalize_reward(reward.into());
        let view = View::new(pipeline.preparer(), &reward);
        let Self { model, trials, state, means, .. } = self;
        let (trials, progress) = (&*trials.make_contiguous(), clock.progress());
        let (updates, is_paused) = interrupt.pausable(|| -> Result<u64> {
            let mut updates = 0;
            while updates < state.owed && !(updates > 0 && interrupt.is_raised()) {
                model.update(TrialUpdate { trials, view, progress, rng: &mut state.rng, means })?;
                updates += 1;
            }
            Ok(updates)
        });
        let updates = updates?;
        self.copy_weights_to_actors()?;
        if is_paused {
            self.state.owed -= updates;
            return Ok(Learned { updates, log: false });
        }
        (self.state.owed, self.state.rounds) = (0, self.state.rounds.saturating_add(1));
        self.drop_old_trials();
        self.means.drain_into(metrics);
        metrics.record("train/n_updates", clock.updates + updates);
        Ok(Learned { updates, log: self.state.rounds.is_multiple_of(self.settings.log_interval) })
    }

    fn is_between_rounds(&self) -> bool {
        !self.owes_update()
    }

    fn stall(&self, clock: &Clock) -> Option<String> {
        let steps = clock.steps / self.actions.rows() as u64;
        let is_overdue =
            clock.has_reached_total() || (clock.episodes == 0 && steps >= LONG_EPISODE as u64);
        (is_overdue && self.state.rounds == 0).then(|| {
            format!(
                "nothing is being learned: n_trials is {}, and the whole trials in {steps} steps of \
                 each environment are {}",
                self.settings.n_trials, self.state.fresh
            )
        })
    }

    fn network(&self) -> Arc<Network> {
        self.network.clone()
    }

    fn adapter(&self) -> Option<Adapter<'_>> {
        let trial_length = Some(self.state.trial_length).filter(|&length| length > 0);
        Some(Adapter { model: &self.model, trial_length })
    }

    fn device(&self) -> DeviceKind {
        self.model.device()
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.model.visit_weights(visit);
        self.copy_weights_to_actors()
    }

    fn visit_moments(&mut self, visit: &mut MomentVisitor<'_>) {
        self.model.visit_moments(visit);
    }

    fn reseed(&mut self, seed: u64) {
        self.players.reseed(seed);
        self.state.rng = Rng::stream(seed, Stream::Updates, 0);
    }

    fn write(&mut self, file: &mut Writer<'_>) -> Result<()> {
        file.value("meta", &(&self.state, self.trials.len()))?;
        self.model.write(file)?;
        self.trials.iter().try_for_each(|trial| Record::of(trial).write(file))?;
        self.players.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let (state, trials): (State, usize) = file.value("meta")?;
        if state.fresh > trials as u64 || (state.owed > 0 && trials == 0) {
            return Err(file.damaged("it lacks the trials of its next update").into());
        }
        self.state = State { owed: state.owed.min(self.settings.gradient_steps), ..state };
        self.model.read(file)?;
        self.trials.clear();
        for _ in 0..trials {
            self.keep(&Record::read(file, self.players.layouts())?)?;
        }
        if !self.players.read(file)? {
            // The streams must not repeat those that the run began with.
            let seed = self.state.rng.next_u64();
            self.reseed(seed);
        }
        self.copy_weights_to_actors()
    }
}
