use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use tolman_env::{Episode, VecStep};
use tolman_log::Metrics;

use crate::Clock;

pub(crate) const SUCCESS: &str = "is_success";

/// What a run remembers of its own course. It holds no wall-clock time, so that a resumed run's
/// checkpoints equal an unbroken one's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct History {
    pub clock: Clock,
    /// The steps that were taken before the clock was last set back.
    pub earlier_steps: u64,
    pub evaluations: EvaluationRecord,
    pub returns: Window,
    lengths: Window,
    infos: BTreeMap<String, Window>,
}

/// The record of evaluations during a run. Checkpoints keep it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EvaluationRecord {
    /// How many there have been.
    pub count: u64,
    /// The step of the latest.
    pub latest_step: Option<u64>,
    /// Its mean return.
    pub latest_return: Option<f64>,
    /// The mean return of the best.
    pub best_return: Option<f64>,
    /// How many have followed the best.
    pub since_best: u64,
}

/// The latest few values of something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Window {
    size: usize,
    values: VecDeque<f64>,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { size, values: VecDeque::new() }
    }

    pub fn push(&mut self, value: f64) {
        if self.values.len() >= self.size {
            self.values.pop_front();
        }
        self.values.push_back(value);
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.values.is_empty())
            .then(|| self.values.iter().sum::<f64>() / self.values.len() as f64)
    }
}

impl History {
    pub fn new(total_steps: u64, window: usize) -> Self {
        Self {
            clock: Clock { total_steps, ..Clock::default() },
            earlier_steps: 0,
            evaluations: EvaluationRecord::default(),
            returns: Window::new(window),
            lengths: Window::new(window),
            infos: BTreeMap::new(),
        }
    }

    /// Whether its counts are far from overflowing, as those of any real run are.
    pub fn is_sound(&self) -> bool {
        let Clock { steps, episodes, updates, .. } = self.clock;
        let record = &self.evaluations;
        [steps, episodes, updates, self.earlier_steps, record.count, record.since_best]
            .iter()
            .all(|&count| count < 1 << 62)
    }

    /// Forgets everything but how much has been learned.
    pub fn set_back(&mut self) {
        let old = self.clock;
        let earlier_steps = self.earlier_steps + self.clock.steps;
        *self = Self { earlier_steps, ..Self::new(old.total_steps, self.returns.size) };
        self.clock.updates = old.updates;
    }

    pub fn set_window(&mut self, size: usize) {
        for window in
            [&mut self.returns, &mut self.lengths].into_iter().chain(self.infos.values_mut())
        {
            window.size = size;
            window.values.drain(..window.values.len().saturating_sub(size));
        }
    }

    /// The return and length of each of the latest episodes.
    pub fn recent_episodes(&self) -> impl Iterator<Item = (f64, u64)> {
        let lengths = self.lengths.values.iter().map(|&length| length as u64);
        self.returns.values.iter().copied().zip(lengths)
    }

    pub fn recent_successes(&self) -> impl Iterator<Item = f64> {
        self.infos.get(SUCCESS).into_iter().flat_map(|window| window.values.iter().copied())
    }

    pub fn set_recent(&mut self, episodes: &[(f64, u64)], successes: &[f64]) {
        let size = self.returns.size;
        self.returns.values = episodes.iter().map(|&(total, _)| total).collect();
        self.lengths.values = episodes.iter().map(|&(_, length)| length as f64).collect();
        self.infos.insert(SUCCESS.into(), Window { size, values: successes.to_vec().into() });
        self.set_window(size);
    }

    pub fn record(&mut self, step: &VecStep, finished: &[Episode]) {
        self.clock.latest_steps = step.filler.iter().filter(|filler| !**filler).count() as u64;
        self.clock.steps += self.clock.latest_steps;
        self.clock.episodes += finished.len() as u64;
        for episode in finished.iter().filter(|episode| !episode.unscored) {
            self.returns.push(episode.total_reward);
            self.lengths.push(episode.length as f64);
            for (name, value) in step.infos[episode.env].iter() {
                let window =
                    self.infos.entry(name.into()).or_insert_with(|| Window::new(self.returns.size));
                window.push(value);
            }
        }
    }

    /// Returns whether this is the best so far, which unless `is_best` says follows from the return.
    pub fn record_evaluation(&mut self, mean_return: f64, is_best: Option<bool>) -> bool {
        let record = &mut self.evaluations;
        let is_best = is_best.unwrap_or(record.best_return.is_none_or(|best| mean_return > best));
        record.count += 1;
        (record.latest_step, record.latest_return) = (Some(self.clock.steps), Some(mean_return));
        record.since_best += 1;
        if is_best {
            (record.best_return, record.since_best) = (Some(mean_return), 0);
        }
        is_best
    }

    pub fn report(&self, row: &mut Metrics) {
        // Ours come last, so that an environment's own names cannot replace them.
        let infos = self.infos.iter().map(|(name, window)| match name.as_str() {
            SUCCESS => ("rollout/success_rate".to_owned(), window),
            _ => (format!("rollout/{name}"), window),
        });
        let own = [
            ("rollout/ep_rew_mean".into(), &self.returns),
            ("rollout/ep_len_mean".into(), &self.lengths),
        ];
        for (key, window) in infos.chain(own) {
            if let Some(mean) = window.mean() {
                row.record(key, mean);
            }
        }
        row.record("time/episodes", self.clock.episodes);
    }
}
