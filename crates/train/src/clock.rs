use serde::Serialize;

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
