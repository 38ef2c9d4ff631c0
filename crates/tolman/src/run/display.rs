use std::io::{self, Write};
use std::time::Duration;
use tolman_log::{ConsoleWriter, ProgressBar};
use tolman_train::Agent;

/// A progress bar on standard error, with a table of metrics above it now and then.
pub(super) struct Display {
    bar: ProgressBar,
    total: u64,
}

impl Display {
    /// Moving the bar takes a lock and reads the clock, which would show in a fast run.
    const STEPS_PER_MOVE: u64 = 64;

    pub fn attach(agent: &mut Agent) -> Self {
        let total = agent.settings().steps;
        let bar = ProgressBar::new(agent.steps().min(total), total);
        agent.log_to(
            ConsoleWriter::to(BestEffortStderr).at_most_every(Duration::from_secs(5)).above(&bar),
        );
        Self { bar, total }
    }

    pub fn update(&self, agent: &Agent) {
        if agent.passed_multiple_of(Self::STEPS_PER_MOVE) {
            self.bar.set_position(agent.steps().min(self.total));
        }
        if agent.passed_multiple_of((self.total / 200).max(1)) {
            self.show_return(agent);
        }
    }

    pub fn finish(&self, agent: &Agent) {
        self.bar.set_position(agent.steps().min(self.total));
        self.show_return(agent);
        self.bar.finish();
    }

    fn show_return(&self, agent: &Agent) {
        if let Some(mean) = agent.recent_return() {
            self.bar.set_message(format!("return {mean:.1}"));
        }
    }
}

/// A terminal or pipe that has gone away is no reason to lose a run.
struct BestEffortStderr;

impl Write for BestEffortStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = io::stderr().write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
