//! When and where tables are printed.

use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::writer::STEP_KEY;
use crate::{Error, Metrics, ProgressBar, Result, Writer, render_table};

const LONGEST_TEXT: usize = 60;

/// Prints metrics as a table, grouped by the part of each key before `/`.
///
/// The step is shown as `time/total_timesteps`. Dropping the writer prints what is pending.
pub struct ConsoleWriter {
    out: Box<dyn io::Write + Send>,
    bar: Option<ProgressBar>,
    interval: Duration,
    printed_at: Instant,
    pending: Metrics,
}

impl ConsoleWriter {
    /// Prints to standard error.
    pub fn new() -> Self {
        Self::to(io::stderr())
    }

    /// Prints to `out`.
    pub fn to(out: impl io::Write + Send + 'static) -> Self {
        Self {
            out: Box::new(out),
            bar: None,
            interval: Duration::ZERO,
            printed_at: Instant::now(),
            pending: Metrics::default(),
        }
    }

    /// Waits `interval` before the first table and between tables.
    ///
    /// A table then holds the latest value of every key written since the one before, so a rare
    /// row is not lost among frequent ones. [`flush`](Writer::flush) prints without waiting.
    #[must_use]
    pub fn at_most_every(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// Prints above `bar` instead of through it.
    #[must_use]
    pub fn above(mut self, bar: &ProgressBar) -> Self {
        self.bar = Some(bar.clone());
        self
    }
}

impl Writer for ConsoleWriter {
    fn write(&mut self, step: u64, metrics: &Metrics) -> Result<()> {
        if metrics.is_empty() {
            return Ok(());
        }
        self.pending.merge(metrics);
        self.pending.record(STEP_KEY, step);
        if self.printed_at.elapsed() >= self.interval {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let table = render_table(&self.pending, LONGEST_TEXT);
        self.pending.clear();
        self.printed_at = Instant::now();
        let mut print = || {
            self.out.write_all(table.as_bytes())?;
            self.out.flush()
        };
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
        .map_err(Error::Console)
    }
}

impl Default for ConsoleWriter {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for ConsoleWriter {
    fn drop(&mut self) {
        // There is nobody left to tell about a failure.
        let _ = self.flush();
    }
}

impl fmt::Debug for ConsoleWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsoleWriter")
            .field("interval", &self.interval)
            .field("pending", &self.pending)
            .finish_non_exhaustive()
    }
}
