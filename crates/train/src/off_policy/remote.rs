//! What the off-policy loop does differently when workers act for it.

use tolman_env::Pipeline;
use tolman_spaces::Batch;

use super::{Exploration, OffPolicy, OffPolicyUpdate};
use crate::remote::{Acted, Pace, Plan, RemoteLearner};
use crate::{Clock, Model, Result};

impl<M: Model, U: OffPolicyUpdate<M>> RemoteLearner for OffPolicy<M, U> {
    fn pace(&self) -> Pace {
        Pace::Free
    }

    fn plan(&mut self, clock: &Clock) -> Result<Plan> {
        let is_warming_up = self.ready_actor(clock)?;
        let noise = self.settings.action_noise.clone();
        let exploration =
            Exploration { is_warming_up, noise, reports_probabilities: self.behaviour.is_some() };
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
        self.behaviour.iter_mut().try_for_each(|own| own.adopt(&acted.samples))?;
        self.is_remote = true;
        Ok(())
    }
}
