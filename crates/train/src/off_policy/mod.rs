//! The loop of off-policy algorithms: store each step, and now and then learn from replayed ones.

mod behaviour;
mod explorer;
mod noise;
mod remote;
mod replayer;
mod settings;

use std::sync::Arc;

use behaviour::Behaviour;
pub(crate) use explorer::{Exploration, Explorer};
pub use noise::{ActionNoise, NoiseKind, PerElement};
pub use replayer::{OffPolicyUpdate, ReplayUpdate, Replayer};
use serde::{Deserialize, Serialize};
pub use settings::{OffPolicySettings, ReplaySettings, TrainFreq};
use tolman_buffers::{Dataset, ReplayBuffer, ReplayConfig, ReplayKind, Transition};
use tolman_env::{Pipeline, VecStep};
use tolman_log::Metrics;
use tolman_policy::{Actor, ActorState, Critic, Head, MomentVisitor, Network, Visitor};
use tolman_spaces::{Batch, Goal, Rng, Stream};
use tolman_store::{Reader, Writer};

use crate::learner::remember;
use crate::remote::RemoteLearner;
use crate::{Clock, DeviceKind, Error, Interrupt, Learned, Learner, Model, Result, Setup};

/// With no episodes to count, the updates between rows of the log.
const OFFLINE_LOG_INTERVAL: u64 = 1_000;
/// The steps after which an episode may well be endless: twice the common time limit.
pub(crate) const LONG_EPISODE: usize = 2_000;

/// The [`Learner`] of every off-policy algorithm: an explorer that fills the buffer of a [`Replayer`].
pub struct OffPolicy<M, U> {
    settings: OffPolicySettings,
    replayer: Replayer<M, U>,
    /// The buffer's settings, which a placeholder for it does not have.
    buffer_config: ReplayConfig,
    state: State,
    actor: Actor,
    /// Holds the model's own weights while the actor has exploring ones.
    unperturbed: Option<Actor>,
    actions: Batch,
    behaviour: Option<Behaviour>,
    scratch: Vec<f32>,
    /// Whether workers chose the latest actions.
    is_remote: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The replayer's, as it was last saved.
    rng: Rng,
    explorer: Explorer,
    /// The raw observations that the next actions answer.
    obs: Batch,
    round: Round,
    #[serde(default)]
    owed: Option<Owed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
}

/// The latest actions, and for each whether its outcome is still to come.
#[derive(Serialize, Deserialize)]
struct Waiting {
    actions: Batch,
    paused: Vec<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    probabilities: Option<Vec<f32>>,
}

/// What is left to do for a round that has ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Owed {
    updates: u64,
    /// Whether a row of the log is due afterwards.
    log: bool,
    /// Whether the first is to be from the latest steps. No pause comes before it.
    #[serde(skip)]
    takes_latest: bool,
}

/// It borrows for writing, and owns when read.
#[derive(Serialize, Deserialize)]
struct Saved<S, A> {
    state: S,
    actor: A,
    epsilon: f32,
}

/// What has been collected since the last update.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Round {
    /// Steps of the whole vector.
    calls: u64,
    /// Steps of all environments together.
    steps: u64,
    episodes: u64,
}

impl<M: Model, U: OffPolicyUpdate<M>> OffPolicy<M, U> {
    /// Puts a model and the rule that updates it on the loop.
    pub fn new(
        model: M,
        rule: U,
        mut settings: OffPolicySettings,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let Setup { observations, actions, n_envs, seed, .. } = *setup;
        settings.policy_at_warmup |= settings.importance_sampling;
        let replayer = Replayer::new(model, rule, &mut settings, setup)?;
        let mut weights = Vec::new();
        replayer.model.actor_weights(&mut weights);
        let network = Arc::new(Network::new(replayer.model.network_spec(), actions, &weights)?);
        Ok(Self {
            buffer_config: settings.buffer_config(setup),
            state: State {
                rng: replayer.rng.clone(),
                explorer: Explorer::new(0..n_envs, seed),
                obs: Batch::new(observations.raw_layout(), n_envs),
                round: Round::default(),
                owed: None,
                waiting: None,
            },
            actor: Actor::new(network, n_envs, seed)
                .with_accelerator(replayer.model.accelerator(n_envs)),
            unperturbed: None,
            actions: Batch::new(actions, n_envs),
            behaviour: (settings.importance_sampling.then(|| Behaviour::new(actions, n_envs)))
                .transpose()?,
            scratch: weights,
            is_remote: false,
            settings,
            replayer,
        })
    }

    fn store(&mut self, step: &VecStep) -> Result<()> {
        for env in step.moved().filter(|&env| !step.filler[env]) {
            let ending = step.endings[env];
            let next_obs = if ending.is_some() { &step.final_obs } else { &step.obs };
            let transition = Transition {
                obs: self.state.obs.row(env),
                action: match &mut self.behaviour {
                    Some(behaviour) => behaviour.beside(self.actions.row(env), env)?,
                    None => self.actions.row(env),
                },
                reward: step.rewards[env] as f32,
                next_obs: next_obs.row(env),
                ending,
            };
            self.replayer.buffer.add_with_info(
                env,
                transition,
                step.infos[env].for_goal.clone(),
            )?;
        }
        step.moved().for_each(|env| self.state.obs.copy_row(env, &step.obs, env));
        Ok(())
    }

    /// Counts a step. If that completes a round, returns the round's steps.
    fn count(&mut self, clock: &Clock, episodes: u64) -> Option<u64> {
        let round = &mut self.state.round;
        *round = Round {
            calls: round.calls.saturating_add(u64::from(clock.latest_steps > 0)),
            steps: round.steps.saturating_add(clock.latest_steps),
            episodes: round.episodes.saturating_add(episodes),
        };
        let is_over = match self.settings.train_freq {
            // Workers report at their own pace, so a step may hold only some of the environments.
            // Carrying the excess over keeps the ratio of updates to steps exact.
            TrainFreq::Steps(calls) if self.is_remote => {
                let steps = calls.saturating_mul(self.actions.rows() as u64);
                let excess = round.steps.checked_sub(steps)?;
                *round = Round { steps: excess, ..Round::default() };
                return Some(steps);
            }
            TrainFreq::Steps(calls) => round.calls >= calls,
            // An episode may never end, and the run must.
            TrainFreq::Episodes(episodes) => {
                round.episodes >= episodes || clock.has_reached_total()
            }
        };
        is_over.then(|| std::mem::take(round).steps)
    }

    /// How many minibatches to learn from after a round of `steps` steps.
    fn updates_due(&self, steps: u64, clock: &Clock) -> Result<u64> {
        if clock.steps <= self.settings.learning_starts {
            return Ok(0);
        }
        if self.replayer.buffer.can_sample() {
            return Ok(self.settings.gradient_steps.try_into().unwrap_or(steps));
        }
        // Some kinds wait for a whole episode. One that is full without any would stall for good.
        let OffPolicySettings { buffer_size, ref replay, .. } = self.settings;
        if self.replayer.buffer.len() == buffer_size {
            let kind = replay.kind;
            let share = buffer_size / self.actions.rows();
            return Err(Error::Setting(format!(
                "{kind} replay needs whole episodes, and buffer_size {buffer_size} holds none: \
                 each environment's share ({share} steps) should fit at least two"
            )));
        }
        Ok(0)
    }

    /// Learns from `due` minibatches unless it is interrupted, and returns from how many.
    fn update_often(
        &mut self,
        Owed { updates: due, takes_latest, .. }: Owed,
        pipeline: &Pipeline,
        progress: f64,
        interrupt: &Interrupt,
    ) -> Result<u64> {
        let mut updates = 0;
        let mut outcome = Ok(());
        while updates < due && outcome.is_ok() && !(updates > 0 && interrupt.is_raised()) {
            outcome = match takes_latest && updates == 0 {
                true => self.replayer.update_on_latest(pipeline, progress),
                false => self.replayer.update(pipeline, progress),
            };
            updates += 1;
        }
        // Also after a failure: one in drawing a batch leaves the networks fit to go on with.
        let copied = if updates > 0 { self.copy_weights_to_actor() } else { Ok(()) };
        outcome.and(copied).map(|()| updates)
    }

    fn copy_weights_to_actor(&mut self) -> Result<()> {
        self.scratch.clear();
        self.replayer.model.actor_weights(&mut self.scratch);
        self.replayer.model.check_steps()?;
        Ok(self.unperturbed.as_mut().unwrap_or(&mut self.actor).set_weights(&self.scratch)?)
    }

    /// Makes the actor explore as it should by now, and returns whether this is still the warm-up.
    fn ready_actor(&mut self, clock: &Clock) -> Result<bool> {
        if let Some(epsilon) = self.replayer.rule.epsilon(clock.progress()) {
            self.set_epsilon(epsilon as f32);
        }
        if clock.steps < self.settings.learning_starts && !self.settings.policy_at_warmup {
            return Ok(true);
        }
        self.scratch.clear();
        self.replayer.rule.exploring_weights(
            &mut self.replayer.model,
            &mut self.replayer.rng,
            &mut self.scratch,
        );
        if !self.scratch.is_empty() {
            self.unperturbed.get_or_insert_with(|| self.actor.clone());
            self.actor.set_weights(&self.scratch)?;
        }
        Ok(false)
    }
}

impl<M: Model, U: OffPolicyUpdate<M>> Learner for OffPolicy<M, U> {
    fn start(&mut self, raw_obs: &Batch, pipeline: &Pipeline) -> Result<()> {
        self.state.waiting = None;
        self.start_some(raw_obs, pipeline, &Vec::from_iter(0..pipeline.n_envs()))
    }

    fn act(&mut self, pipeline: &Pipeline, clock: &Clock, actions: &mut Batch) -> Result<()> {
        let is_warming_up = self.ready_actor(clock)?;
        let noise = self.settings.action_noise.as_ref();
        self.state.explorer.act(&mut self.actor, pipeline, is_warming_up, noise, actions)?;
        if let Some(Waiting { actions: earlier, paused, .. }) = &self.state.waiting {
            let envs = (0..paused.len()).filter(|&env| paused[env]);
            envs.for_each(|env| actions.copy_row(env, earlier, env));
        }
        if let Some(behaviour) = &mut self.behaviour {
            let is_waiting = |env: usize| self.state.waiting.iter().any(|own| own.paused[env]);
            behaviour.follow(self.actor.probabilities(), is_waiting);
        }
        self.actions.copy_rows(0, actions, 0..actions.rows());
        self.is_remote = false;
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
        self.store(step)?;
        self.state.waiting = (!self.is_remote && step.paused.contains(&true)).then(|| Waiting {
            actions: self.actions.clone(),
            paused: step.paused.clone(),
            probabilities: self.behaviour.as_ref().map(|own| own.probabilities.clone()),
        });
        self.state.explorer.follow(step);
        remember(&mut self.actor, step);
        self.replayer.rule.after_step(&mut self.replayer.model, clock);
        if let Some(epsilon) = self.replayer.rule.epsilon(clock.progress()) {
            metrics.record("rollout/exploration_rate", epsilon);
        }
        let finished = pipeline.finished_episodes().len() as u64;
        let log = clock.episodes % self.settings.log_interval < finished;

        let Some(steps) = self.count(clock, finished) else {
            return Ok(Learned { updates: 0, log });
        };
        let takes_latest = self.settings.importance_sampling;
        self.state.owed =
            Some(Owed { updates: self.updates_due(steps, clock)?, log, takes_latest });
        self.catch_up(pipeline, clock, metrics, interrupt)
    }

    fn owes_update(&self) -> bool {
        self.state.owed.is_some()
    }

    fn catch_up(
        &mut self,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        let Some(owed @ Owed { updates: due, log, .. }) = self.state.owed.take() else {
            return Ok(Learned::default());
        };
        let (updates, is_paused) =
            interrupt.pausable(|| self.update_often(owed, pipeline, clock.progress(), interrupt));
        let updates = updates?;
        if is_paused {
            self.state.owed = Some(Owed { updates: due - updates, log, takes_latest: false });
            return Ok(Learned { updates, log: false });
        }
        if updates > 0 {
            self.replayer.means.drain_into(metrics);
            metrics.record("train/n_updates", clock.updates + updates);
        }
        if let Head::Sde { period: None, .. } = self.actor.network().spec().head {
            (0..pipeline.n_envs()).for_each(|env| self.actor.expire_noise(env));
        }
        Ok(Learned { updates, log })
    }

    fn set_data(&mut self, data: &Dataset) -> Result<()> {
        self.replayer.set_demonstrations(data, &self.settings)
    }

    fn replay(
        &mut self,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
    ) -> Result<Learned> {
        // No steps are owed for, so that a run can end after any update.
        self.state.round = Round::default();
        self.replayer.rule.after_step(&mut self.replayer.model, clock);
        let one = Owed { updates: 1, log: false, takes_latest: false };
        let updates = self.update_often(one, pipeline, clock.progress(), &Interrupt::default())?;
        self.replayer.means.drain_into(metrics);
        metrics.record("train/n_updates", clock.updates + updates);
        let log = clock.passed_multiple_of(OFFLINE_LOG_INTERVAL);
        Ok(Learned { updates, log })
    }

    fn is_between_rounds(&self) -> bool {
        self.state.round.calls == 0 && !self.owes_update()
    }

    fn stall(&self, clock: &Clock) -> Option<String> {
        let stored = self.replayer.buffer.len() / self.actions.rows();
        let is_overdue = clock.steps > self.settings.learning_starts
            && (stored >= LONG_EPISODE || (stored > 0 && clock.has_reached_total()));
        (is_overdue && !self.replayer.buffer.can_sample()).then(|| {
            format!(
                "nothing is being learned: {} replay draws only from whole episodes, and none has \
                 ended in {stored} steps of each environment. If they never end, add a time limit",
                self.settings.replay.kind
            )
        })
    }

    fn network(&self) -> Arc<Network> {
        self.unperturbed.as_ref().unwrap_or(&self.actor).network().clone()
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        self.replayer.model.values(prepared, values);
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.replayer.model.critic()
    }

    fn visit_moments(&mut self, visit: &mut MomentVisitor<'_>) {
        self.replayer.model.visit_moments(visit);
    }

    fn set_epsilon(&mut self, epsilon: f32) {
        self.unperturbed
            .iter_mut()
            .chain([&mut self.actor])
            .for_each(|actor| actor.set_epsilon(epsilon));
    }

    fn device(&self) -> DeviceKind {
        self.replayer.model.device()
    }

    fn set_goal(&mut self, goal: Option<Arc<dyn Goal>>) -> Result<()> {
        match goal {
            _ if self.settings.replay.kind != ReplayKind::Hindsight => {}
            Some(goal) => self.replayer.buffer.set_goal(goal),
            None => {
                return Err(Error::Setting(
                    "hindsight replay needs an environment that implements `goal`, or in Python `compute_reward`".into(),
                ));
            }
        }
        Ok(())
    }

    fn replay_buffer(&self) -> Option<&ReplayBuffer> {
        Some(&self.replayer.buffer)
    }

    fn replay_buffer_mut(&mut self) -> Option<&mut ReplayBuffer> {
        Some(&mut self.replayer.buffer)
    }

    fn swap_replay_buffer(&mut self, other: &mut ReplayBuffer) -> Result<()> {
        self.replayer
            .buffer
            .observation_layout()
            .check_same(other.observation_layout(), "buffer's observations")?;
        self.replayer
            .buffer
            .action_layout()
            .check_same(other.action_layout(), "buffer's actions")?;
        let mut wanted = self.buffer_config.clone();
        wanted.seed = other.config().seed;
        if wanted != *other.config() {
            *other = other.regrouped(&wanted)?;
        }
        std::mem::swap(&mut self.replayer.buffer, other);
        Ok(())
    }

    fn remote(&mut self) -> Option<&mut dyn RemoteLearner> {
        Some(self)
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.replayer.model.visit_weights(visit);
        self.copy_weights_to_actor()
    }

    fn reseed(&mut self, seed: u64) {
        let n_envs = self.actions.rows();
        self.actor.reseed(seed);
        self.state.explorer = Explorer::new(0..n_envs, seed);
        self.replayer.rng = Rng::stream(seed, Stream::Updates, 0);
    }

    fn write(&mut self, file: &mut Writer<'_>) -> Result<()> {
        self.state.rng = self.replayer.rng.clone();
        let epsilon = self.network().spec().head.epsilon();
        file.value(
            "off_policy",
            &Saved { state: &self.state, actor: self.actor.state(), epsilon },
        )?;
        Ok(self.replayer.model.write(file)?)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let Saved::<State, ActorState> { state: mut saved, actor, epsilon } =
            file.value("off_policy")?;
        self.replayer.model.read(file)?;
        self.copy_weights_to_actor()?;
        self.set_epsilon(epsilon);

        let saved_envs = saved.explorer.n_envs();
        let fits = |batch: &Batch, own: &Batch| {
            batch.rows() == saved_envs && batch.layout() == own.layout()
        };
        let waits_well =
            |own: &Waiting| fits(&own.actions, &self.actions) && own.paused.len() == saved_envs;
        if !fits(&saved.obs, &self.state.obs) || !saved.waiting.iter().all(waits_well) {
            return Err(file.damaged("its latest observations do not fit its settings").into());
        }
        if saved_envs == self.actions.rows() {
            self.state.obs.copy_rows(0, &saved.obs, 0..saved_envs);
            (self.replayer.rng, self.state.explorer, self.state.round) =
                (saved.rng, saved.explorer, saved.round);
            let waiting = saved.waiting.as_ref().and_then(|own| own.probabilities.as_ref());
            if let Some((behaviour, probabilities)) = self.behaviour.as_mut().zip(waiting) {
                behaviour.adopt(probabilities)?;
            }
            (self.state.owed, self.state.waiting) = (saved.owed, saved.waiting);
            self.actor.set_state(actor)?;
        } else {
            // The streams must not repeat those that the run began with.
            self.reseed(saved.rng.next_u64());
        }
        Ok(())
    }
}
