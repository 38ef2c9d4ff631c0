//! Whether sharing work with other threads pays at present. It does not if other programs need
//! the cores, or if those have no cache in common and the work is small.

use std::time::{Duration, Instant};

/// This many jobs are timed together, with whatever comes between them.
const WINDOW: u32 = 128;
/// Jobs of which a window takes this long are always shared. Handing them over costs nothing that
/// could be measured, and a trial would cost much.
const LONG: Duration = Duration::from_millis(250);
/// The fewest and the most windows between trials of the other way.
const PATIENCE: (u32, u32) = (4, 128);

#[derive(Debug)]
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
    pub const NEW: Self = Self {
        is_alone: false,
        latest_job: None,
        jobs: 0,
        spent: Duration::ZERO,
        to_beat: None,
        windows: 0,
        patience: 0,
    };

    /// Notes that a job begins.
    pub fn should_share(&mut self) -> bool {
        self.begin(Some(Instant::now()));
        !self.is_alone
    }

    /// The time until the next job is not the work's.
    #[inline]
    pub fn end_job(&mut self) {
        if self.latest_job.is_some() {
            self.begin(None);
        }
    }

    fn begin(&mut self, next: Option<Instant>) {
        if let Some(latest) = std::mem::replace(&mut self.latest_job, next) {
            self.jobs += 1;
            self.spent += next.unwrap_or_else(Instant::now) - latest;
        }
        if self.jobs == WINDOW {
            self.end_window();
        }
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
            None if spent > LONG => self.is_alone = false,
            None if self.windows > self.patience.max(PATIENCE.0) => {
                (self.is_alone, self.to_beat, self.windows) = (!self.is_alone, Some(spent), 0);
            }
            None => {}
        }
    }
}
