//! An agent's side of collecting on workers.

use tolman_policy::{Origin, Policy};
use tolman_spaces::Batch;

use super::{Agent, Phase};
use crate::off_policy::Exploration;
use crate::remote::{Acted, Pace, RemoteLearner};
use crate::{Error, Learner, Result};

fn remote<'a>(learner: &'a mut dyn Learner, algo: &str) -> Result<&'a mut dyn RemoteLearner> {
    learner.remote().ok_or_else(|| {
        Error::Setting(format!(
            "{algo} cannot collect on workers, as its learner changes the policy from one episode to the next"
        ))
    })
}

impl Agent {
    /// How workers keep in step with it.
    pub(crate) fn pace(&mut self) -> Result<Pace> {
        Ok(remote(&mut *self.learner, self.algo)?.pace())
    }

    /// What workers should act with from now on.
    pub(crate) fn plan(&mut self) -> Result<(Policy, Exploration)> {
        self.expect_whole()?;
        self.logs.start_clock(self.steps());
        let learner = remote(&mut *self.learner, self.algo)?;
        if let Pace::Lockstep { .. } = learner.pace() {
            // The rollout must hold the very observations that its actions were drawn for.
            self.pipeline.hold_statistics();
        }
        let plan = learner.plan(&self.history.clock)?;
        let policy =
            Policy::new(Origin::default(), self.pipeline.preparer().clone(), plan.network)?;
        Ok((policy, plan.exploration))
    }

    /// Like [`start`](Self::start), for the environments of some workers.
    pub(crate) fn start_some(&mut self, obs: &Batch, envs: &[usize]) -> Result<()> {
        self.expect_whole()?;
        self.pipeline.check_start(obs, envs).map_err(|cause| Error::during(self.steps(), cause))?;
        remote(&mut *self.learner, self.algo)?.start_some(obs, &self.pipeline, envs)?;
        self.pipeline.start_some(obs, envs)?;
        envs.iter().try_for_each(|&env| self.episodes.start_one(env, obs))
    }

    /// In place of [`act`](Self::act), takes what workers did.
    pub(crate) fn adopt(&mut self, acted: &Acted) -> Result<()> {
        self.expect_whole()?;
        self.logs.start_clock(self.steps());
        remote(&mut *self.learner, self.algo)?.adopt(&self.pipeline, acted)?;
        self.actions.copy_rows(0, &acted.actions, 0..acted.actions.rows());
        self.phase = Phase::Acted;
        Ok(())
    }
}
