//! Schedules that are functions of Python's.

use pyo3::prelude::*;
use pyo3::types::PyWeakrefProxy;
use tolman::RunConfig;

use super::guard::{Raised, lock};

/// Lets a `tolman._live.Schedules` answer for each schedule that it has a function for.
pub(super) fn attach(
    config: &mut RunConfig,
    schedules: &Bound<'_, PyAny>,
    raised: &Raised,
) -> PyResult<()> {
    for name in schedules.getattr("functions")?.try_iter()? {
        let name: String = name?.extract()?;
        let Some(schedule) = config.algo.schedule_mut(&name) else { continue };
        // A function may refer to its model, and Python's collector cannot see through Rust.
        let schedules = PyWeakrefProxy::new(schedules)?.into_any().unbind();
        let raised = raised.clone();
        schedule.ask_first(move |progress| {
            let answer = Python::attach(|py| {
                schedules.bind(py).call_method1("ask", (&name, 1.0 - progress))?.extract()
            });
            answer.unwrap_or_else(|error| {
                lock(&raised).get_or_insert(error);
                // The update ends after this minibatch, which then moves no weight.
                Some(0.0)
            })
        });
    }
    Ok(())
}
