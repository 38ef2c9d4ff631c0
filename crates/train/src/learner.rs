//! What the loop drives: a family's learner, around an algorithm's model.

use crate::Clock;
use crate::remote::RemoteLearner;
use crate::{Adapter, DeviceKind, Error, Interrupt, Result};
use std::sync::Arc;
use tolman_buffers::{Dataset, ReplayBuffer, Rollout};
use tolman_env::{Pipeline, VecStep};
use tolman_log::Metrics;
use tolman_policy::{
    Accelerator, Actor, Critic, MomentVisitor, Network, NetworkSpec, Stateful, Visitor,
};
use tolman_spaces::{Batch, Goal};
use tolman_store::{Reader, Writer};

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
/// algorithms has one implementation, such as [`OnPolicy`](crate::OnPolicy). A new algorithm
/// seldom needs its own: it is a [`Model`] and an update, or a [`Search`](crate::Search).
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

    /// Whether an update was paused, so that [`catch_up`](Self::catch_up) must come next.
    fn owes_update(&self) -> bool {
        false
    }

    /// Makes that update, unless it is paused again.
    fn catch_up(
        &mut self,
        _pipeline: &Pipeline,
        _clock: &Clock,
        _metrics: &mut Metrics,
        _interrupt: &Interrupt,
    ) -> Result<Learned> {
        Ok(Learned::default())
    }

    /// Takes recorded episodes, whose spaces have been checked.
    fn set_data(&mut self, _data: &Dataset) -> Result<()> {
        Err(Error::Setting(
            "this algorithm cannot learn from data: clone them with bc, and start from the clone"
                .into(),
        ))
    }

    /// Whether the run should end before it reaches its length.
    fn has_converged(&self) -> bool {
        false
    }

    /// Learns from one minibatch of its replay buffer or its data, with no step of any environment.
    fn replay(
        &mut self,
        _pipeline: &Pipeline,
        _clock: &Clock,
        _metrics: &mut Metrics,
    ) -> Result<Learned> {
        Err(Error::Setting("this algorithm has no replay buffer".into()))
    }

    /// The rollout that the latest step completed, if it did and that has been learned from.
    fn finished_rollout(&self) -> Option<&Rollout> {
        None
    }

    /// Says whether the update of a full rollout waits for [`catch_up`](Self::catch_up).
    fn hold_updates(&mut self, _holds: bool) {}

    /// The latest rollout, if it has any. If it `evaluates`, the steps so far have their values
    /// first, and a full rollout that awaits its update has its estimates.
    fn rollout_mut(
        &mut self,
        _pipeline: &Pipeline,
        _evaluates: bool,
    ) -> Result<Option<&mut Rollout>> {
        Ok(None)
    }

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

    /// Its critic as it is now, if it has one that a policy can carry.
    fn critic(&self) -> Result<Option<Critic>> {
        Ok(None)
    }

    /// Where it learns.
    fn device(&self) -> DeviceKind {
        DeviceKind::Cpu
    }

    /// Itself, if it can learn from steps that [workers](crate::remote) took.
    fn remote(&mut self) -> Option<&mut dyn RemoteLearner> {
        None
    }

    /// What fits its policy to a task, if it has learned to adapt.
    fn adapter(&self) -> Option<Adapter<'_>> {
        None
    }

    /// Shows every array of weights to a visitor, and acts with what it makes of them.
    fn visit_weights(&mut self, visit: &mut Visitor<'_>) -> Result<()>;

    /// Shows the state of its optimizers to a visitor.
    fn visit_moments(&mut self, _visit: &mut MomentVisitor<'_>) {}

    /// For a policy of action values, sets how often it explores until its next step.
    fn set_epsilon(&mut self, _epsilon: f32) {}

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
    fn write(&mut self, file: &mut Writer<'_>) -> Result<()>;

    /// Takes the state that a learner of the same networks wrote, with any number of environments.
    fn read(&mut self, file: &mut Reader<'_>) -> Result<()>;
}

/// An algorithm's networks and optimizers.
pub trait Model: Stateful + Send {
    /// The description of the acting network.
    fn network_spec(&self) -> NetworkSpec;

    /// Appends the acting network's weights.
    fn actor_weights(&self, weights: &mut Vec<f32>);

    /// Appends what the critic makes of each prepared observation, as the first of an episode.
    /// An on-policy model must.
    fn values(&self, _prepared: &Batch, _values: &mut Vec<f32>) {}

    /// Its critic as it is now, if it has one that a policy can carry.
    fn critic(&self) -> Result<Option<Critic>> {
        Ok(None)
    }

    /// How many numbers an on-policy model's recurrent layers carry from step to step.
    fn memory_width(&self) -> usize {
        0
    }

    /// Like [`values`](Self::values), from each row's `memory`, which it moves one step on.
    fn values_with_memory(&self, prepared: &Batch, _memory: &mut [f32], values: &mut Vec<f32>) {
        self.values(prepared, values);
    }

    /// The [`values`](Self::values) of several batches, for which a GPU need be waited on only once.
    fn values_of_all(&self, batches: &[&Batch], values: &mut Vec<f32>) {
        batches.iter().for_each(|prepared| self.values(prepared, values));
    }

    /// The acting network on its GPU, if that may be faster than the CPU for this many rows.
    fn accelerator(&self, _rows: usize) -> Option<Arc<dyn Accelerator>> {
        None
    }

    /// Where it learns.
    fn device(&self) -> DeviceKind {
        DeviceKind::Cpu
    }
}

/// Lets an actor keep what it last saw, in the episodes that go on after `step`.
pub(crate) fn remember(actor: &mut Actor, step: &VecStep) {
    if actor.network().spec().memory_width() > 0 {
        actor.remember_where(|env| !step.paused[env]);
        let ended = step.moved().filter(|&env| step.restarts(env));
        ended.for_each(|env| actor.forget(env));
    }
}
