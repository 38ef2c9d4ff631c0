//! What all writers have in common.

use crate::{Metrics, Result};

/// The key under which a writer adds the step to a row, in place of any value recorded there.
pub const STEP_KEY: &str = "time/total_timesteps";
/// The key of the seconds for which a run has trained.
pub const TIME_KEY: &str = "time/time_elapsed";

/// A destination for rows of metrics.
///
/// The file writers buffer. They flush on a write that comes a second or more after the last
/// flush, and when they are dropped; call [`flush`](Self::flush) to see an error.
pub trait Writer: Send {
    /// Logs `metrics` as of `step`. Empty metrics log nothing.
    fn write(&mut self, step: u64, metrics: &Metrics) -> Result<()>;

    /// Logs the settings of the run, and the keys of the metrics by which to compare runs.
    /// A format with no place for them ignores them.
    fn write_hparams(&mut self, hparams: &Metrics, metric_keys: &[&str]) -> Result<()> {
        let _ = (hparams, metric_keys);
        Ok(())
    }

    /// Hands everything written so far to the operating system.
    fn flush(&mut self) -> Result<()>;
}

/// What opening a log does with the rows that are already in it.
///
/// A missing or empty log starts afresh, and a last record torn by a kill does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// Discards them.
    Overwrite,
    /// Keeps them all.
    Append,
    /// Keeps the rows whose step is at most this; in a monitor file, this many episodes.
    ///
    /// The cut is atomic, so a kill in the middle of it loses nothing.
    KeepUpTo(u64),
}

impl Start {
    /// Whether the existing row with this step, or the episode with this number, stays.
    pub(crate) fn keeps(self, step: u64) -> bool {
        match self {
            Self::Overwrite => false,
            Self::Append => true,
            Self::KeepUpTo(last) => step <= last,
        }
    }
}
