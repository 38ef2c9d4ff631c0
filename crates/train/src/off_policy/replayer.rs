//! Learning from a replay buffer, apart from whatever fills it.

use tolman_buffers::{Dataset, ReplayBuffer, Sampler, Samples, Traces, View};
use tolman_env::Pipeline;
use tolman_spaces::{Rng, Stream};

use super::{Behaviour, OffPolicySettings};
use crate::offline::expect_rewards;
use crate::{Clock, Error, Means, Model, Result, Schedule, Setup};

/// Keeps a transition whose error is 0 from never being drawn again.
const LEAST_PRIORITY: f32 = 1e-6;

/// How an off-policy algorithm improves its [`Model`].
pub trait OffPolicyUpdate<M>: Send {
    /// Learns from one minibatch.
    fn update(&self, model: &mut M, update: ReplayUpdate<'_>) -> Result<()>;

    /// Called after each step of the environments, before any update.
    fn after_step(&self, _model: &mut M, _clock: &Clock) {}

    /// For a policy of action values, how often it explores when this share of the run is done.
    fn epsilon(&self, _progress: f64) -> Option<f64> {
        None
    }

    /// Appends weights to take the next step with, if exploring needs others than the model's own.
    fn exploring_weights(&self, _model: &mut M, _rng: &mut Rng, _weights: &mut Vec<f32>) {}
}

/// What one update works with.
#[non_exhaustive]
pub struct ReplayUpdate<'a> {
    /// The minibatch, with observations prepared and rewards normalised.
    pub batch: &'a Samples,
    /// With memory or importance sampling, the observations in and around the minibatch's runs of steps.
    pub traces: Option<&'a Traces>,
    /// The share of the run that is done.
    pub progress: f64,
    /// The source of any noise.
    pub rng: &'a mut Rng,
    /// Where to log losses.
    pub means: &'a mut Means,
    /// If the buffer has priorities, where to append the size of each row's error.
    pub errors: Option<&'a mut Vec<f32>>,
}

/// A buffer, a model, the rule that updates it and a random stream. It knows nothing of
/// environments: [`OffPolicy`](super::OffPolicy) drives it by steps, and
/// [`Agent::replay`](crate::Agent::replay) by updates.
#[non_exhaustive]
pub struct Replayer<M, U> {
    /// What it draws from.
    pub buffer: ReplayBuffer,
    /// What learns.
    pub model: M,
    /// How that learns.
    pub rule: U,
    /// The source of the rule's noise.
    pub rng: Rng,
    /// The losses of the updates so far.
    pub means: Means,
    beta: Schedule,
    batch: Samples,
    traces: Option<Traces>,
    errors: Vec<f32>,
    /// With how many rows or sequences of a minibatch are the buffer's, and how many theirs.
    demonstrations: Option<(Sampler, [usize; 2])>,
}

impl<M: Model, U: OffPolicyUpdate<M>> Replayer<M, U> {
    /// A replayer with an empty buffer. For a model with memory, the settings become episodic.
    pub fn new(
        model: M,
        rule: U,
        settings: &mut OffPolicySettings,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        settings.check(setup)?;
        let has_memory = model.network_spec().memory_width() > 0;
        let needs_traces = has_memory || settings.importance_sampling;
        let mut traces = needs_traces.then(|| settings.traces(setup)).transpose()?;
        traces.iter_mut().filter(|_| !has_memory).for_each(|traces| traces.burn_in = 0);
        let actions = match settings.importance_sampling {
            true => &Behaviour::stored_layout(setup.actions)?,
            false => setup.actions,
        };
        let mut config = settings.buffer_config(setup);
        if setup.inherits_buffer {
            config.capacity = setup.n_envs;
        }
        Ok(Self {
            buffer: ReplayBuffer::new(setup.observations.raw_layout(), actions, &config)?,
            model,
            rule,
            rng: Rng::stream(setup.seed, Stream::Updates, 0),
            means: Means::default(),
            beta: settings.replay.beta.clone(),
            batch: Samples::new(setup.observations.layout(), actions, settings.batch_size)?,
            traces,
            errors: Vec::new(),
            demonstrations: None,
        })
    }

    /// From now on draws a share of each minibatch from these episodes, as in RLPD (Ball and others,
    /// 2023). They have no priorities, and hindsight leaves their goals alone.
    pub fn set_demonstrations(
        &mut self,
        data: &Dataset,
        settings: &OffPolicySettings,
    ) -> Result<()> {
        if settings.importance_sampling {
            return Err(Error::Setting(
                "this algorithm cannot learn from data, which lack the probabilities of their actions: \
                 clone them with bc, and start from the clone"
                    .into(),
            ));
        }
        expect_rewards(data)?;
        let sampler = Sampler::new(data, self.buffer.config(), |_| true)?;
        let all = settings.batch_size;
        let theirs = ((settings.demonstration_share * all as f64).round() as usize).min(all - 1);
        if let Some(old) = &mut self.traces {
            *old = Traces::new(old.obs.layout(), all - theirs, old.length, old.burn_in)?;
        }
        self.demonstrations = Some((sampler, [all - theirs, theirs]));
        Ok(())
    }

    /// Learns from one minibatch, prepared as `pipeline` would, when this share of the run is done.
    pub fn update(&mut self, pipeline: &Pipeline, progress: f64) -> Result<()> {
        let reward = |reward: f32| pipeline.normalize_reward(reward.into());
        let beta = self.beta.at(progress);
        let view = View::new(pipeline.preparer(), &reward);
        self.demonstrations.iter().for_each(|(_, [own, _])| self.batch.resize(*own));
        match &mut self.traces {
            Some(traces) => self.buffer.sample_traces(beta, view, &mut self.batch, traces)?,
            None => self.buffer.sample_with(beta, view, &mut self.batch)?,
        }
        let own_rows = self.batch.handles.len();
        if let Some((sampler, [_, theirs])) = &mut self.demonstrations {
            sampler.append(*theirs, &mut self.rng, view, &mut self.batch, self.traces.as_mut())?;
        }

        self.learn(progress, self.buffer.config().kind.is_prioritized().then_some(own_rows))
    }

    /// The same from the latest steps of each environment, if it learns from sequences.
    pub(super) fn update_on_latest(&mut self, pipeline: &Pipeline, progress: f64) -> Result<()> {
        let Some(traces) = &mut self.traces else { return self.update(pipeline, progress) };
        let reward = |reward: f32| pipeline.normalize_reward(reward.into());
        let view = View::new(pipeline.preparer(), &reward);
        self.buffer.latest_traces(view, &mut self.batch, traces)?;
        self.learn(progress, None)
    }

    /// Learns from the batch, and sets the priorities of so many of its first rows.
    fn learn(&mut self, progress: f64, prioritized_rows: Option<usize>) -> Result<()> {
        self.errors.clear();
        let update = ReplayUpdate {
            batch: &self.batch,
            traces: self.traces.as_ref(),
            progress,
            rng: &mut self.rng,
            means: &mut self.means,
            errors: prioritized_rows.and(Some(&mut self.errors)),
        };
        self.rule.update(&mut self.model, update)?;
        if let Some(own_rows) = prioritized_rows {
            self.errors.iter_mut().for_each(|error| *error = error.abs() + LEAST_PRIORITY);
            self.buffer
                .update_priorities(&self.batch.handles[..own_rows], &self.errors[..own_rows])?;
        }
        Ok(())
    }
}
