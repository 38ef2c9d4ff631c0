use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Result, check};

const MAX_QUEUE: usize = 1_000;

/// How workers collect: a run file's `[workers]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WorkerSettings {
    /// How many there are. They share the environments evenly.
    pub count: usize,
    /// The processors that a cluster sets aside for each.
    pub cpus: f64,
    /// Off-policy, the steps of each environment in one report, after which a worker gets new weights.
    pub segment_steps: usize,
    /// Off-policy, the most reports that a worker may be ahead of the learner. With V-trace, those
    /// that may wait before the learner goes on without the other workers.
    pub queue: usize,
    /// With V-trace, the most rollouts by which a report's weights may be behind.
    pub max_lag: u64,
    /// Off-policy, how differently workers explore: Ape-X's α. With 0, all follow the schedule.
    pub exploration_spread: f64,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self::new(1)
    }
}

impl WorkerSettings {
    /// The usual settings for so many workers.
    pub fn new(count: usize) -> Self {
        Self { count, cpus: 1.0, segment_steps: 64, queue: 2, max_lag: 32, exploration_spread: 7.0 }
    }

    /// Refuses settings that cannot work with `n_envs` environments.
    pub fn check(&self, n_envs: usize) -> Result<()> {
        check::count("workers.count", self.count as u64)?;
        let enough = format!("at least {}, one for each worker", self.count);
        check::that(n_envs >= self.count, "n_envs", n_envs, &enough)?;
        check::non_negative("workers.cpus", self.cpus)?;
        check::count("workers.segment_steps", self.segment_steps as u64)?;
        let allowed = format!("from 1 to {MAX_QUEUE}");
        check::that((1..=MAX_QUEUE).contains(&self.queue), "workers.queue", self.queue, &allowed)?;
        check::non_negative("workers.exploration_spread", self.exploration_spread)
    }

    /// A worker's share of the environments.
    pub(super) fn envs_of(&self, worker: usize, n_envs: usize) -> Range<usize> {
        n_envs * worker / self.count..n_envs * (worker + 1) / self.count
    }

    /// The power to which a worker raises ε, between 0 and 2. These are the exponents of Horgan
    /// and others (2018), scaled so that the middle worker's is 1.
    pub(super) fn greed_of(&self, worker: usize) -> f64 {
        let place = if self.count == 1 { 0.5 } else { worker as f64 / (self.count - 1) as f64 };
        (1.0 + self.exploration_spread * place) / (1.0 + self.exploration_spread / 2.0)
    }
}
