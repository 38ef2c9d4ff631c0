//! Settings cross the border as the content of a run file, in dicts and lists.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use tolman::store::Error::Kind;
use tolman::train::{CheckpointHead, DeviceKind, Error};
use tolman::{Pretrained, RunConfig, RunFile};
use toml::Table;

use crate::error::OrRaise;
use crate::policy::Policy;

pub(crate) fn run_file(settings: &Bound<'_, PyAny>) -> PyResult<RunFile> {
    let table: Table = depythonize(settings)
        .map_err(|error| PyValueError::new_err(format!("unusable settings: {error}")))?;
    RunFile::parse(&table.to_string()).or_raise()
}

pub(crate) fn resolve(settings: &Bound<'_, PyAny>) -> PyResult<RunConfig> {
    run_file(settings)?.resolve().or_raise()
}

pub(crate) fn toml_to_dict<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
    let table: Table = text.parse().map_err(|error| PyValueError::new_err(format!("{error}")))?;
    Ok(pythonize(py, &table)?)
}

pub(crate) fn to_dict<'py>(py: Python<'py>, config: &RunConfig) -> PyResult<Bound<'py, PyAny>> {
    toml_to_dict(py, &config.to_toml().or_raise()?)
}

fn bare_file(algo: &str) -> tolman::Result<RunFile> {
    let mut file = RunFile::parse("env = ''")?;
    file.set("algo", algo).map(|()| file)
}

/// An algorithm's defaults with one key changed, if it has that key and takes that value.
fn with_key(algo: &str, table: &str, key: &str, value: &str) -> Option<RunConfig> {
    let mut file = bare_file(algo).ok()?;
    file.set(&format!("{table}.{key}"), value).ok()?;
    file.resolve().ok()
}

/// The run file of an algorithm for which nothing was set.
#[pyfunction]
pub(crate) fn default_settings<'py>(py: Python<'py>, algo: &str) -> PyResult<Bound<'py, PyAny>> {
    to_dict(py, &bare_file(algo).and_then(RunFile::resolve).or_raise()?)
}

/// A run file with the networks that the weights in a file need.
#[pyfunction]
pub(crate) fn shaped_for<'py>(
    settings: &Bound<'py, PyAny>,
    path: PathBuf,
) -> PyResult<Bound<'py, PyAny>> {
    let mut file = run_file(settings)?;
    Pretrained::open(path, None).and_then(|first| first.shape(&mut file)).or_raise()?;
    to_dict(settings.py(), &file.resolve().or_raise()?)
}

/// Whether a file holds a policy that was learned from data alone.
#[pyfunction]
pub(crate) fn is_clone(path: PathBuf) -> bool {
    Pretrained::open(path, None).is_ok_and(|first| first.is_clone())
}

/// Whether a key is a setting that can be turned off.
#[pyfunction]
pub(crate) fn is_optional(algo: &str, table: &str, key: &str) -> bool {
    with_key(algo, table, key, "none").is_some()
}

/// Whether a key is a setting that can follow a function of the run's progress.
#[pyfunction]
pub(crate) fn is_schedule(algo: &str, table: &str, key: &str) -> bool {
    with_key(algo, table, key, "0.0").is_some_and(|mut run| run.algo.schedule_mut(key).is_some())
}

/// Refuses a name that is no kind of device, whether or not this build has that kind.
#[pyfunction]
pub(crate) fn check_device(name: &str) -> PyResult<()> {
    name.parse::<DeviceKind>().map(drop).or_raise()
}

/// The settings and the policy of a checkpoint.
#[pyfunction]
pub(crate) fn checkpoint_settings(
    py: Python<'_>,
    path: PathBuf,
) -> PyResult<(Bound<'_, PyAny>, Policy)> {
    let head = match CheckpointHead::read(&path) {
        Err(error @ Error::File(Kind { .. })) if tolman::policy::Policy::load(&path).is_ok() => {
            return Err(PyValueError::new_err(format!(
                "{error}; `tolman.Policy.load` reads it for acting"
            )));
        }
        head => head.or_raise()?,
    };
    Ok((
        to_dict(py, &RunConfig::of_checkpoint(&head).or_raise()?)?,
        Policy::new(py, head.policy().clone())?,
    ))
}
