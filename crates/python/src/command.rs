//! The `tolman` command, with Gymnasium's environments.

use std::ffi::OsString;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyList;
use tolman::env::VecEnv;
use tolman::{EnvConfig, EnvSource, Error, Result};

use crate::envs::PythonEnvs;
use crate::error::guarded;
use crate::settings::toml_to_dict;

#[derive(Debug)]
struct Gymnasium;

impl EnvSource for Gymnasium {
    fn vector(&self, env: &EnvConfig, n_envs: usize) -> Result<Box<dyn VecEnv>> {
        let made = Python::attach(|py| {
            let arguments = (env.bare_name(), n_envs, toml_to_dict(py, &env.options_toml())?);
            let envs = py.import("tolman._command")?.call_method1("make_envs", arguments)?;
            PythonEnvs::new(&envs, PyList::empty(py).unbind(), true)
        });
        match made {
            Ok(envs) => Ok(Box::new(envs)),
            Err(error) => Err(Error::Setting(format!("cannot make {:?}: {error}", env.name()))),
        }
    }
}

/// Runs a command line and returns its exit status.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, args: Vec<OsString>) -> PyResult<u8> {
    guarded(|| Ok(py.detach(|| tolman_cli::run_with(args, Some(Arc::new(Gymnasium))))))
}
