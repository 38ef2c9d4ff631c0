use std::sync::Arc;

use numpy::{AllowTypeChange, PyArrayLike3};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyList, PyWeakrefProxy};
use tolman::env::{Batch, EnvError, Error, Goal, Layout, Picture, Result, VecEnv, VecStep};
use tolman::spaces::{ACHIEVED_GOAL, Rng, Stream};
use tolman::train::HOSTED_STATE;

use super::goal::PythonGoal;
use super::outcome::read_outcome;
use crate::codec::Codec;

const OBSERVATION: &str = "the observation";

/// A Python `VecEnv`. Each call takes the GIL for as long as it lasts.
pub(crate) struct PythonEnvs {
    shared: Arc<Shared>,
    actions: Codec,
    n_envs: usize,
    /// The index of the first in the whole vector, which their seeds follow.
    first: usize,
    /// Whether it hands over each environment's outcome by itself, which saves stacking them.
    by_row: bool,
    goal: Option<Arc<PythonGoal>>,
    has_time_limit: bool,
    /// A worker saves with each report, which is too often to go through a whole episode's actions.
    is_on_worker: bool,
    /// Whether each has a `Monitor`.
    monitored: Vec<bool>,
    /// Holds the `infos` of the latest step.
    infos: Py<PyList>,
}

/// What the environments share with the rules of their task.
pub(super) struct Shared {
    pub envs: Py<PyAny>,
    pub observations: Codec,
    /// Whether they were made for the command, which has no Python caller to close them or to
    /// show an exception's traceback.
    for_command: bool,
}

impl Shared {
    pub fn blame(&self, py: Python<'_>, error: PyErr) -> EnvError {
        if self.for_command {
            error.display(py);
        }
        error.into()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.for_command {
            Python::attach(|py| {
                self.envs.call_method0(py, "close").map_err(|error| error.display(py))
            })
            .ok();
        }
    }
}

impl PythonEnvs {
    pub fn new(envs: &Bound<'_, PyAny>, infos: Py<PyList>, for_command: bool) -> PyResult<Self> {
        let [observations, actions] = Codec::of_env(envs)?;
        let plain = envs.py().import("tolman.common.vec_env")?.getattr("DummyVecEnv")?;
        let names_goals = Batch::new(&observations.layout, 1).row(0).field(ACHIEVED_GOAL).is_ok();
        // A model keeps them alive from Python, where the collector can see any cycle through them.
        let held = if for_command { envs.clone() } else { PyWeakrefProxy::new(envs)?.into_any() };
        let helpers = envs.py().import("tolman._environments")?;
        let rules =
            match names_goals && envs.call_method1("has_attr", ("compute_reward",))?.is_truthy()? {
                true => Some(
                    envs.py().import("tolman._goals")?.call_method1("Rules", (&held,))?.unbind(),
                ),
                false => None,
            };
        let shared = Arc::new(Shared { envs: held.unbind(), observations, for_command });
        Ok(Self {
            n_envs: envs.getattr("num_envs")?.extract()?,
            first: 0,
            by_row: envs.is_exact_instance(&plain),
            goal: rules.map(|rules| Arc::new(PythonGoal { shared: shared.clone(), rules })),
            has_time_limit: helpers.call_method1("has_time_limit", (envs,))?.extract()?,
            is_on_worker: false,
            monitored: helpers.call_method1("monitored", (envs,))?.extract()?,
            shared,
            actions,
            infos,
        })
    }

    /// Takes the reward, the end and the info of an environment whose observation has been read.
    fn finish_row(
        &self,
        row: [&Bound<'_, PyAny>; 3],
        env: usize,
        out: &mut VecStep,
    ) -> PyResult<()> {
        let [_, done, info] = row;
        let py = row[0].py();
        read_outcome(row, &self.shared.observations, env, self.monitored[env], out)?;
        if let Some(goal) = &self.goal {
            let packed = goal.rules.bind(py).call_method1(intern!(py, "pack"), (info, done))?;
            out.infos[env].for_goal =
                packed.extract::<Option<PyBackedBytes>>()?.as_deref().map(Arc::from);
        }
        self.infos.bind(py).append(info)
    }

    /// `work` is given the index of the environment to blame, which it moves on.
    fn call<T>(
        &self,
        work: impl FnOnce(&Bound<'_, PyAny>, &mut usize) -> PyResult<T>,
    ) -> Result<T> {
        Python::attach(|py| {
            let mut env = 0;
            let outcome = work(self.shared.envs.bind(py), &mut env);
            outcome.map_err(|error| Error::Failed {
                env: self.first + env,
                cause: self.shared.blame(py, error),
            })
        })
    }

    fn step_by_row(
        &self,
        envs: &Bound<'_, PyAny>,
        actions: &Batch,
        out: &mut VecStep,
        env: &mut usize,
    ) -> PyResult<()> {
        let py = envs.py();
        let observations = &self.shared.observations;
        let actions = (0..self.n_envs).map(|env| self.actions.write(py, actions, env));
        let rows = envs
            .call_method1(intern!(py, "_step_rows"), (actions.collect::<PyResult<Vec<_>>>()?,))?;
        for row in rows.try_iter()? {
            let [obs, reward, done, info]: [Bound<'_, PyAny>; 4] = row?.extract()?;
            observations.read(&obs, out.obs.row_mut(*env), OBSERVATION)?;
            self.finish_row([&reward, &done, &info], *env, out)?;
            *env += 1;
        }
        Ok(())
    }

    fn step_all(
        &self,
        envs: &Bound<'_, PyAny>,
        actions: &Batch,
        out: &mut VecStep,
        env: &mut usize,
    ) -> PyResult<()> {
        let py = envs.py();
        let observations = &self.shared.observations;
        let outcome =
            envs.call_method1(intern!(py, "step"), (self.actions.write_batch(py, actions)?,))?;
        let [obs, mut columns @ ..]: [Bound<'_, PyAny>; 4] = outcome.extract()?;
        if columns[2].is_empty()? {
            columns[2] = PyList::new(py, (0..self.n_envs).map(|_| PyDict::new(py)))?.into_any();
        }
        observations.read_batch(&obs, &mut out.obs, OBSERVATION)?;
        for (column, name) in columns.iter().zip(["rewards", "dones", "infos"]) {
            if column.len()? != self.n_envs {
                let found = column.len()?;
                let n_envs = self.n_envs;
                return Err(PyValueError::new_err(format!(
                    "there are {found} {name} for {n_envs} environments"
                )));
            }
        }
        for row in 0..self.n_envs {
            *env = row;
            let [reward, done, info] = columns.each_ref().map(|column| column.get_item(row));
            self.finish_row([&reward?, &done?, &info?], row, out)?;
        }
        Ok(())
    }
}

impl VecEnv for PythonEnvs {
    fn n_envs(&self) -> usize {
        self.n_envs
    }

    fn observation_layout(&self) -> &Layout {
        &self.shared.observations.layout
    }

    fn action_layout(&self) -> &Layout {
        &self.actions.layout
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> Result<()> {
        // Many environments pass their seed to something that takes only 31 bits.
        let own = |env| Rng::stream(seed, Stream::Dynamics, env).next_u64() >> 33;
        let seeds: Vec<_> = (self.first as u64..).take(self.n_envs).map(own).collect();
        self.call(|envs, _| {
            let first =
                envs.py().import("tolman._environments")?.call_method1("reset", (envs, seeds))?;
            self.shared.observations.read_batch(&first, obs, OBSERVATION)
        })
    }

    fn number_from(&mut self, first: usize) -> Result<()> {
        (self.first, self.is_on_worker) = (first, true);
        Ok(())
    }

    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> Result<()> {
        self.call(|envs, env| {
            self.infos.bind(envs.py()).del_slice(0, self.n_envs)?;
            match self.by_row {
                true => self.step_by_row(envs, actions, step, env),
                false => self.step_all(envs, actions, step, env),
            }
        })
    }

    fn render(&self, env: usize) -> Result<Option<Picture>> {
        let pixels = self.call(|envs, blamed| {
            *blamed = env;
            let image = envs.call_method0("get_images")?.get_item(env)?;
            let Some(image) = image.extract::<Option<PyArrayLike3<'_, u8, AllowTypeChange>>>()?
            else {
                return Ok(None);
            };
            let (height, width, _) = image.as_array().dim();
            Ok(Some((width, height, image.as_array().iter().copied().collect())))
        })?;
        pixels.map(|(width, height, rgb)| Picture::new(width, height, rgb)).transpose()
    }

    fn frames_per_second(&self) -> f64 {
        let rate = self.call(|envs, _| {
            envs.getattr("metadata")?.call_method1("get", ("render_fps",))?.extract()
        });
        rate.ok().flatten().unwrap_or(30.0)
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.goal.clone().map(|goal| goal as _)
    }

    fn has_time_limit(&self) -> bool {
        self.has_time_limit
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        if self.is_on_worker {
            return Ok(None);
        }
        self.call(|envs, _| {
            let state = envs.py().import("tolman._resuming")?.call_method1("save", (envs,))?;
            Ok(state
                .extract::<Option<PyBackedBytes>>()?
                .map(|state| [HOSTED_STATE, &state].concat()))
        })
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        let failure = match state.strip_prefix(HOSTED_STATE) {
            None => Some("The built-in environments were saved, and these are Python's.".into()),
            Some(state) => self.call(|envs, _| {
                let arguments = (envs, PyBytes::new(envs.py(), state));
                envs.py().import("tolman._resuming")?.call_method1("restore", arguments)?.extract()
            })?,
        };
        failure.map_or(Ok(()), |reason| Err(Error::NotRestored(reason)))
    }
}
