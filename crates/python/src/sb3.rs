//! The files and arguments of Stable-Baselines3.

use std::collections::BTreeMap;
use std::path::PathBuf;

use numpy::{AllowTypeChange, PyArray1, PyArrayDyn, PyArrayLikeDyn, PyArrayMethods};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use tolman::import::{self, Tensor, Tensors, VecNormalize};
use tolman::sb3;
use tolman::spaces::transform::Preparer;
use toml::Table;

use crate::codec::Codec;
use crate::error::{OrRaise, guarded};
use crate::policy::Policy;
use crate::settings::to_dict;

pub(crate) type Arrays<'py> = BTreeMap<String, Bound<'py, PyArrayDyn<f32>>>;
pub(crate) type GivenArrays<'py> = BTreeMap<String, PyArrayLikeDyn<'py, f32, AllowTypeChange>>;

pub(crate) fn to_arrays<'py>(py: Python<'py>, tensors: &Tensors) -> PyResult<Arrays<'py>> {
    let array = |own: &Tensor| PyArray1::from_slice(py, &own.values).reshape(&own.shape[..]);
    tensors.iter().map(|(name, own)| Ok((name.clone(), array(own)?))).collect()
}

pub(crate) fn to_tensors(arrays: GivenArrays<'_>) -> Tensors {
    let tensors = arrays.into_iter().map(|(name, array)| {
        let array = array.as_array();
        (name, Tensor { shape: array.shape().into(), values: array.iter().copied().collect() })
    });
    tensors.collect()
}

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Sb3Model(pub import::Sb3Model);

#[pymethods]
impl Sb3Model {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        guarded(|| py.detach(|| import::Sb3Model::open(path)).or_raise()).map(Self)
    }

    /// Its run file, and what took the place of each schedule that could not be read.
    fn settings<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, BTreeMap<String, String>)> {
        let config = sb3::run_file(&self.0).and_then(tolman::RunFile::resolve).or_raise()?;
        Ok((to_dict(py, &config)?, self.0.settings().or_raise()?.unread))
    }

    fn spaces(&self, py: Python<'_>) -> PyResult<(Py<PyAny>, Py<PyAny>)> {
        let observations = Codec::of_layout(py, self.0.preparer().or_raise()?.raw_layout())?;
        Ok((observations.space, Codec::of_layout(py, self.0.action_layout())?.space))
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys()
    }

    fn tensors<'py>(&self, py: Python<'py>) -> PyResult<Arrays<'py>> {
        to_arrays(py, self.0.tensors())
    }

    fn own_extractor<'py>(&self, py: Python<'py>) -> PyResult<Option<(&str, Bound<'py, PyAny>)>> {
        self.0
            .own_extractor()
            .map(|(class, kwargs)| Ok((class, pythonize(py, &kwargs)?)))
            .transpose()
    }

    #[getter]
    fn is_masked(&self) -> bool {
        self.0.is_masked()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().into()
    }

    #[getter]
    fn normalizer_warning(&self) -> Option<String> {
        self.0.normalizer_warning()
    }

    /// Its actor alone.
    fn policy(&self, py: Python<'_>) -> PyResult<Policy> {
        Policy::new(
            py,
            guarded(|| self.0.preparer().and_then(|own| self.0.policy(own)).or_raise())?,
        )
    }
}

#[pyfunction]
fn is_sb3_zip(path: PathBuf) -> bool {
    sb3::is_zip(path)
}

/// The fields of a pickled `VecNormalize`.
#[pyfunction]
fn read_vec_normalize(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
    Ok(pythonize(py, &guarded(|| VecNormalize::open(path).or_raise())?)?)
}

#[pyfunction]
fn policy_defaults<'py>(
    py: Python<'py>,
    name: &str,
    algo: &str,
    encoder: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize(py, &sb3::policy_defaults(name, algo, encoder).or_raise()?)?)
}

/// The `memory` that some `policy_kwargs` make.
#[pyfunction]
fn memory_of<'py>(kwargs: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let mut table: Table = depythonize(kwargs)?;
    sb3::take_memory(&mut table).or_raise()?;
    Ok(pythonize(kwargs.py(), &table.get("memory"))?)
}

/// The space of what a network reads of these observations.
#[pyfunction]
fn prepared_space(space: &Bound<'_, PyAny>, frame_stack: usize) -> PyResult<Py<PyAny>> {
    let preparer = Preparer::new(&Codec::of_space(space)?.layout, frame_stack).or_raise()?;
    Ok(Codec::of_layout(space.py(), preparer.layout())?.space)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Sb3Model>()?;
    module.add_function(wrap_pyfunction!(is_sb3_zip, module)?)?;
    module.add_function(wrap_pyfunction!(memory_of, module)?)?;
    module.add_function(wrap_pyfunction!(policy_defaults, module)?)?;
    module.add_function(wrap_pyfunction!(prepared_space, module)?)?;
    module.add_function(wrap_pyfunction!(read_vec_normalize, module)?)
}
