//! The `tolman` command, with Gymnasium's and PettingZoo's environments and Ray.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use pyo3::exceptions::PyFileExistsError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use tolman::env::VecEnv;
use tolman::train::games::Games;
use tolman::train::remote::{Transport, WorkerSettings};
use tolman::{EnvConfig, EnvSource, Error, Result, Sweep, WorkerSource};
use tolman_cli::Host;

use crate::envs::PythonEnvs;
use crate::error::guarded;
use crate::games::python_games;
use crate::remote::PythonTransport;
use crate::settings::toml_to_dict;

#[derive(Debug)]
pub(crate) struct Gymnasium;

impl EnvSource for Gymnasium {
    fn vector(&self, env: &EnvConfig, n_envs: usize) -> Result<Box<dyn VecEnv>> {
        self.vector_on(env, n_envs, 1)
    }

    fn vector_on(&self, env: &EnvConfig, n_envs: usize, cores: usize) -> Result<Box<dyn VecEnv>> {
        let made = Python::attach(|py| {
            let options = toml_to_dict(py, &env.options_toml())?;
            let arguments = (env.bare_name(), n_envs, options, cores);
            let envs = py.import("tolman._command")?.call_method1("make_envs", arguments)?;
            PythonEnvs::new(&envs, PyList::empty(py).unbind(), true)
        });
        match made {
            Ok(envs) => Ok(Box::new(envs)),
            Err(error) => Err(cannot_make(env, &error)),
        }
    }

    fn games(&self, env: &EnvConfig, count: usize) -> Result<Games> {
        let made = Python::attach(|py| {
            let arguments = (env.name(), count, toml_to_dict(py, &env.options_toml())?);
            let adaptors = py.import("tolman._command")?.call_method1("make_games", arguments)?;
            python_games(&adaptors.extract::<Vec<_>>()?, true)
        });
        made.map_err(|error| cannot_make(env, &error))
    }
}

fn cannot_make(env: &EnvConfig, error: &PyErr) -> Error {
    Error::Setting(format!("cannot make {:?}: {error}", env.name()))
}

/// Calls one of the command's helpers, whose exceptions are meant for people to read.
fn ask<T>(call: impl FnOnce(&Bound<'_, PyModule>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        py.import("tolman._command").and_then(|helpers| call(&helpers)).map_err(|error| {
            let message = error.value(py).to_string();
            match error.is_instance_of::<PyFileExistsError>(py) {
                true => Error::Folder(message),
                false => Error::Setting(message),
            }
        })
    })
}

#[derive(Debug)]
struct Ray;

impl WorkerSource for Ray {
    fn transport(&self, env: &EnvConfig, settings: &WorkerSettings) -> Result<Box<dyn Transport>> {
        ask(|helpers| {
            let options = toml_to_dict(helpers.py(), &env.options_toml())?;
            let arguments = (env.bare_name(), env.is_built_in(), options, settings.cpus);
            Ok(Box::new(PythonTransport(
                helpers.call_method1("make_transport", arguments)?.unbind(),
            )) as _)
        })
    }
}

struct Package;

impl Host for Package {
    fn env_source(&self) -> Arc<dyn EnvSource> {
        Arc::new(Gymnasium)
    }

    fn command(&self) -> Option<Vec<OsString>> {
        ask(|helpers| helpers.call_method0("command")?.extract()).ok()
    }

    fn connect(&self, address: Option<&str>, cpus: f64) -> Result<Arc<dyn WorkerSource>> {
        ask(|helpers| helpers.call_method1("connect", (address, cpus)).map(drop))?;
        Ok(Arc::new(Ray))
    }

    fn tune(&self, sweep: Sweep, out: Option<&Path>, verbose: bool) -> Result<Option<String>> {
        ask(|helpers| {
            let plan = crate::sweep::to_dict(helpers.py(), sweep)?;
            helpers.call_method1("tune", (plan, out, verbose))?.extract()
        })
    }
}

/// Runs a command line and returns its exit status.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, args: Vec<OsString>) -> PyResult<u8> {
    guarded(|| Ok(py.detach(|| tolman_cli::run_with(args, Some(&Package)))))
}
