use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use tolman_spaces::{Ending, EnvResult, Goal, Rng, Space, Value, ValueMut};

use crate::{Info, Picture};

pub(crate) const DEFAULT_FRAMES_PER_SECOND: f64 = 30.0;

/// A task for an agent to learn.
///
/// Draw all randomness from the `rng` that is passed in, and write every element of `obs` each
/// time: runs then repeat exactly. [`check_env`](crate::check_env) tests both.
pub trait Env: Send {
    /// What the agent sees.
    fn observation_space(&self) -> Space;

    /// What the agent can do.
    fn action_space(&self) -> Space;

    /// Starts an episode and writes its first observation.
    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult;

    /// Takes an action and writes the observation that follows, even if the episode ends.
    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step>;

    /// Reports named numbers for the log, such as `is_success`. Called when an episode ends.
    fn info(&self, _info: &mut Info) {}

    /// The rules of a goal-conditioned task, which hindsight replay needs.
    fn goal(&self) -> Option<Arc<dyn Goal>> {
        None
    }

    /// A picture of the present state, of the same size each time. The default is `None`.
    fn render(&self) -> EnvResult<Option<Picture>> {
        Ok(None)
    }

    /// Whether every episode is sure to end. If not, an evaluation cuts very long ones.
    fn has_time_limit(&self) -> bool {
        false
    }

    /// How many steps a recording shows each second. The default is 30.
    fn frames_per_second(&self) -> f64 {
        DEFAULT_FRAMES_PER_SECOND
    }

    /// The state for a checkpoint, as from [`encode_state`]. With `None`, the default, a resumed
    /// run restarts this environment's episodes.
    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Returns to a state from [`save_state`](Self::save_state).
    fn load_state(&mut self, _state: &[u8]) -> EnvResult {
        Err("this environment does not implement `load_state`".into())
    }
}

impl<E: Env + ?Sized> Env for Box<E> {
    fn observation_space(&self) -> Space {
        (**self).observation_space()
    }

    fn action_space(&self) -> Space {
        (**self).action_space()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        (**self).reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        (**self).step(action, rng, obs)
    }

    fn info(&self, info: &mut Info) {
        (**self).info(info);
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        (**self).goal()
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        (**self).render()
    }

    fn has_time_limit(&self) -> bool {
        (**self).has_time_limit()
    }

    fn frames_per_second(&self) -> f64 {
        (**self).frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        (**self).save_state()
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (**self).load_state(state)
    }
}

/// Encodes any serde value for [`Env::save_state`].
pub fn encode_state<T: Serialize>(state: &T) -> EnvResult<Option<Vec<u8>>> {
    Ok(Some(tolman_store::encode_value(state)?))
}

/// Decodes what [`encode_state`] made, for [`Env::load_state`].
pub fn decode_state<T: DeserializeOwned>(state: &[u8]) -> EnvResult<T> {
    Ok(tolman_store::decode_value(state)?)
}

/// The outcome of one action.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The reward for the action.
    pub reward: f64,
    /// How the episode ended, if it did.
    pub ending: Option<Ending>,
}

impl Step {
    /// A step after which the episode goes on.
    pub fn new(reward: f64) -> Self {
        Self { reward, ending: None }
    }

    /// Ends the episode because the task is over, if `over` holds.
    #[must_use]
    pub fn terminated_if(self, over: bool) -> Self {
        Self { ending: if over { Some(Ending::Terminated) } else { self.ending }, ..self }
    }

    /// Cuts the episode off, if `cut` holds and it has not terminated.
    #[must_use]
    pub fn truncated_if(self, cut: bool) -> Self {
        Self { ending: self.ending.or(cut.then_some(Ending::Truncated)), ..self }
    }
}
