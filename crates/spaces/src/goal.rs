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
}

/// The key of the field that says where the agent is.
pub const ACHIEVED_GOAL: &str = "achieved_goal";

/// The key of the field that says where the agent should be.
pub const DESIRED_GOAL: &str = "desired_goal";
