//! The environments that a trainer sees: Python's, built-in ones, or none.

mod absent;
mod goal;
mod outcome;
mod vector;

pub(crate) use absent::no_envs;
pub(crate) use outcome::infos_of;
use pyo3::prelude::*;
use pyo3::types::PyList;
use tolman::env::VecEnv;
use tolman::train::remote::PlaceholderEnv;
pub(crate) use vector::PythonEnvs;

use crate::builtin::BuiltinEnvs;
use crate::games::Seating;

/// What Rust steps for some environments of Python's, which `infos` will hold the latest of.
pub(crate) fn vector(envs: &Bound<'_, PyAny>, infos: &Py<PyList>) -> PyResult<Box<dyn VecEnv>> {
    if let Ok(built_in) = envs.cast::<BuiltinEnvs>() {
        return Ok(Box::new(built_in.get().envs.clone()));
    }
    if let Ok(seating) = envs.cast::<Seating>() {
        return Ok(Box::new(seating.get().placeholder(envs.py())?));
    }
    if let Ok(example) = envs.getattr("_example_for_workers") {
        let n_envs = envs.getattr("num_envs")?.extract()?;
        return Ok(Box::new(PlaceholderEnv::for_workers(&vector(&example, infos)?, n_envs)));
    }
    Ok(Box::new(PythonEnvs::new(envs, infos.clone_ref(envs.py()), false)?))
}
