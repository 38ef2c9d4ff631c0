//! What a policy thinks of some observations.

use numpy::{PyArray1, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use tolman::policy;
use tolman::spaces::Batch;

use crate::error::{OrRaise, guarded};
use crate::policy::Codecs;

type Answer<'py> = PyResult<Bound<'py, PyArrayDyn<f32>>>;

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Assessment {
    pub assessment: policy::Assessment,
    pub codecs: Codecs,
    /// The batch axis of the observations, if they had one.
    pub axes: Vec<usize>,
}

impl Assessment {
    /// One number for each observation, or with `has_columns` a row of them.
    fn answer<'py>(
        &self,
        py: Python<'py>,
        has_columns: bool,
        ask: impl FnOnce(&policy::Assessment) -> policy::Result<Vec<f32>>,
    ) -> Answer<'py> {
        let numbers = guarded(|| ask(&self.assessment).or_raise())?;
        let columns = has_columns.then(|| numbers.len() / self.assessment.actions().rows());
        let axes = Vec::from_iter(self.axes.iter().copied().chain(columns));
        PyArray1::from_vec(py, numbers).reshape(axes)
    }

    fn read(&self, actions: &Bound<'_, PyAny>) -> PyResult<Batch> {
        let mut batch = self.assessment.actions().clone();
        match self.axes.is_empty() {
            true => self.codecs[1].read(actions, batch.row_mut(0), "the action")?,
            false => self.codecs[1].read_batch(actions, &mut batch, "the actions")?,
        }
        Ok(batch)
    }
}

#[pymethods]
impl Assessment {
    fn probabilities<'py>(&self, py: Python<'py>) -> Answer<'py> {
        self.answer(py, true, policy::Assessment::probabilities)
    }

    fn means<'py>(&self, py: Python<'py>) -> Answer<'py> {
        self.answer(py, true, policy::Assessment::means)
    }

    fn stds<'py>(&self, py: Python<'py>) -> Answer<'py> {
        self.answer(py, true, policy::Assessment::stds)
    }

    fn entropies<'py>(&self, py: Python<'py>) -> Answer<'py> {
        self.answer(py, false, policy::Assessment::entropies)
    }

    fn values<'py>(&self, py: Python<'py>) -> Answer<'py> {
        self.answer(py, false, policy::Assessment::values)
    }

    fn log_probs<'py>(&self, actions: &Bound<'py, PyAny>) -> Answer<'py> {
        let batch = self.read(actions)?;
        self.answer(actions.py(), false, |own| own.log_probs(&batch))
    }

    /// Without actions, those of every choice, or else of the most likely action.
    fn q_values<'py>(&self, py: Python<'py>, actions: Option<&Bound<'py, PyAny>>) -> Answer<'py> {
        let batch = actions.map(|actions| self.read(actions)).transpose()?;
        self.answer(py, true, |own| match &batch {
            Some(actions) => own.q_values(actions),
            None => own.action_values().or_else(|_| own.q_values(own.actions())),
        })
    }
}
