//! What the off-policy loop does differently when workers act for it.

use tolman_env::Pipeline;
use tolman_spaces::Batch;

use super::{Exploration, OffPolicy, OffPolicyUpdate};
use crate::remote::{Acted, Plan, RemoteLearner};
use crate::{Clock, Model, Result};

impl<M: Model, U: OffPolicyUpdate<M>> RemoteLearner for OffPolicy<M, U> {
    fn rollout_steps_left(&self) -> Option<usize> {
        None
    }

    fn plan(&mut self, clock: &Clock) -> Result<Plan> {
        let is_warming_up = self.ready_actor(clock)?;
        let exploration = Exploration { is_warming_up, noise: self.settings.action_noise.clone() };
        Ok(Plan { network: self.actor.network().clone(), exploration })
    }

    fn start_some(&mut self, raw_obs: &Batch, _: &Pipeline, envs: &[usize]) -> Result<()> {
        for &env in envs {
            self.replayer.buffer.end_episode(env)?;
            self.actor.forget(env);
            self.state.explorer.start_episode(env);
            self.state.obs.copy_row(env, raw_obs, env);
        }
        Ok(())
    }

    fn adopt(&mut self, _: &Pipeline, acted: &Acted) -> Result<()> {
        self.actions.copy_rows(0, &acted.actions, 0..acted.actions.rows());
        self.is_remote = true;
        Ok(())
    }
}
