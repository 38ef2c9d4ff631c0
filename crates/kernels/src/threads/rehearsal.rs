//! Timing work as if on more cores than the machine has.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::time::{Duration, Instant};

use super::Team;

thread_local! {
    /// The time that other threads would have taken off this one's so far.
    static SAVED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Calls `work` on this thread, cut up as it would be for `threads` of them, and returns how long
/// the longest chain of its parts took. That leaves out what it costs to move data between cores.
pub fn rehearse(threads: usize, work: impl FnOnce()) -> Duration {
    let team = Team::Rehearsing(threads.saturating_sub(1));
    longest_chain(|| team.attempt(work).unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Calls both in turn, and counts only the longer.
pub(super) fn overlap(first: &mut dyn FnMut(), second: &mut dyn FnMut()) {
    let shorter = longest_chain(first).min(longest_chain(second));
    SAVED.set(SAVED.get() + shorter);
}

fn longest_chain(work: impl FnOnce()) -> Duration {
    let saved = SAVED.get();
    let started = Instant::now();
    work();
    started.elapsed().saturating_sub(SAVED.get() - saved)
}
