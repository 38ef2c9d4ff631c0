//! An agent's side of playing with others.

use tolman_log::Metrics;
use tolman_policy::{Origin, Policy};

use super::Agent;
use crate::{Clock, Error, Result};

impl Agent {
    /// Refuses a learner that needs every environment to finish episodes at its own pace.
    pub(crate) fn expect_to_play_games(&mut self) -> Result<()> {
        match self.learner.remote() {
            Some(_) => Ok(()),
            None => Err(Error::Setting(format!(
                "{} cannot learn in games of several agents; ppo, dqn, sac and their kin can",
                self.algo
            ))),
        }
    }

    /// The policy without its origin, which is cheaper to take at every step.
    pub(crate) fn bare_policy(&self) -> Policy {
        Policy::new(Origin::default(), self.pipeline.preparer().clone(), self.learner.network())
            .expect("`new` made one")
    }

    /// Makes its schedules keep pace with another agent, whose steps may come at another rate.
    pub(crate) fn keep_pace_with(&mut self, leader: Clock) {
        let clock = &mut self.history.clock;
        let ratio = clock.steps.max(1) as f64 / leader.steps.max(1) as f64;
        clock.total_steps = (leader.total_steps as f64 * ratio).ceil() as u64;
    }

    pub(crate) fn is_row_due(&self) -> bool {
        self.logs.row_due
    }

    /// Any row of the log that is due, for another agent's log.
    pub(crate) fn take_due_row(&mut self) -> Option<Metrics> {
        std::mem::take(&mut self.logs.row_due).then(|| {
            self.history.report(&mut self.logs.row);
            self.logs.row.record("time/total_timesteps", self.steps());
            std::mem::take(&mut self.logs.row)
        })
    }

    /// Adds metrics to the open row, with their keys under `prefix`.
    pub(crate) fn record_under(&mut self, prefix: &str, metrics: &Metrics) {
        for (key, value) in metrics.iter() {
            self.logs.row.record(format!("{prefix}/{key}"), value.clone());
        }
    }
}
