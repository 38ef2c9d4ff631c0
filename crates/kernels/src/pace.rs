//! Whether sharing work with a second thread pays at present. It does not if other programs need
//! the core, or if the two cores have no cache in common and the work is small.

use std::time::{Duration, Instant};

/// This many jobs are timed together, with whatever comes between them.
const WINDOW: u32 = 128;
/// The fewest and the most windows between trials of the other way.
const PATIENCE: (u32, u32) = (4, 128);

#[derive(Debug, Default)]
pub(crate) struct Pace {
    is_alone: bool,
    latest_job: Option<Instant>,
    jobs: u32,
    spent: Duration,
    /// During a trial, what the window before it took.
    to_beat: Option<Duration>,
    windows: u32,
    patience: u32,
}

impl Pace {
    /// Notes that a job begins.
    pub fn should_share(&mut self) -> bool {
        let now = Instant::now();
        if let Some(latest) = self.latest_job.replace(now) {
            (self.jobs, self.spent) = (self.jobs + 1, self.spent + (now - latest));
        }
        if self.jobs == WINDOW {
            self.end_window();
        }
        !self.is_alone
    }

    /// The time until the next job is not the work's.
    pub fn pause(&mut self) {
        self.latest_job = None;
    }

    fn end_window(&mut self) {
        let spent = std::mem::take(&mut self.spent);
        (self.jobs, self.windows) = (0, self.windows + 1);
        match self.to_beat.take() {
            Some(before) if spent < before => self.patience = PATIENCE.0,
            Some(_) => {
                self.is_alone ^= true;
                self.patience = (4 * self.patience).clamp(PATIENCE.0, PATIENCE.1);
            }
            None if self.windows > self.patience.max(PATIENCE.0) => {
                (self.is_alone, self.to_beat, self.windows) = (!self.is_alone, Some(spent), 0);
            }
            None => {}
        }
    }
}
