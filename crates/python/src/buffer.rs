//! Replay buffers, alone or inside a model.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{AllowTypeChange, PyArray1, PyArrayLike1, PyArrayLikeDyn, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};
use tolman::buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Samples, Sequences, Transition};
use tolman::spaces::{Batch, Ending};

use crate::codec::Codec;
use crate::error::{OrRaise, guarded};
use crate::model::Model;
use crate::policy::Codecs;

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Buffer {
    pub home: Home,
    pub codecs: Codecs,
}

pub(crate) enum Home {
    Own(Box<Mutex<ReplayBuffer>>),
    Model(Py<Model>),
}

impl Buffer {
    /// Works on the buffer with the GIL released.
    pub fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut ReplayBuffer) -> tolman::buffers::Result<T> + Send,
    ) -> PyResult<T> {
        let work = |buffer: &mut ReplayBuffer| guarded(|| py.detach(|| work(buffer)).or_raise());
        match &self.home {
            Home::Own(buffer) => {
                work(&mut buffer.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
            }
            Home::Model(model) => model.get().with(py, |trainer| {
                let buffer = trainer.agent_mut().replay_buffer_mut();
                work(
                    buffer
                        .ok_or_else(|| PyValueError::new_err("the model has no replay buffer"))?,
                )
            }),
        }
    }

    fn columns<'py>(
        &self,
        py: Python<'py>,
        batches: [&Batch; 3],
        numbers: [&[f32]; 2],
        axes: &[usize],
    ) -> PyResult<Bound<'py, PyDict>> {
        let [observations, actions] = &*self.codecs;
        let columns = PyDict::new(py);
        let spaces = [("obs", observations), ("actions", actions), ("next_obs", observations)];
        for ((name, codec), batch) in spaces.into_iter().zip(batches) {
            columns.set_item(name, codec.write_shaped(py, batch, axes)?)?;
        }
        for (name, numbers) in ["rewards", "discounts"].into_iter().zip(numbers) {
            columns.set_item(name, PyArray1::from_slice(py, numbers).reshape(axes)?)?;
        }
        Ok(columns)
    }
}

fn changed(config: &ReplayConfig, changes: &Bound<'_, PyAny>) -> PyResult<ReplayConfig> {
    let fields = pythonize(changes.py(), config)?;
    fields.call_method1("update", (changes,))?;
    Ok(depythonize(&fields)?)
}

#[pymethods]
impl Buffer {
    #[new]
    fn new(
        observation_space: &Bound<'_, PyAny>,
        action_space: &Bound<'_, PyAny>,
        settings: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let codecs = [Codec::of_space(observation_space)?, Codec::of_space(action_space)?];
        let config = changed(&ReplayConfig::new(1, ReplayKind::Uniform), settings)?;
        let buffer = ReplayBuffer::new(&codecs[0].layout, &codecs[1].layout, &config).or_raise()?;
        Ok(Self { home: Home::Own(Box::new(buffer.into())), codecs: codecs.into() })
    }

    #[staticmethod]
    fn load(path: PathBuf, kind: &Bound<'_, PyAny>, changes: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = kind.py();
        let kind = depythonize(kind)?;
        let mut buffer = guarded(|| py.detach(|| ReplayBuffer::load_as(path, kind)).or_raise())?;
        let config = changed(buffer.config(), changes)?;
        if config != *buffer.config() {
            buffer = py.detach(|| buffer.regrouped(&config)).or_raise()?;
        }
        let codecs = [
            Codec::of_layout(py, buffer.observation_layout())?,
            Codec::of_layout(py, buffer.action_layout())?,
        ];
        Ok(Self { home: Home::Own(Box::new(buffer.into())), codecs: codecs.into() })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.with(py, |buffer| buffer.save(path))
    }

    fn reseed(&self, py: Python<'_>, seed: u64) -> PyResult<()> {
        self.with(py, |buffer| {
            buffer.reseed(seed);
            Ok(())
        })
    }

    fn spaces(&self) -> (&Py<PyAny>, &Py<PyAny>) {
        (&self.codecs[0].space, &self.codecs[1].space)
    }

    fn config<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.with(py, |buffer| Ok(buffer.config().clone()))?)?)
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |buffer| Ok(buffer.len()))
    }

    /// How many steps of the first environment were ever added.
    fn added(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |buffer| Ok(buffer.added(0)))
    }

    /// A copy of one of SB3's arrays, as far as it is filled, along the axes of steps and environments.
    fn array<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let codec = &self.codecs[usize::from(name == "actions")];
        let is_numbers = ["rewards", "dones", "timeouts"].contains(&name);
        let layout = &codec.layout;
        let (batch, numbers, axes) = self.with(py, |buffer| {
            let n_envs = buffer.config().n_envs;
            let steps = (0..n_envs).map(|env| buffer.transitions(env).count()).max().unwrap_or(0);
            let mut batch = Batch::try_new(layout, if is_numbers { 0 } else { steps * n_envs })?;
            let mut numbers = vec![0.0; steps * n_envs];
            for env in 0..n_envs {
                for (place, step) in buffer.transitions(env) {
                    let row = place * n_envs + env;
                    match name {
                        "rewards" => numbers[row] = step.reward,
                        "dones" => numbers[row] = step.ending.is_some().into(),
                        "timeouts" => {
                            numbers[row] = (step.ending == Some(Ending::Truncated)).into()
                        }
                        "actions" => batch.row_mut(row).copy_from(step.action)?,
                        "observations" => batch.row_mut(row).copy_from(step.obs)?,
                        _ => batch.row_mut(row).copy_from(step.next_obs)?,
                    }
                }
            }
            Ok((batch, numbers, [steps, n_envs]))
        })?;
        match is_numbers {
            true => Ok(PyArray1::from_vec(py, numbers).reshape(axes)?.into_any()),
            false => codec.write_shaped(py, &batch, &axes),
        }
    }

    fn episode_lengths(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.with(py, |buffer| Ok(buffer.episodes().map(|episode| episode.length).collect()))
    }

    fn add(
        &self,
        py: Python<'_>,
        env: usize,
        values: [Bound<'_, PyAny>; 4],
        terminated: bool,
        truncated: bool,
    ) -> PyResult<()> {
        let [obs, action, reward, next_obs] = &values;
        let [observations, actions] = &*self.codecs;
        let mut seen = Batch::new(&observations.layout, 2);
        let mut done = Batch::new(&actions.layout, 1);
        observations.read(obs, seen.row_mut(0), "obs")?;
        actions.read(action, done.row_mut(0), "action")?;
        observations.read(next_obs, seen.row_mut(1), "next_obs")?;
        let transition = Transition {
            obs: seen.row(0),
            action: done.row(0),
            reward: Codec::number(reward, "reward")? as f32,
            next_obs: seen.row(1),
            ending: Ending::from_flags(terminated, truncated),
        };
        self.with(py, |buffer| buffer.add(env, transition))
    }

    fn end_episode(&self, py: Python<'_>, env: usize) -> PyResult<()> {
        self.with(py, |buffer| buffer.end_episode(env))
    }

    fn sample<'py>(&self, py: Python<'py>, n: usize, beta: f64) -> PyResult<Bound<'py, PyDict>> {
        let out = self.with(py, |buffer| {
            let mut out = Samples::new(buffer.observation_layout(), buffer.action_layout(), n)?;
            buffer.sample(beta, &mut out).map(|()| out)
        })?;
        let columns = self.columns(
            py,
            [&out.obs, &out.actions, &out.next_obs],
            [&out.rewards, &out.discounts],
            &[n],
        )?;
        columns.set_item("weights", PyArray1::from_vec(py, out.weights))?;
        columns.set_item("handles", PyArray1::from_vec(py, out.handles))?;
        Ok(columns)
    }

    /// Without a `length`, draws whole episodes.
    fn sample_sequences<'py>(
        &self,
        py: Python<'py>,
        n: usize,
        length: Option<usize>,
        beta: f64,
    ) -> PyResult<Bound<'py, PyDict>> {
        let out = self.with(py, |buffer| {
            let mut out = Sequences::new(buffer.observation_layout(), buffer.action_layout());
            match length {
                Some(length) => buffer.sample_sequences(n, length, beta, &mut out)?,
                None => buffer.sample_episodes(n, beta, &mut out)?,
            }
            Ok(out)
        })?;
        let axes = [n, out.padded_length];
        let columns = self.columns(
            py,
            [&out.obs, &out.actions, &out.next_obs],
            [&out.rewards, &out.discounts],
            &axes,
        )?;
        columns.set_item("mask", PyArray1::from_vec(py, out.mask).reshape(axes)?)?;
        columns.set_item(
            "lengths",
            PyArray1::from_iter(py, out.lengths.iter().map(|&steps| steps as i64)),
        )?;
        columns.set_item("weights", PyArray1::from_vec(py, out.weights))?;
        columns.set_item("handles", PyArray1::from_vec(py, out.handles))?;
        Ok(columns)
    }

    fn update_priorities(
        &self,
        py: Python<'_>,
        handles: PyArrayLike1<'_, u64, AllowTypeChange>,
        priorities: PyArrayLikeDyn<'_, f32, AllowTypeChange>,
    ) -> PyResult<()> {
        let handles = handles.as_array().to_vec();
        let priorities: Vec<_> = priorities.as_array().iter().copied().collect();
        self.with(py, |buffer| buffer.update_priorities(&handles, &priorities))
    }
}
