//! Arithmetic on time that survives a frozen or wrongly set clock.

use std::time::{Duration, SystemTime};

/// The events per second, as the log's `time/fps` has them. The result is always finite: it is 0
/// when no time has passed.
pub fn rate(count: u64, elapsed: Duration) -> f64 {
    if elapsed.is_zero() { 0.0 } else { count as f64 / elapsed.as_secs_f64() }
}

/// The time since 1970, or zero on a clock set before that.
pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
