use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tolman::spaces::{ACHIEVED_GOAL, Batch, DESIRED_GOAL, EnvResult, Goal, Relabelled, Value};

use super::vector::Shared;

/// The rules of a Python environment, through a `tolman._goals.Rules`.
pub(super) struct PythonGoal {
    pub shared: Arc<Shared>,
    pub rules: Py<PyAny>,
}

impl PythonGoal {
    fn ask(&self, py: Python<'_>, steps: &mut Relabelled) -> PyResult<()> {
        let obs = self.shared.observations.write_batch(py, &steps.next_obs)?;
        let infos =
            steps.infos.iter().map(|info| PyBytes::new(py, info.as_deref().unwrap_or_default()));
        let achieved = obs.get_item(ACHIEVED_GOAL)?;
        let desired = obs.get_item(DESIRED_GOAL)?;
        let arguments = (achieved, desired, Vec::from_iter(infos), &steps.terminated);
        (steps.rewards, steps.terminated) =
            self.rules.bind(py).call_method1("judge", arguments)?.extract()?;
        Ok(())
    }
}

impl Goal for PythonGoal {
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64> {
        let mut next_obs = Batch::new(&self.shared.observations.layout, 1);
        next_obs.row_mut(0).field(ACHIEVED_GOAL)?.copy_from(achieved)?;
        next_obs.row_mut(0).field(DESIRED_GOAL)?.copy_from(desired)?;
        let mut step = Relabelled {
            next_obs,
            infos: vec![None],
            rewards: Vec::new(),
            terminated: vec![false],
        };
        self.judge(&mut step).map(|()| step.rewards[0])
    }

    fn judge(&self, steps: &mut Relabelled) -> EnvResult<()> {
        Python::attach(|py| self.ask(py, steps).map_err(|error| self.shared.blame(py, error)))
    }
}
