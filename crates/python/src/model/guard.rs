//! Who may touch a trainer, and when.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use tolman::policy::Policy;
use tolman::train::{Clock, Interrupt, Trainer};

use crate::error::guarded;

/// The longest that Python waits to hear of a signal, beyond one step or minibatch.
pub(super) const PATIENCE: Duration = Duration::from_millis(20);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A trainer that one thread has at a time. Meanwhile others, and its own environments, can still
/// see its policy and its clock.
pub(super) struct Guarded {
    trainer: Mutex<Trainer>,
    holder: Mutex<Option<ThreadId>>,
    published: Mutex<(Policy, Clock)>,
    /// Whether anyone has looked while it was held, and so wants news after every step.
    watched: AtomicBool,
    pub raised: Raised,
    /// Whether a signal's handler waits for the trainer, and so a long update should pause.
    pub pauses: Arc<AtomicBool>,
}

/// What a signal's handler or a schedule raised during an update. It ends the update.
pub(super) type Raised = Arc<Mutex<Option<PyErr>>>;

impl Guarded {
    pub fn new(mut trainer: Trainer, raised: Raised) -> Self {
        let pauses = Arc::<AtomicBool>::default();
        let asked = pauses.clone();
        let interrupt =
            on_signal(raised.clone()).or_pause_when(move || asked.load(Ordering::Relaxed));
        trainer.agent_mut().set_interrupt(interrupt);
        let published = Mutex::new((trainer.policy(), trainer.agent().clock()));
        Self {
            trainer: trainer.into(),
            holder: None.into(),
            published,
            watched: false.into(),
            raised,
            pauses,
        }
    }

    pub fn is_held(&self) -> bool {
        lock(&self.holder).is_some()
    }

    pub fn is_held_here(&self) -> bool {
        *lock(&self.holder) == Some(thread::current().id())
    }

    /// Waits for any other thread to finish with the trainer.
    pub fn with<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Trainer) -> PyResult<T>,
    ) -> PyResult<T> {
        if self.is_held_here() {
            return Err(PyRuntimeError::new_err(
                "the model is in the middle of a step, where it can only predict; use a callback for this",
            ));
        }
        let mut trainer = self.trainer.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        *lock(&self.holder) = Some(thread::current().id());
        let outcome = guarded(|| work(&mut trainer));
        *lock(&self.holder) = None;
        outcome
    }

    /// Like [`with`](Self::with), for work that may change the policy or the clock.
    pub fn change<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Trainer) -> PyResult<T>,
    ) -> PyResult<T> {
        self.with(py, |trainer| {
            let outcome = work(trainer);
            self.publish(trainer);
            lock(&self.raised).take().map_or(outcome, Err)
        })
    }

    pub fn publish(&self, trainer: &Trainer) {
        *lock(&self.published) = (trainer.policy(), trainer.agent().clock());
    }

    pub fn after_step(&self, trainer: &Trainer) {
        if self.watched.load(Ordering::Relaxed) {
            self.publish(trainer);
        }
    }

    pub fn latest(&self) -> MutexGuard<'_, (Policy, Clock)> {
        self.watched.fetch_or(lock(&self.holder).is_some(), Ordering::Relaxed);
        lock(&self.published)
    }
}

/// Runs Python's signal handlers now and then, and ends the update if one raises.
fn on_signal(raised: Raised) -> Interrupt {
    let asked = std::cell::Cell::new(Instant::now());
    Interrupt::when(move || {
        if asked.get().elapsed() < PATIENCE {
            // Python reports a signal only once, and an update may ask in several loops.
            return lock(&raised).is_some();
        }
        let error = Python::attach(|py| py.check_signals()).err();
        asked.set(Instant::now());
        let mut raised = lock(&raised);
        *raised = raised.take().or(error);
        raised.is_some()
    })
}
