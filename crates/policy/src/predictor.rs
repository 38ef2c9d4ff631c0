use std::sync::Arc;

use tolman_spaces::{Batch, Planes, Value};

use crate::{Actor, Assessment, Error, Policy, Result};

/// A [`Policy`] at work in one environment or several, with what it remembers of their episodes:
/// stacked frames, the state of recurrent layers and exploration noise.
#[derive(Clone, Debug)]
pub struct Predictor {
    policy: Policy,
    actor: Actor,
    deterministic: bool,
    starting: Vec<bool>,
    frames: Batch,
    prepared: Batch,
    /// The same with the latest frames added. It counts only once acting on it has worked.
    staged: Batch,
    actions: Batch,
    /// The state of a critic's recurrent layers in each environment.
    critic_memories: Vec<f32>,
}

impl Predictor {
    /// Takes the most likely action in each of `n_envs` environments.
    pub fn deterministic(policy: &Policy, n_envs: usize) -> Self {
        Self { deterministic: true, ..Self::stochastic(policy, n_envs, 0) }
    }

    /// Draws its actions at random, as in training.
    pub fn stochastic(policy: &Policy, n_envs: usize, seed: u64) -> Self {
        let mut actor = Actor::new(policy.network().clone(), n_envs, seed);
        let prepared = Batch::new(policy.preparer().layout(), n_envs);
        actor.prepare_for(&prepared);
        Self {
            policy: policy.clone(),
            actor,
            deterministic: false,
            starting: vec![true; n_envs],
            frames: Batch::new(policy.preparer().frame_layout(), n_envs),
            staged: prepared.clone(),
            prepared,
            actions: Batch::new(policy.action_layout(), n_envs),
            critic_memories: vec![0.0; n_envs * critic_memory_width(policy)],
        }
    }

    /// Goes on with a later state of the same policy, keeping its memory and its random streams.
    pub fn set_policy(&mut self, policy: &Policy) -> Result<()> {
        self.policy
            .observation_layout()
            .check_same(policy.observation_layout(), "new policy's observations")?;
        self.prepared
            .layout()
            .check_same(policy.preparer().layout(), "new policy's stacks of frames")?;
        self.policy.action_layout().check_same(policy.action_layout(), "new policy's actions")?;
        self.actor.set_network(policy.network().clone())?;
        if !Arc::ptr_eq(policy.network(), self.policy.network()) {
            (0..self.starting.len()).for_each(|env| self.actor.expire_noise(env));
        }
        self.critic_memories.resize(self.starting.len() * critic_memory_width(policy), 0.0);
        self.policy = policy.clone();
        Ok(())
    }

    /// Chooses between the most likely actions and random ones from now on.
    pub fn set_deterministic(&mut self, deterministic: bool) {
        self.deterministic = deterministic;
    }

    /// Starts its random streams anew, and keeps what it remembers of the episodes.
    pub fn reseed(&mut self, seed: u64) {
        self.actor.reseed(seed);
    }

    /// Says that an environment's next observation begins an episode, if there is such an
    /// environment.
    pub fn start_episode(&mut self, env: usize) {
        if let Some(starting) = self.starting.get_mut(env) {
            *starting = true;
            self.actor.expire_noise(env);
            self.actor.forget(env);
            let width = critic_memory_width(&self.policy);
            self.critic_memories[env * width..][..width].fill(0.0);
        }
    }

    /// The state of each environment's recurrent layers. They are empty for a policy without any.
    pub fn memories(&self) -> impl Iterator<Item = &[f32]> {
        self.actor.memories()
    }

    /// Replaces those states, which `memories` holds one after another.
    pub fn set_memories(&mut self, memories: &[f32]) -> Result<()> {
        self.actor.set_memories(memories)
    }

    /// Draws new gSDE noise for every environment. An error for a policy without gSDE.
    pub fn reset_noise(&mut self) -> Result<()> {
        if self.policy.network().spec().head.sde().is_none() {
            return Err(Error::Setting(
                "there is no noise to reset: the policy has no gSDE (use_sde)".into(),
            ));
        }
        (0..self.starting.len()).for_each(|env| self.actor.expire_noise(env));
        Ok(())
    }

    /// The action for one observation.
    pub fn predict(&mut self, obs: Value<'_>) -> Result<Value<'_>> {
        self.encode_one(obs)?;
        Ok(self.act()?.row(0))
    }

    /// The action for one observation that consists of `f32` alone, in row-major order and with a
    /// Dict's keys sorted.
    pub fn predict_floats(&mut self, obs: &[f32]) -> Result<Value<'_>> {
        self.encode_floats(obs)?;
        Ok(self.act()?.row(0))
    }

    /// The actions for one observation from each environment.
    pub fn predict_batch(&mut self, obs: &Batch) -> Result<&Batch> {
        self.encode(obs)?;
        self.act()
    }

    /// What the policy thinks of one observation, as the next of its episode. Nothing is remembered
    /// of it, so [`predict`](Self::predict) can follow with the same.
    pub fn assess(&mut self, obs: Value<'_>) -> Result<Assessment> {
        self.encode_one(obs)?;
        self.assess_frames()
    }

    /// The same for an observation as [`predict_floats`](Self::predict_floats) takes it.
    pub fn assess_floats(&mut self, obs: &[f32]) -> Result<Assessment> {
        self.encode_floats(obs)?;
        self.assess_frames()
    }

    /// The same for one observation from each environment.
    pub fn assess_batch(&mut self, obs: &Batch) -> Result<Assessment> {
        self.encode(obs)?;
        self.assess_frames()
    }

    fn assess_frames(&mut self) -> Result<Assessment> {
        self.stage_frames();
        self.actor.act(&self.staged, true, &mut self.actions)?;
        Ok(self.assessment())
    }

    fn assessment(&self) -> Assessment {
        let [heads, log_std] = self.actor.parameters().map(Vec::from);
        Assessment {
            policy: self.policy.clone(),
            prepared: self.staged.clone(),
            heads,
            log_std,
            actions: self.actions.clone(),
            memories: self.critic_memories.clone(),
        }
    }

    fn encode_one(&mut self, obs: Value<'_>) -> Result<()> {
        self.expect_rows(1)?;
        Ok(self.policy.preparer().encode(obs, self.frames.row_mut(0))?)
    }

    fn encode_floats(&mut self, floats: &[f32]) -> Result<()> {
        self.expect_rows(1)?;
        let obs =
            Value::new(self.policy.observation_layout(), Planes { floats, bytes: &[], ints: &[] })?;
        Ok(self.policy.preparer().encode(obs, self.frames.row_mut(0))?)
    }

    /// Adds an observation from each environment to the stacks of frames, without acting on it.
    pub fn stack_frames(&mut self, obs: &Batch) -> Result<()> {
        self.encode(obs)?;
        self.stage_frames();
        self.keep_frames();
        Ok(())
    }

    fn encode(&mut self, obs: &Batch) -> Result<()> {
        self.expect_rows(obs.rows())?;
        for env in 0..obs.rows() {
            self.policy.preparer().encode(obs.row(env), self.frames.row_mut(env))?;
        }
        Ok(())
    }

    fn expect_rows(&self, rows: usize) -> Result<()> {
        match self.starting.len() {
            n_envs if n_envs == rows => Ok(()),
            n_envs => {
                Err(Error::Setting(format!("{rows} observations given for {n_envs} environments")))
            }
        }
    }

    fn stage_frames(&mut self) {
        let preparer = self.policy.preparer();
        if preparer.frame_stack() > 1 {
            self.staged.copy_rows(0, &self.prepared, 0..self.starting.len());
        }
        for (env, &first) in self.starting.iter().enumerate() {
            preparer.push(self.frames.row_mut(env), first, self.staged.row_mut(env));
        }
    }

    fn keep_frames(&mut self) {
        std::mem::swap(&mut self.prepared, &mut self.staged);
        self.starting.fill(false);
    }

    fn act(&mut self) -> Result<&Batch> {
        self.stage_frames();
        self.actor.act(&self.staged, self.deterministic, &mut self.actions)?;
        if !self.critic_memories.is_empty() {
            self.assessment().judge(&self.actions, &mut self.critic_memories)?;
        }
        self.actor.remember();
        self.keep_frames();
        Ok(&self.actions)
    }
}

fn critic_memory_width(policy: &Policy) -> usize {
    policy.critic().map_or(0, |critic| critic.graph().memory_width())
}
