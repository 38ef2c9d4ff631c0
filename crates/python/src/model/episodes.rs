//! Finished episodes, on their way to `ep_info_buffer`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pyo3::types::PyList;
use tolman::train::Trainer;

use super::lock;

/// A return, a length, any `is_success`, and the last info of a Python environment.
pub(super) type Finished = (f64, u64, Option<f64>, Option<Py<PyAny>>);

#[derive(Default)]
pub(super) struct Episodes {
    finished: Mutex<Vec<Finished>>,
    /// Whether there are infos to fetch, which takes the GIL.
    pub are_pythons: AtomicBool,
}

impl Episodes {
    /// Notes those of the latest step, whose `infos` these are.
    pub fn note(&self, trainer: &Trainer, infos: &Py<PyList>) {
        for episode in
            trainer.agent().pipeline().finished_episodes().iter().filter(|one| !one.unscored)
        {
            let mut numbers = trainer.latest_step().infos[episode.env].iter();
            let success = numbers.find(|(name, _)| *name == "is_success").map(|(_, value)| value);
            let fetch = || {
                Python::attach(|py| infos.bind(py).get_item(episode.env).ok().map(Bound::unbind))
            };
            let info = self.are_pythons.load(Ordering::Relaxed).then(fetch).flatten();
            lock(&self.finished).push((episode.total_reward, episode.length, success, info));
        }
    }

    /// The latest `count` of those that have not been taken yet.
    pub fn take(&self, count: usize) -> Vec<Finished> {
        let mut finished = std::mem::take(&mut *lock(&self.finished));
        finished.split_off(finished.len().saturating_sub(count))
    }
}
