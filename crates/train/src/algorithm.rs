//! What an algorithm gives to the loop, and what the loop gives to it.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use tolman_buffers::ReplayBuffer;
use tolman_env::{Pipeline, VecStep};
use tolman_log::Metrics;
use tolman_policy::{Actor, MlpSpec, Network, NetworkSpec, Visitor};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Batch, Goal, Layout};
use tolman_store::{Reader, Writer};

use crate::remote::RemoteLearner;
use crate::{DeviceKind, Error, Interrupt, Result};

/// The settings of a learning algorithm. They are plain data, and saved in each checkpoint.
pub trait Algorithm: Serialize + DeserializeOwned {
    /// The names that files of this type can record, such as `sac` and `tqc`.
    const NAMES: &'static [&'static str];

    /// The one of them that describes these settings.
    fn name(&self) -> &'static str {
        Self::NAMES[0]
    }

    /// The discount, which the normalisation of rewards shares.
    fn gamma(&self) -> f64;

    /// How many of the latest episodes the logged means cover.
    fn stats_window_size(&self) -> usize {
        100
    }

    /// Checks the settings and builds a learner with fresh weights.
    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>>;
}

/// The task that a learner is built for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setup<'a> {
    /// The raw and prepared forms of observations.
    pub observations: &'a Preparer,
    /// The layout of actions.
    pub actions: &'a Layout,
    /// How many environments step together.
    pub n_envs: usize,
    /// The run's seed.
    pub seed: u64,
    /// Where the networks are asked to learn.
    pub device: DeviceKind,
    /// A program's own encoder, which `tolman-nn` both puts here and builds networks with.
    pub custom_encoder: Option<&'a dyn Any>,
    /// When loading, how many more weights the file can hold.
    pub(crate) weights_left: Option<&'a Cell<u64>>,
}

impl<'a> Setup<'a> {
    /// Puts a task together.
    pub fn new(observations: &'a Preparer, actions: &'a Layout, n_envs: usize, seed: u64) -> Self {
        Self {
            observations,
            actions,
            n_envs,
            seed,
            device: DeviceKind::Auto,
            custom_encoder: None,
            weights_left: None,
        }
    }

    /// To be called before building a network. It refuses one that the checkpoint which asks for it
    /// is too small to fill, so that a damaged file cannot take much time or memory.
    pub fn reserve(&self, network: &MlpSpec) -> Result<()> {
        network.check()?;
        self.reserve_weights(network.parameters())
    }

    /// The same for any other part of a network, with this many weights.
    pub fn reserve_weights(&self, count: usize) -> Result<()> {
        let Some(left) = self.weights_left else { return Ok(()) };
        let rest = left.get().checked_sub(count as u64);
        left.set(
            rest.ok_or_else(|| Error::Setting("its networks are larger than the file".into()))?,
        );
        Ok(())
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Clock {
    /// Steps taken, in all environments together.
    pub steps: u64,
    /// The run's length in steps.
    pub total_steps: u64,
    /// How many of them the latest step of the environments added.
    pub latest_steps: u64,
    /// Episodes finished.
    pub episodes: u64,
    /// Minibatches learned from.
    pub updates: u64,
}

impl Clock {
    /// Whether the latest step reached or passed a multiple of `period` steps.
    pub fn passed_multiple_of(&self, period: u64) -> bool {
        period > 0 && self.steps % period < self.latest_steps
    }

    pub(crate) fn has_reached_total(&self) -> bool {
        self.steps >= self.total_steps
    }

    /// The share of the run that is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        (self.steps as f64 / self.total_steps.max(1) as f64).min(1.0)
    }
}

/// What a learner did after a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Learned {
    /// How many minibatches it learned from.
    pub updates: u64,
    /// Whether a row of the log is due.
    pub log: bool,
}

/// An algorithm at work: it chooses actions and learns from what follows. Each family of
/// algorithms has one implementation, such as [`OnPolicy`](crate::OnPolicy).
pub trait Learner: Send {
    /// Hears that every environment starts anew from `raw_obs`. Any open episode was cut off at
    /// the observations that `pipeline` still holds.
    fn start(&mut self, raw_obs: &Batch, pipeline: &Pipeline) -> Result<()>;

    /// Chooses an action for each of the pipeline's observations.
    fn act(&mut self, pipeline: &Pipeline, clock: &Clock, actions: &mut Batch) -> Result<()>;

    /// Takes the outcome of those actions, which `pipeline` and `clock` already include.
    fn observe(
        &mut self,
        step: &VecStep,
        pipeline: &Pipeline,
        clock: &Clock,
        metrics: &mut Metrics,
        interrupt: &Interrupt,
    ) -> Result<Learned>;

    /// Whether it has learned from all that it collected, so that a run may end here.
    fn is_between_rounds(&self) -> bool;

    /// Why it has not begun to learn although it should have, if that is so.
    fn stall(&self, _clock: &Clock) -> Option<String> {
        None
    }

    /// The network that acts, as it is now.
    fn network(&self) -> Arc<Network>;

    /// Appends what its critic, if it has one, makes of each prepared observation.
    fn values(&self, _prepared: &Batch, _values: &mut Vec<f32>) {}

    /// Where it learns.
    fn device(&self) -> DeviceKind {
        DeviceKind::Cpu
    }

    /// Hears how many threads it may keep busy. Its results must not depend on that.
    fn set_threads(&mut self, _threads: usize) -> Result<()> {
        Ok(())
    }

    /// Itself, if it can learn from steps that [workers](crate::remote) took.
    #[doc(hidden)]
    fn remote(&mut self) -> Option<&mut dyn RemoteLearner> {
        None
    }

    /// Shows every array of weights to a visitor, and acts with what it makes of them.
    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()>;

    /// Starts its random streams anew.
    fn reseed(&mut self, seed: u64);

    /// Takes the rules of a goal-conditioned task, or hears that there are none.
    fn set_goal(&mut self, _goal: Option<Arc<dyn Goal>>) -> Result<()> {
        Ok(())
    }

    /// Its replay buffer, if it has one.
    fn replay_buffer(&self) -> Option<&ReplayBuffer> {
        None
    }

    /// The same, to change it.
    fn replay_buffer_mut(&mut self) -> Option<&mut ReplayBuffer> {
        None
    }

    /// Takes the transitions of another buffer in place of its own. `other` is left with those.
    fn swap_replay_buffer(&mut self, _other: &mut ReplayBuffer) -> Result<()> {
        Err(Error::Setting("this algorithm has no replay buffer".into()))
    }

    /// Adds all of its state but the replay buffer to a checkpoint.
    fn write(&self, file: &mut Writer<'_>) -> Result<()>;

    /// Takes the state that a learner of the same networks wrote, with any number of environments.
    fn read(&mut self, file: &mut Reader<'_>) -> Result<()>;
}

/// An algorithm's networks and optimizers.
pub trait Model: Send {
    /// The description of the acting network.
    fn network_spec(&self) -> NetworkSpec;

    /// Appends the acting network's weights.
    fn actor_weights(&self, weights: &mut Vec<f32>);

    /// Appends what the critic makes of each prepared observation, as the first of an episode.
    fn values(&self, prepared: &Batch, values: &mut Vec<f32>);

    /// How many numbers an on-policy model's recurrent layers carry from step to step.
    fn memory_width(&self) -> usize {
        0
    }

    /// Like [`values`](Self::values), from each row's `memory`, which it moves one step on.
    fn values_with_memory(&self, prepared: &Batch, _memory: &mut [f32], values: &mut Vec<f32>) {
        self.values(prepared, values);
    }

    /// Where it learns.
    fn device(&self) -> DeviceKind {
        DeviceKind::Cpu
    }

    /// Shows every array of weights to a visitor, target networks included.
    fn visit_weights(&mut self, visit: &mut Visitor<'_>);

    /// Adds all of its state to a checkpoint.
    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()>;

    /// Takes the state that a model of the same settings wrote.
    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()>;
}

/// Lets an actor keep what it last saw, in the episodes that go on after `step`.
pub(crate) fn remember(actor: &mut Actor, step: &VecStep) {
    if actor.network().spec().memory.is_some() {
        actor.remember();
        let ended =
            (0..step.void.len()).filter(|&env| step.endings[env].is_some() || step.void[env]);
        ended.for_each(|env| actor.forget(env));
    }
}
