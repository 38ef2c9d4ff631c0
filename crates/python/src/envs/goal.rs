use std::sync::Arc;

use numpy::{AllowTypeChange, PyArrayLikeDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tolman::spaces::{ACHIEVED_GOAL, Batch, DESIRED_GOAL, EnvResult, Goal, Value};

use super::vector::Shared;

/// The rules of a Python environment, through its `compute_reward`.
pub(super) struct PythonGoal(pub Arc<Shared>);

impl PythonGoal {
    fn compute(&self, py: Python<'_>, next_obs: &Batch, rewards: &mut [f64]) -> PyResult<()> {
        let obs = self.0.observations.write_batch(py, next_obs)?;
        let infos: Vec<_> = rewards.iter().map(|_| PyDict::new(py)).collect();
        let infos = py.import("numpy")?.call_method1("array", (infos,))?;
        let arguments =
            ("compute_reward", obs.get_item(ACHIEVED_GOAL)?, obs.get_item(DESIRED_GOAL)?, infos);
        let first = [("indices", [0])].into_py_dict(py)?;
        let answer =
            self.0.envs.bind(py).call_method("env_method", arguments, Some(&first))?.get_item(0)?;

        let answer: PyArrayLikeDyn<'_, f64, AllowTypeChange> = answer.extract()?;
        let (answer, rows) = (answer.as_array(), rewards.len());
        if answer.len() != rows {
            return Err(PyValueError::new_err(format!(
                "compute_reward gave {} rewards for a batch of {rows} goals, but must give one for each",
                answer.len()
            )));
        }
        rewards.iter_mut().zip(answer).for_each(|(reward, given)| *reward = *given);
        Ok(())
    }
}

impl Goal for PythonGoal {
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64> {
        let (mut obs, mut reward) = (Batch::new(&self.0.observations.layout, 1), [0.0]);
        obs.row_mut(0).field(ACHIEVED_GOAL)?.copy_from(achieved)?;
        obs.row_mut(0).field(DESIRED_GOAL)?.copy_from(desired)?;
        self.rewards(&obs, &mut reward).map(|()| reward[0])
    }

    fn rewards(&self, next_obs: &Batch, rewards: &mut [f64]) -> EnvResult<()> {
        Python::attach(|py| {
            self.compute(py, next_obs, rewards).map_err(|error| self.0.blame(py, error))
        })
    }
}
