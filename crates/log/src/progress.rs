//! The progress bar.

use std::fmt;
use std::time::Duration;

use indicatif::{FormattedDuration, HumanCount, ProgressState, ProgressStyle};

use crate::rate;
use crate::table::escape;

const TEMPLATE: &str = "{wide_bar} {human_pos}/{human_len} steps, {pace} {msg}";

/// Shows steps done, steps per second and time left on standard error, if that is a terminal.
///
/// Clones share one bar.
#[derive(Clone, Debug)]
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    /// A bar that starts at `done` of `total` steps. Only later steps count towards the rate.
    pub fn new(done: u64, total: u64) -> Self {
        // indicatif's own estimate would take the first `done` steps to have been instant.
        let pace = move |state: &ProgressState, out: &mut dyn fmt::Write| {
            let speed = rate(state.pos().saturating_sub(done), state.elapsed());
            let steps_left = total.saturating_sub(state.pos());
            let _ = write!(out, "{}/s", HumanCount(speed.round() as u64));
            if let Ok(left) = Duration::try_from_secs_f64(steps_left as f64 / speed) {
                let _ = write!(out, ", {} left", FormattedDuration(left));
            }
        };
        let style = ProgressStyle::with_template(TEMPLATE)
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .with_key("pace", pace);
        let bar = indicatif::ProgressBar::new(total);
        Self(bar.with_style(style).with_position(done))
    }

    /// Sets the steps done. It is cheap enough for every step, as the bar is redrawn only so often.
    pub fn set_position(&self, done: u64) {
        self.0.set_position(done);
    }

    /// Sets the text at the end of the line.
    pub fn set_message(&self, message: String) {
        self.0.set_message(escape(&message));
    }

    /// Stops the bar and leaves it on the screen where it is, which may be short of the total.
    pub fn finish(&self) {
        self.0.abandon();
    }

    /// Takes the bar off the screen while `print` runs. `print` must not use the bar.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}
