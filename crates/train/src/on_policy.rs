//! The loop of on-policy algorithms: fill a rollout, estimate advantages, update, repeat.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tolman_buffers::{Outcome, Rollout};
use tolman_env::{Pipeline, VecStep};
use tolman_log::Metrics;
use tolman_policy::{
    Actor, ActorState, CHECKPOINT_FORMAT, Critic, MomentVisitor, Network, Visitor,
};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};

use crate::learner::remember;
use crate::remote::{Acted, Pace, Plan, RemoteLearner};
use crate::{
    Clock, DeviceKind, Error, Interrupt, Learned, Learner, Means, Model, Result, Setup, check,
};

/// An update that is quicker than this is waited for, which spares it the copy that pausing needs.
const QUICK: Duration = Duration::from_millis(500);

/// How an on-policy algorithm improves its [`Model`].
pub trait OnPolicyUpdate<M>: Send {
    /// Adds any rewards of its own to a full rollout, before the advantages are estimated.
    fn add_bonuses(&self, _model: &M, _rollout: &mut Rollout) {}

    /// Sets the returns and advantages of a rollout whose values are known. The default is GAE.
    fn estimate(&self, _model: &M, rollout: &mut Rollout, settings: &OnPolicySettings) {
        rollout.estimate_by_gae(settings.gamma as f32, settings.gae_lambda as f32);
    }

    /// For a policy of action values, how often it explores when this share of the run is done.
    fn epsilon(&self, _progress: f64) -> Option<f64> {
        None
    }

    /// Whether its estimate makes up for steps that an older policy took, so that workers need not
    /// wait for each update.
    fn corrects_for_lag(&self) -> bool {
        false
    }

    /// Learns from a rollout, and returns from how many minibatches.
    fn update(&self, model: &mut M, update: RolloutUpdate<'_>) -> Result<u64>;
}

/// What one update works with.
#[non_exhaustive]
pub struct RolloutUpdate<'a> {
    /// The rollout, with its advantages estimated.
    pub rollout: &'a Rollout,
    /// The share of the run that is done.
    pub progress: f64,
    /// The source of any randomness.
    pub rng: &'a mut Rng,
    /// Where to log settings and counts.
    pub metrics: &'a mut Metrics,
    /// Where to log losses.
    pub means: &'a mut Means,
    /// To ask between minibatches.
    pub interrupt: &'a Interrupt,
}

impl<'a> RolloutUpdate<'a> {
    /// Puts an update together.
    pub fn new(
        rollout: &'a Rollout,
        progress: f64,
        rng: &'a mut Rng,
        (metrics, means): (&'a mut Metrics, &'a mut Means),
        interrupt: &'a Interrupt,
    ) -> Self {
        Self { rollout, progress, rng, metrics, means, interrupt }
    }
}

/// What [`OnPolicy`] needs to know of an algorithm's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OnPolicySettings {
    /// The steps of each environment between updates.
    pub n_steps: usize,
    /// The discount.
    pub gamma: f64,
    /// GAE's trade of bias (0) against variance (1).
    pub gae_lambda: f64,
    /// The rollouts between rows of the log.
    pub log_interval: u64,
}

impl OnPolicySettings {
    /// Puts the settings together.
    pub fn new(n_steps: usize, gamma: f64, gae_lambda: f64, log_interval: u64) -> Self {
        Self { n_steps, gamma, gae_lambda, log_interval }
    }
}

/// The [`Learner`] of every on-policy algorithm.
pub struct OnPolicy<M, U> {
    settings: OnPolicySettings,
    model: M,
    rule: U,
    actor: Actor,
    rollout: Rollout,
    /// Whether it has been learned from, and is kept only for callbacks to read.
    is_spent: bool,
    rng: Rng,
    iterations: u64,
    weights: Vec<f32>,
    means: Means,
    /// Whether the latest update was [`QUICK`].
    is_quick: bool,
    holds_updates: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    actor: ActorState,
    rng: Rng,
    iterations: u64,
    n_steps: usize,
    #[serde(default)]
    epsilon: f32,
}

impl<M: Model, U: OnPolicyUpdate<M>> OnPolicy<M, U> {
    /// Puts a model and the rule that updates it on the loop.
    pub fn new(model: M, rule: U, settings: OnPolicySettings, setup: &Setup<'_>) -> Result<Self> {
        check::count("n_steps", settings.n_steps as u64)?;
        check::fraction("gamma", settings.gamma)?;
        check::fraction("gae_lambda", settings.gae_lambda)?;
        check::count("log_interval", settings.log_interval)?;

        let mut weights = Vec::new();
        model.actor_weights(&mut weights);
        let network = Network::new(model.network_spec(), setup.actions, &weights)?;
        let sample_width = network.distribution().sample_width();
        Ok(Self {
            rollout: Rollout::new(
                setup.observations.layout(),
                sample_width,
                settings.n_steps,
                setup.n_envs,
            )?
            .with_memory(model.memory_width())?,
            means: Means::default(),
            actor: Actor::new(Arc::new(network), setup.n_envs, setup.seed)
                .with_accelerator(model.accelerator(setup.n_envs)),
            rng: Rng::stream(setup.seed, Stream::Updates, 0),
            is_spent: false,
            iterations: 0,
            is_quick: false,
            holds_updates: false,
            settings,
            model,
            rule,
            weights,
        })
    }

    /// Like [`update`](Self::update), but if that is paused, undoes it and returns `None`.
    fn update_or_pause(
        &mut self,
        next_obs: &Batch,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Option<u64>> {
        let started = Instant::now();
        let updates = if self.is_quick || !interrupt.may_ask_to_pause() {
            self.update(next_obs, clock, metrics, interrupt)?
        } else {
            let model =
                tolman_store::save_to_bytes(CHECKPOINT_FORMAT, |file| self.model.write(file))?;
            let before = (self.rng.clone(), metrics.clone());
            let (updates, is_paused) =
                interrupt.pausable(|| self.update(next_obs, clock, metrics, interrupt));
            let updates = updates?;
            if is_paused {
                ((self.rng, *metrics), self.means) = (before, Means::default());
                self.model.read(&mut Reader::from_bytes(&model)?)?;
                return self.copy_weights_to_actor().map(|()| None);
            }
            updates
        };
        self.is_quick = started.elapsed() < QUICK;
        Ok(Some(updates))
    }

    fn update(
        &mut self,
        next_obs: &Batch,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<u64> {
        self.estimate(next_obs)?;
        let update = RolloutUpdate::new(
            &self.rollout,
            clock.progress(),
            &mut self.rng,
            (metrics, &mut self.means),
            interrupt,
        );
        let updates = self.rule.update(&mut self.model, update)?;
        // From a GPU, the means come back with the weights.
        self.copy_weights_to_actor()?;
        self.means.drain_into(metrics);
        metrics.record("train/explained_variance", explained_variance(&self.rollout));
        Ok(updates)
    }

    fn estimate(&mut self, next_obs: &Batch) -> Result<()> {
        let Self { rollout, model, .. } = self;
        match model.memory_width() {
            0 => rollout
                .evaluate_at_once(next_obs, |all, values| model.values_of_all(all, values))?,
            _ => rollout.evaluate(next_obs, |obs, memory, values| {
                model.values_with_memory(obs, memory, values)
            })?,
        }
        if !self.rollout.keeps_estimates() {
            self.rule.estimate(&self.model, &mut self.rollout, &self.settings);
        }
        Ok(())
    }

    fn clear_if_spent(&mut self) {
        if std::mem::take(&mut self.is_spent) {
            self.rollout.clear();
        }
    }

    fn ready_actor(&mut self, clock: &Clock) {
        if let Some(epsilon) = self.rule.epsilon(clock.progress()) {
            self.actor.set_epsilon(epsilon as f32);
        }
    }

    fn copy_weights_to_actor(&mut self) -> Result<()> {
        self.weights.clear();
        self.model.actor_weights(&mut self.weights);
        self.model.check_steps()?;
        Ok(self.actor.set_weights(&self.weights)?)
    }
}

impl<M: Model, U: OnPolicyUpdate<M>> Learner for OnPolicy<M, U> {
    fn start(&mut self, raw_obs: &Batch, pipeline: &Pipeline) -> Result<()> {
        self.start_some(raw_obs, pipeline, &Vec::from_iter(0..pipeline.n_envs()))
    }

    fn act(&mut self, pipeline: &Pipeline, clock: &Clock, actions: &mut Batch) -> Result<()> {
        self.clear_if_spent();
        self.ready_actor(clock);
        self.actor.act(pipeline.obs(), false, actions)?;
        for env in 0..actions.rows() {
            if let Some(sample) = self.rollout.waiting_sample(env) {
                self.actor.network().distribution().to_action(sample, actions.row_mut(env));
            }
        }
        Ok(self.rollout.begin_step(pipeline.obs(), self.actor.samples(), self.actor.log_probs())?)
    }

    fn observe(
        &mut self,
        step: &VecStep,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        let outcomes =
            pipeline.rewards().iter().enumerate().map(|(env, &reward)| match step.filler[env] {
                true if step.paused[env] => Outcome::Paused,
                true => Outcome::Filler,
                false => Outcome::Step { reward, ending: step.endings[env] },
            });
        self.rollout.end_step(pipeline.final_obs(), outcomes)?;
        remember(&mut self.actor, step);
        if !self.rollout.is_full() {
            return Ok(Learned::default());
        }
        if self.rollout.real_rows().next().is_some() {
            self.rule.add_bonuses(&self.model, &mut self.rollout);
        }
        match self.holds_updates {
            true => Ok(Learned::default()),
            false => self.catch_up(pipeline, clock, metrics, interrupt),
        }
    }

    fn hold_updates(&mut self, holds: bool) {
        self.holds_updates = holds;
    }

    fn rollout_mut(
        &mut self,
        pipeline: &Pipeline,
        evaluates: bool,
    ) -> Result<Option<&mut Rollout>> {
        match (evaluates, self.owes_update()) {
            (true, true) => self.estimate(pipeline.obs())?,
            (true, false) => self.rollout.evaluate_so_far(|obs, memory, values| {
                self.model.values_with_memory(obs, memory, values)
            }),
            (false, _) => {}
        }
        Ok(Some(&mut self.rollout))
    }

    fn owes_update(&self) -> bool {
        self.rollout.is_full() && !self.is_spent
    }

    fn finished_rollout(&self) -> Option<&Rollout> {
        self.is_spent.then_some(&self.rollout)
    }

    fn catch_up(
        &mut self,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        let all_filler = self.rollout.real_rows().next().is_none();
        let updates = match all_filler {
            true => Some(0),
            false => self.update_or_pause(pipeline.obs(), clock, metrics, interrupt)?,
        };
        let Some(updates) = updates else { return Ok(Learned::default()) };
        self.is_spent = true;
        if all_filler {
            self.clear_if_spent();
        }
        (0..pipeline.n_envs()).for_each(|env| self.actor.expire_noise(env));
        self.iterations = self.iterations.saturating_add(1);
        metrics.record("time/iterations", self.iterations);
        let log = self.iterations.is_multiple_of(self.settings.log_interval);
        Ok(Learned { updates, log })
    }

    fn is_between_rounds(&self) -> bool {
        self.is_spent || self.rollout.is_empty()
    }

    fn network(&self) -> Arc<Network> {
        self.actor.network().clone()
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        self.model.values(prepared, values);
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.model.critic()
    }

    fn visit_moments(&mut self, visit: &mut MomentVisitor<'_>) {
        self.model.visit_moments(visit);
    }

    fn device(&self) -> DeviceKind {
        self.model.device()
    }

    fn remote(&mut self) -> Option<&mut dyn RemoteLearner> {
        Some(self)
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.model.visit_weights(visit);
        self.copy_weights_to_actor()
    }

    fn reseed(&mut self, seed: u64) {
        self.actor.reseed(seed);
        self.rng = Rng::stream(seed, Stream::Updates, 0);
    }

    fn write(&mut self, file: &mut Writer<'_>) -> Result<()> {
        self.clear_if_spent();
        let epsilon = self.actor.network().spec().head.epsilon();
        let actor = self.actor.state().clone();
        let rng = self.rng.clone();
        let iterations = self.iterations;
        let n_steps = self.settings.n_steps;
        file.value("on_policy", &Saved { actor, rng, iterations, n_steps, epsilon })?;
        self.model.write(file)?;
        Ok(self.rollout.write(file)?)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let Saved { actor, rng, iterations, n_steps, epsilon } = file.value("on_policy")?;
        (self.rng, self.iterations) = (rng, iterations);
        self.clear_if_spent();
        self.actor.set_epsilon(epsilon);
        self.model.read(file)?;
        self.copy_weights_to_actor()?;

        if (actor.rows(), n_steps) == (self.actor.state().rows(), self.settings.n_steps) {
            self.actor.set_state(actor)?;
            self.rollout.read(file)?;
        } else {
            if actor.rows() == self.actor.state().rows() {
                // The episodes go on, and so must what the networks remember of them.
                self.actor.set_state(actor)?;
                self.rollout.read_memories(file, n_steps, |obs, memory, values| {
                    self.model.values_with_memory(obs, memory, values)
                })?;
            }
            // A part-filled rollout of another shape is of no use. The streams must not repeat.
            let seed = self.rng.next_u64();
            self.reseed(seed);
        }
        let distribution = self.actor.network().distribution();
        let waiting = (0..self.rollout.n_envs()).filter_map(|env| self.rollout.waiting_sample(env));
        let mut samples = self.rollout.samples().chunks(distribution.sample_width()).chain(waiting);
        match samples.all(|sample| distribution.allows(sample)) {
            true => Ok(()),
            false => Err(file.damaged("its rollout holds an impossible action").into()),
        }
    }
}

impl<M: Model, U: OnPolicyUpdate<M>> RemoteLearner for OnPolicy<M, U> {
    fn pace(&self) -> Pace {
        match (self.rule.corrects_for_lag(), self.is_spent) {
            (true, _) => Pace::Lagging { steps: self.settings.n_steps },
            (false, true) => Pace::Lockstep { steps: self.settings.n_steps },
            (false, false) => Pace::Lockstep { steps: self.rollout.steps_left() },
        }
    }

    fn plan(&mut self, clock: &Clock) -> Result<Plan> {
        self.ready_actor(clock);
        Ok(Plan { network: self.network(), exploration: Default::default() })
    }

    fn start_some(&mut self, _: &Batch, pipeline: &Pipeline, envs: &[usize]) -> Result<()> {
        self.clear_if_spent();
        envs.iter().for_each(|&env| self.actor.forget(env));
        Ok(self.rollout.cut_episodes(pipeline.obs(), envs)?)
    }

    fn adopt(&mut self, pipeline: &Pipeline, acted: &Acted) -> Result<()> {
        self.clear_if_spent();
        let distribution = self.actor.network().distribution();
        if !acted.samples.chunks(distribution.sample_width()).all(|one| distribution.allows(one)) {
            return Err(Error::Setting("a worker reported an impossible action".into()));
        }
        self.rollout.stop_waiting();
        Ok(self.rollout.begin_step(
            pipeline.obs(),
            &acted.samples,
            acted.log_probs.iter().copied(),
        )?)
    }
}

/// The share of the returns' variance that the values account for; NaN if the returns are constant.
fn explained_variance(rollout: &Rollout) -> f64 {
    let (returns, values) = (rollout.returns(), rollout.values());
    let variance = |number: &dyn Fn(usize) -> f32| {
        let numbers = rollout.real_rows().map(|row| f64::from(number(row)));
        let (count, sum) =
            numbers.clone().fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + x));
        numbers.map(|x| (x - sum / count).powi(2)).sum::<f64>()
    };
    match variance(&|row| returns[row]) {
        0.0 => f64::NAN,
        total => 1.0 - variance(&|row| returns[row] - values[row]) / total,
    }
}
