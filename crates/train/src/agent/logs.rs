use std::time::{Duration, Instant};

use tolman_env::Episode;
use tolman_log::{Metrics, MonitorWriter, TIME_KEY, Writer, rate};

use super::Agent;
use crate::{Result, Scores};

/// Where an agent's log goes, and the row that is being put together.
#[derive(Default)]
pub(super) struct Logs {
    pub row: Metrics,
    pub row_due: bool,
    writers: Vec<Box<dyn Writer>>,
    monitor: Option<MonitorWriter>,
    /// How many episodes its monitor file held when it was saved, if it was loaded and had one.
    pub saved_episodes: Option<u64>,
    /// When this process began to train, and at which step.
    started: Option<(Instant, u64)>,
    /// How long earlier processes trained.
    earlier_seconds: f64,
}

impl Logs {
    pub fn start_clock(&mut self, steps: u64) {
        self.started.get_or_insert_with(|| (Instant::now(), steps));
    }

    pub fn stop_clock(&mut self) {
        (self.started, self.earlier_seconds) = (None, 0.0);
    }

    fn elapsed(&self) -> Duration {
        self.started.map_or(Duration::ZERO, |(time, _)| time.elapsed())
    }

    pub fn write_episodes(&mut self, episodes: &[Episode]) -> Result<()> {
        for episode in episodes.iter().filter(|episode| !episode.unscored) {
            let seconds = self.elapsed().as_secs_f64();
            if let Some(monitor) = &mut self.monitor {
                monitor.write(episode.total_reward, episode.length, seconds)?;
            }
        }
        Ok(())
    }
}

impl Agent {
    /// Sends each row of metrics to this writer too. An agent with no writer is silent.
    pub fn log_to(&mut self, writer: impl Writer + 'static) {
        self.logs.writers.push(Box::new(writer));
    }

    /// Makes the logged time count on from the seconds for which a resumed run has trained.
    /// Checkpoints do not keep them, so that equal runs save equal bytes.
    pub fn count_time_from(&mut self, seconds: f64) {
        self.logs.earlier_seconds = seconds;
    }

    /// Sends each finished episode to this file.
    pub fn log_episodes_to(&mut self, monitor: MonitorWriter) {
        self.logs.monitor = Some(monitor);
    }

    /// How many episodes that file holds, or else held when the agent was saved.
    pub fn logged_episodes(&self) -> Option<u64> {
        self.logs.monitor.as_ref().map(MonitorWriter::episodes).or(self.logs.saved_episodes)
    }

    /// Keeps the open row back, for an evaluation that was put off to complete.
    pub(crate) fn hold_row(&mut self) {
        self.logs.row_due = false;
    }

    /// The next row of the log, to add your own metrics to.
    pub fn metrics_mut(&mut self) -> &mut Metrics {
        &mut self.logs.row
    }

    /// Writes a row of the log now, whether or not one is due.
    pub fn write_row(&mut self) -> Result<()> {
        self.logs.row_due = true;
        self.write_due_row()
    }

    /// Logs an evaluation of the present policy, and returns whether it is the best so far.
    pub fn record_evaluation(&mut self, scores: &Scores) -> bool {
        self.record_judged_evaluation(scores, None)
    }

    /// The same where something other than its return may say whether it `is_best`.
    pub(crate) fn record_judged_evaluation(
        &mut self,
        scores: &Scores,
        is_best: Option<bool>,
    ) -> bool {
        self.logs.row.record("eval/mean_reward", scores.mean_return());
        self.logs.row.record("eval/mean_ep_length", scores.mean_length());
        if let Some(rate) = scores.success_rate() {
            self.logs.row.record("eval/success_rate", rate);
        }
        for (name, mean) in scores.adaptation() {
            self.logs.row.record(format!("eval/{name}"), mean);
        }
        if scores.cut_episodes() > 0 {
            self.logs.row.record("eval/cut_episodes", scores.cut_episodes() as u64);
        }
        self.logs.row_due = true;
        self.history.record_evaluation(scores.mean_return(), is_best)
    }

    /// Hands everything that has been logged to the operating system.
    pub fn flush_logs(&mut self) -> Result<()> {
        self.write_due_row()?;
        self.logs.writers.iter_mut().try_for_each(|writer| writer.flush())?;
        Ok(self.logs.monitor.iter_mut().try_for_each(MonitorWriter::flush)?)
    }

    pub(crate) fn write_due_row(&mut self) -> Result<()> {
        let steps = self.steps();
        let logs = &mut self.logs;
        if !std::mem::take(&mut logs.row_due) {
            return Ok(());
        }
        self.history.report(&mut logs.row);
        let elapsed = logs.elapsed();
        let first_step = logs.started.map_or(steps, |(_, step)| step);
        logs.row.record("time/fps", rate(steps - first_step, elapsed) as u64);
        let seconds = logs.earlier_seconds + elapsed.as_secs_f64();
        logs.row.record(TIME_KEY, (seconds * 1e3).round() / 1e3);
        let written = logs.writers.iter_mut().try_for_each(|writer| writer.write(steps, &logs.row));
        logs.row.clear();
        Ok(written?)
    }
}
