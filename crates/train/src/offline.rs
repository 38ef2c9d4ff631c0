//! The loop of algorithms that learn from a data set alone: each step of the run is one update.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_buffers::{Dataset, ReplayConfig, ReplayKind, Sampler, Samples, Traces, View};
use tolman_env::{Pipeline, VecStep};
use tolman_log::Metrics;
use tolman_policy::{Critic, MomentVisitor, Network, Visitor};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};

use crate::{
    Clock, DeviceKind, Error, Interrupt, Learned, Learner, Means, Model, ReplayUpdate, Result,
    Setup, check,
};

/// The most rows that a held-out loss is the mean of.
const HELD_OUT_ROWS: usize = 4096;

/// How an offline algorithm improves its [`Model`].
pub trait OfflineUpdate<M>: Send {
    /// Learns from one minibatch, which `source` drew.
    fn update(&self, model: &mut M, update: ReplayUpdate<'_>, source: &Sampler) -> Result<()>;

    /// With [`EarlyStopping`], the loss on a minibatch that it never learns from.
    fn held_out_loss(&self, _model: &M, _batch: &Samples, _traces: Option<&Traces>) -> f32 {
        0.0
    }

    /// Hears that the present weights are the best so far, or that nothing says otherwise.
    fn keep(&self, _model: &mut M) {}
}

/// What [`Offline`] needs to know of an algorithm's settings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OfflineSettings {
    /// The rows of a minibatch, or with memory its sequences.
    pub batch_size: usize,
    /// The updates between rows of the log.
    pub log_interval: u64,
    /// How sequences are drawn for a network with memory.
    pub sequences: SequenceSettings,
    /// If it learns from rewards, the discount and how many of them a return sums.
    pub returns: Option<(f64, usize)>,
    /// If some episodes are held out, how they end the run.
    pub early_stopping: Option<EarlyStopping>,
}

impl OfflineSettings {
    /// For an algorithm that needs no rewards and holds nothing out.
    pub fn new(batch_size: usize, log_interval: u64, sequences: SequenceSettings) -> Self {
        Self { batch_size, log_interval, sequences, returns: None, early_stopping: None }
    }
}

/// An offline algorithm's `[replay]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SequenceSettings {
    /// With memory, the most steps in each of a minibatch's sequences.
    pub sequence_length: usize,
    /// With memory, how many earlier steps warm it up before each sequence, without a gradient.
    pub burn_in: usize,
}

impl Default for SequenceSettings {
    fn default() -> Self {
        let crate::ReplaySettings { sequence_length, burn_in, .. } = Default::default();
        Self { sequence_length, burn_in }
    }
}

/// Ending a run when the loss on held-out episodes has stopped falling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EarlyStopping {
    /// The share of the episodes that are held out, rounded down.
    pub share: f64,
    /// The updates between checks.
    pub interval: u64,
    /// How many checks in a row may bring no new least loss.
    pub patience: u64,
}

/// The [`Learner`] of every offline algorithm.
pub struct Offline<M, U> {
    settings: OfflineSettings,
    model: M,
    rule: U,
    state: State,
    /// The episodes to learn from, and any that are held out.
    sources: Option<(Sampler, Option<Sampler>)>,
    batch: Samples,
    traces: Option<Traces>,
    network: Arc<Network>,
    weights: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Rng,
    /// What picks the held-out episodes. A new seed leaves it alone, so that they stay unseen.
    split_seed: u64,
    /// The checksum of the data, and the least loss on its held-out episodes.
    least_loss: Option<(u32, f32)>,
    /// How many checks have followed that.
    since_least: u64,
}

impl<M: Model, U: OfflineUpdate<M>> Offline<M, U> {
    /// Puts a model and the rule that updates it on the loop.
    pub fn new(model: M, rule: U, settings: OfflineSettings, setup: &Setup<'_>) -> Result<Self> {
        let SequenceSettings { sequence_length, burn_in } = settings.sequences;
        check::count("batch_size", settings.batch_size as u64)?;
        check::count("log_interval", settings.log_interval)?;
        check::count("replay.sequence_length", sequence_length as u64)?;
        settings.returns.iter().try_for_each(|own| check::count("n_steps", own.1 as u64))?;

        let (spec, obs) = (model.network_spec(), setup.observations.layout());
        let traces = || Traces::new(obs, settings.batch_size, sequence_length, burn_in);
        let mut weights = Vec::new();
        model.actor_weights(&mut weights);
        Ok(Self {
            batch: Samples::new(obs, setup.actions, settings.batch_size)?,
            traces: (spec.memory_width() > 0).then(traces).transpose()?,
            network: Arc::new(Network::new(spec, setup.actions, &weights)?),
            state: State {
                rng: Rng::stream(setup.seed, Stream::Updates, 0),
                split_seed: setup.seed,
                least_loss: None,
                since_least: 0,
            },
            sources: None,
            weights,
            settings,
            model,
            rule,
        })
    }

    /// For each episode, whether it is held out.
    fn split(&self, episodes: usize) -> Vec<bool> {
        let share = self.settings.early_stopping.map_or(0.0, |own| own.share);
        let count = ((share * episodes as f64) as usize).min(episodes - 1);
        let mut is_held_out = Vec::from_iter((0..episodes).map(|episode| episode < count));
        Rng::stream(self.state.split_seed, Stream::Replay, 0).shuffle(&mut is_held_out);
        is_held_out
    }

    /// Takes the held-out loss if it is time to, and returns whether the weights are to be kept.
    fn validate(&mut self, view: View<'_>, clock: &Clock, metrics: &mut Metrics) -> Result<bool> {
        let Self { settings, state, batch, traces, .. } = self;
        let (Some(stopping), Some((_, Some(source)))) =
            (settings.early_stopping, &mut self.sources)
        else {
            return Ok(true);
        };
        if clock.passed_multiple_of(stopping.interval) {
            // The same rows each time, so that two losses differ only by the weights.
            let rng = &mut Rng::stream(state.split_seed, Stream::Replay, 1);
            let (mut sum, mut rows) = (0.0, 0);
            while rows < HELD_OUT_ROWS.min(4 * source.steps()) {
                draw(source, settings.batch_size, rng, view, batch, traces.as_mut())?;
                let loss = self.rule.held_out_loss(&self.model, batch, traces.as_ref());
                sum += loss * batch.handles.len() as f32;
                rows += batch.handles.len();
            }
            let loss = sum / rows as f32;
            metrics.record("train/held_out_loss", loss);
            if state.least_loss.is_none_or(|(_, least)| loss < least) {
                (state.least_loss, state.since_least) = (Some((source.data().checksum(), loss)), 0);
                return Ok(true);
            }
            state.since_least = state.since_least.saturating_add(1);
        }
        Ok(state.least_loss.is_none())
    }

    fn copy_weights_to_network(&mut self) -> Result<()> {
        self.weights.clear();
        self.model.actor_weights(&mut self.weights);
        self.model.check_steps()?;
        Ok(Arc::make_mut(&mut self.network).set_weights(&self.weights)?)
    }
}

fn draw(
    source: &mut Sampler,
    count: usize,
    rng: &mut Rng,
    view: View<'_>,
    batch: &mut Samples,
    mut traces: Option<&mut Traces>,
) -> Result<()> {
    batch.resize(0);
    traces.iter_mut().for_each(|traces| traces.clear());
    Ok(source.append(count, rng, view, batch, traces)?)
}

fn takes_no_steps<T>() -> Result<T> {
    Err(Error::Setting("an offline algorithm learns from data, and takes no steps itself".into()))
}

impl<M: Model, U: OfflineUpdate<M>> Learner for Offline<M, U> {
    fn start(&mut self, _: &Batch, _: &Pipeline) -> Result<()> {
        takes_no_steps()
    }

    fn act(&mut self, _: &Pipeline, _: &Clock, _: &mut Batch) -> Result<()> {
        takes_no_steps()
    }

    fn observe(
        &mut self,
        _: &VecStep,
        _: &Pipeline,
        _: &Clock,
        _: &mut Metrics,
        _: &Interrupt,
    ) -> Result<Learned> {
        takes_no_steps()
    }

    fn set_data(&mut self, data: &Dataset) -> Result<()> {
        let mut config = ReplayConfig::new(1, ReplayKind::Uniform);
        if let Some(returns) = self.settings.returns {
            expect_rewards(data)?;
            (config.gamma, config.n_steps) = returns;
        }
        let is_held_out = self.split(data.episode_count());
        let [seen, unseen] =
            [false, true].map(|held| Sampler::new(data, &config, |i| is_held_out[i] == held));
        self.sources = Some((seen?, unseen.ok()));
        if self.state.least_loss.take_if(|(of, _)| *of != data.checksum()).is_some() {
            self.state.since_least = 0;
        }
        Ok(())
    }

    fn replay(
        &mut self,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
    ) -> Result<Learned> {
        let Self { state, batch, traces, .. } = self;
        let (source, _) = self.sources.as_mut().expect("the agent has checked for data");
        if clock.steps == 1 {
            // The clock was set back for another run, which has its own patience.
            state.since_least = 0;
        }
        let reward = |reward: f32| pipeline.normalize_reward(reward.into());
        let view = View::new(pipeline.preparer(), &reward);
        draw(source, self.settings.batch_size, &mut state.rng, view, batch, traces.as_mut())?;
        let mut means = Means::default();
        let update = ReplayUpdate {
            batch,
            traces: traces.as_ref(),
            progress: clock.progress(),
            rng: &mut state.rng,
            means: &mut means,
            errors: None,
        };
        self.rule.update(&mut self.model, update, source)?;
        if self.validate(view, clock, metrics)? {
            self.rule.keep(&mut self.model);
        }
        self.copy_weights_to_network()?;
        means.drain_into(metrics);
        metrics.record("train/n_updates", clock.updates + 1);
        Ok(Learned { updates: 1, log: clock.passed_multiple_of(self.settings.log_interval) })
    }

    fn has_converged(&self) -> bool {
        self.settings.early_stopping.is_some_and(|own| self.state.since_least > own.patience)
    }

    fn is_between_rounds(&self) -> bool {
        true
    }

    fn network(&self) -> Arc<Network> {
        self.network.clone()
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        self.model.values(prepared, values);
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.model.critic()
    }

    fn device(&self) -> DeviceKind {
        self.model.device()
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.model.visit_weights(visit);
        self.copy_weights_to_network()
    }

    fn visit_moments(&mut self, visit: &mut MomentVisitor<'_>) {
        self.model.visit_moments(visit);
    }

    fn reseed(&mut self, seed: u64) {
        self.state.rng = Rng::stream(seed, Stream::Updates, 0);
    }

    fn write(&mut self, file: &mut Writer<'_>) -> Result<()> {
        file.value("offline", &self.state)?;
        Ok(self.model.write(file)?)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        self.state = file.value("offline")?;
        self.model.read(file)?;
        self.copy_weights_to_network()
    }
}

/// Values that were learned from a log without its rewards would all be 0.
pub(crate) fn expect_rewards(data: &Dataset) -> Result<()> {
    if data.has_rewards() {
        return Ok(());
    }
    Err(Error::Setting(
        "this algorithm needs rewards, and the data have none but 0: name their column, or clone \
         the data with bc"
            .into(),
    ))
}
