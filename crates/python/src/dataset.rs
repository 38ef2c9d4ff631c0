//! Recorded episodes.

use std::path::PathBuf;

use numpy::{AllowTypeChange, PyArray1, PyArrayLike1};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tolman::data::{self, DatasetBuilder};
use tolman::spaces::{Batch, Ending};

use crate::codec::Codec;
use crate::error::{OrRaise, guarded};
use crate::settings::run_file;

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Dataset {
    pub data: data::Dataset,
    codecs: [Codec; 2],
}

type Spaces<'py> = [Bound<'py, PyAny>; 2];
/// Observations, actions, rewards, and whether it terminated.
type Episode<'py> =
    (Bound<'py, PyAny>, Bound<'py, PyAny>, PyArrayLike1<'py, f32, AllowTypeChange>, bool);

fn codecs_of([observations, actions]: &Spaces<'_>) -> PyResult<[Codec; 2]> {
    Ok([Codec::of_space(observations)?, Codec::of_space(actions)?])
}

#[pymethods]
impl Dataset {
    #[new]
    fn new(episodes: Vec<Episode<'_>>, spaces: Spaces<'_>) -> PyResult<Self> {
        let codecs = codecs_of(&spaces)?;
        let steps = episodes.iter().map(|episode| episode.2.as_array().len()).sum();
        let mut builder =
            DatasetBuilder::new(&codecs[0].layout, &codecs[1].layout, steps).or_raise()?;
        for (index, (obs, actions, rewards, terminated)) in episodes.iter().enumerate() {
            let rewards = rewards.as_array().to_vec();
            let read = |codec: &Codec, values, rows, name| {
                let mut batch = Batch::try_new(&codec.layout, rows).or_raise()?;
                codec.read_batch(values, &mut batch, &format!("`{name}` of episode {index}"))?;
                PyResult::Ok(batch)
            };
            let obs = read(&codecs[0], obs, rewards.len() + 1, "observations")?;
            let actions = read(&codecs[1], actions, rewards.len(), "actions")?;
            let ending = if *terminated { Ending::Terminated } else { Ending::Truncated };
            let added = builder.add_episode(&obs, &actions, &rewards, ending);
            added.map_err(|error| PyValueError::new_err(format!("episode {index}: {error}")))?;
        }
        Ok(Self { data: builder.finish().or_raise()?, codecs })
    }

    /// `settings` is a run file whose `[data]` has the columns of a CSV log.
    #[staticmethod]
    fn load(
        path: PathBuf,
        settings: &Bound<'_, PyAny>,
        spaces: Option<Spaces<'_>>,
    ) -> PyResult<Self> {
        let py = settings.py();
        let columns = run_file(settings)?.data().or_raise()?.unwrap_or_default().columns;
        let given = spaces.as_ref().map(codecs_of).transpose()?;
        let layouts = given.as_ref().map(|codecs| codecs.each_ref().map(|codec| &codec.layout));
        let data = guarded(|| py.detach(|| data::load(path, &columns, layouts)).or_raise())?;
        let codecs = match given {
            Some(codecs) => codecs,
            None => [
                Codec::of_layout(py, data.observation_layout())?,
                Codec::of_layout(py, data.action_layout())?,
            ],
        };
        Ok(Self { data, codecs })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.data.save(path)).or_raise()
    }

    fn write_minari(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        guarded(|| py.detach(|| data::write_minari(&self.data, folder)).or_raise())
    }

    fn spaces(&self) -> (&Py<PyAny>, &Py<PyAny>) {
        (&self.codecs[0].space, &self.codecs[1].space)
    }

    fn steps(&self) -> usize {
        self.data.steps()
    }

    fn episodes(&self) -> usize {
        self.data.episode_count()
    }

    fn returns<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_iter(py, self.data.returns())
    }

    fn episode<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyDict>> {
        let (obs, actions, rewards, ending) =
            self.data.episode(index).ok_or_else(|| PyIndexError::new_err(index))?;
        let episode = PyDict::new(py);
        episode.set_item("observations", self.codecs[0].write_batch(py, &obs)?)?;
        episode.set_item("actions", self.codecs[1].write_batch(py, &actions)?)?;
        episode.set_item("rewards", PyArray1::from_slice(py, rewards))?;
        episode.set_item("terminated", ending == Ending::Terminated)?;
        Ok(episode)
    }
}
