use std::sync::Arc;

use crate::{Batch, EnvResult, Value};

/// The rules of a goal-conditioned task, which let hindsight replay judge a step against a goal
/// other than the one that was pursued.
///
/// Such a task's observation is a Dict with the fields [`ACHIEVED_GOAL`] and [`DESIRED_GOAL`], of
/// one space. `achieved` is the first of those in the observation after a step.
pub trait Goal: Send + Sync {
    /// The reward that the environment gives for the step.
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64>;

    /// The rewards of the steps that led to each of these observations. Replace it where one call
    /// for all is cheaper than a call for each.
    fn rewards(&self, next_obs: &Batch, rewards: &mut [f64]) -> EnvResult<()> {
        for (row, reward) in rewards.iter_mut().enumerate() {
            let obs = next_obs.row(row);
            *reward = self.reward(obs.field(ACHIEVED_GOAL)?, obs.field(DESIRED_GOAL)?)?;
        }
        Ok(())
    }

    /// Whether the step terminates the episode. `terminated` says whether it did for the real
    /// goal, and is the right answer unless reaching a goal ends an episode.
    fn terminates(
        &self,
        _achieved: Value<'_>,
        _desired: Value<'_>,
        terminated: bool,
    ) -> EnvResult<bool> {
        Ok(terminated)
    }

    /// Replaces the reward and the termination of each step by those for its new goal.
    ///
    /// Hindsight replay calls only this method, which by default asks [`rewards`](Self::rewards)
    /// and [`terminates`](Self::terminates). Replace it if the rules need a step's [`GoalInfo`].
    fn judge(&self, steps: &mut Relabelled) -> EnvResult<()> {
        self.rewards(&steps.next_obs, &mut steps.rewards)?;
        for (row, terminated) in steps.terminated.iter_mut().enumerate() {
            let obs = steps.next_obs.row(row);
            let achieved = obs.field(ACHIEVED_GOAL)?;
            let desired = obs.field(DESIRED_GOAL)?;
            *terminated = self.terminates(achieved, desired, *terminated)?;
        }
        Ok(())
    }
}

/// What a task's rules need to know of a step besides its goals, in an encoding of the task's own.
/// A `VecEnv` reports it with each step, and [`Goal::judge`] gets it back.
pub type GoalInfo = Option<Arc<[u8]>>;

/// Steps that were given new goals, a row each, for [`Goal::judge`].
#[derive(Clone, Debug)]
pub struct Relabelled {
    /// What was seen after each, with the new goal in place of the real one.
    pub next_obs: Batch,
    /// What the environment told of each.
    pub infos: Vec<GoalInfo>,
    /// The rewards for the new goals, which are to be filled in.
    pub rewards: Vec<f64>,
    /// Whether each terminates its episode: at first for the real goal, and afterwards for the new one.
    pub terminated: Vec<bool>,
}

/// The key of the field that says where the agent is.
pub const ACHIEVED_GOAL: &str = "achieved_goal";

/// The key of the field that says where the agent should be.
pub const DESIRED_GOAL: &str = "desired_goal";
