//! An on-policy model's rollout, for callbacks to read and change.

use numpy::{AllowTypeChange, PyArray1, PyArrayLike1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tolman::buffers;
use tolman::train::check;

use super::Model;
use crate::codec::Codec;
use crate::error::OrRaise;

type Column<'py> = Bound<'py, PyArray1<f32>>;
type Given<'py> = PyArrayLike1<'py, f32, AllowTypeChange>;

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Rollout(pub Py<Model>);

impl Rollout {
    fn with<T>(
        &self,
        py: Python<'_>,
        evaluates: bool,
        work: impl FnOnce(&mut buffers::Rollout) -> PyResult<T>,
    ) -> PyResult<T> {
        self.0
            .get()
            .with(py, |trainer| work(trainer.agent_mut().rollout_mut(evaluates).or_raise()?))
    }
}

/// The numbers, if there are `len` and all are finite.
fn checked(name: &str, given: &Given<'_>, len: usize) -> PyResult<Vec<f32>> {
    let numbers = given.as_array().to_vec();
    if numbers.len() != len {
        return Err(PyValueError::new_err(format!(
            "{name} needs {len} numbers, not {}",
            numbers.len()
        )));
    }
    numbers.iter().try_for_each(|&number| check::finite(name, number.into())).or_raise()?;
    Ok(numbers)
}

#[pymethods]
impl Rollout {
    /// Says whether an update waits when the rollout is full.
    fn hold_updates(&self, py: Python<'_>, holds: bool) -> PyResult<()> {
        self.0.get().with(py, |trainer| {
            trainer.agent_mut().hold_updates(holds);
            Ok(())
        })
    }

    /// The steps of each environment that it has, and whether their update is still to come.
    fn progress(&self, py: Python<'_>) -> PyResult<(usize, bool)> {
        let is_open =
            self.0.get().with(py, |trainer| Ok(trainer.agent().finished_rollout().is_none()))?;
        self.with(py, false, |own| Ok((own.len() / own.n_envs(), is_open)))
    }

    /// What the networks read, with a row for each place.
    fn observations<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.with(py, false, |own| {
            Codec::of_layout(py, own.obs().layout())?.write_batch(py, own.obs())
        })
    }

    /// The numbers of the steps so far, from the step `first` on.
    fn column<'py>(&self, py: Python<'py>, name: &str, first: usize) -> PyResult<Column<'py>> {
        let evaluates = ["values", "last_values", "advantages", "returns"].contains(&name);
        self.with(py, evaluates, |own| {
            let rows = own.len().min(first * own.n_envs())..own.len();
            let of_rows = |numbers: &[f32]| numbers.get(rows.clone()).unwrap_or_default().to_vec();
            let width = own.samples().len() / own.rewards().len();
            let numbers = match name {
                "actions" => own.samples()[rows.start * width..rows.end * width].into(),
                "rewards" => of_rows(own.rewards()),
                "log_probs" => of_rows(own.log_probs()),
                "episode_starts" => rows.map(|row| own.starts_episode(row).into()).collect(),
                "fillers" => {
                    let mut flags = vec![1.0; own.len()];
                    own.real_rows().for_each(|row| flags[row] = 0.0);
                    of_rows(&flags)
                }
                "values" => of_rows(own.values()),
                "last_values" => own.last_values_mut().into(),
                "advantages" if own.is_full() => of_rows(own.advantages()),
                "returns" if own.is_full() => of_rows(own.returns()),
                _ => Vec::new(),
            };
            Ok(PyArray1::from_vec(py, numbers))
        })
    }

    fn set_rewards(&self, py: Python<'_>, rewards: Given<'_>) -> PyResult<()> {
        self.with(py, false, |own| {
            let rewards = checked("rewards", &rewards, own.len())?;
            own.rewards_mut()[..rewards.len()].copy_from_slice(&rewards);
            Ok(())
        })
    }

    fn set_estimates(
        &self,
        py: Python<'_>,
        advantages: Given<'_>,
        returns: Given<'_>,
    ) -> PyResult<()> {
        self.with(py, false, |own| {
            let advantages = checked("advantages", &advantages, own.len())?;
            for (row, target) in checked("returns", &returns, own.len())?.into_iter().enumerate() {
                own.set_estimate(row, target, advantages[row]);
            }
            own.keep_estimates(true);
            Ok(())
        })
    }

    /// Estimates a full one anew, from its present rewards.
    fn estimate(
        &self,
        py: Python<'_>,
        last_values: Option<Given<'_>>,
        gamma: f32,
        gae_lambda: f32,
    ) -> PyResult<()> {
        self.with(py, true, |own| {
            if !own.is_full() {
                return Err(PyValueError::new_err(
                    "advantages need a full rollout, as in `_on_rollout_end`",
                ));
            }
            if let Some(given) = last_values {
                let values = checked("last_values", &given, own.n_envs())?;
                own.last_values_mut().copy_from_slice(&values);
            }
            own.estimate_by_gae(gamma, gae_lambda);
            own.keep_estimates(true);
            Ok(())
        })
    }
}
