use tolman_env::{SerialVecEnv, ThreadedVecEnv, VecEnv};
use tolman_train::Evaluation;
use toml::{Table, Value};

use super::names::unknown;
use crate::{Error, Result};

/// The built-in tasks step in well under a microsecond, so a thread pays only for this many.
const ENVS_PER_THREAD: usize = 512;

/// Enough rows to make acting cheap. It is fixed, because a seed's episodes depend on it.
const EVALUATION_ENVS: usize = 16;

/// A built-in environment by name: a run file's `env` and `env_kwargs`.
#[derive(Clone, Debug, PartialEq)]
pub struct EnvConfig {
    pub(super) name: String,
    pub(super) kwargs: Table,
}

impl EnvConfig {
    /// The environment of this name, with its usual options.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), kwargs: Table::new() }
    }

    /// The same with one option set. A switch is 0 or 1.
    #[must_use]
    pub fn with(mut self, option: &str, value: f64) -> Self {
        self.kwargs.insert(option.into(), value.into());
        self
    }

    /// The environment's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes `n_envs` of them, stepped on the caller's thread.
    pub fn vector(&self, n_envs: usize) -> Result<Box<dyn VecEnv>> {
        self.vector_on(n_envs, 1)
    }

    /// Makes as many of them as suit an evaluation.
    pub fn vector_for(&self, evaluation: &Evaluation) -> Result<Box<dyn VecEnv>> {
        self.vector(evaluation.episodes.clamp(1, EVALUATION_ENVS))
    }

    /// Makes `n_envs` of them, on as many of `threads` threads as help.
    pub(crate) fn vector_on(&self, n_envs: usize, threads: usize) -> Result<Box<dyn VecEnv>> {
        if !tolman_tasks::names().any(|name| name == self.name) {
            return Err(Error::Setting(unknown("environment", &self.name, tolman_tasks::names())));
        }
        let options: Vec<_> = self.kwargs.iter().map(option).collect::<Result<_>>()?;
        let envs = SerialVecEnv::try_new(n_envs, |_| {
            tolman_tasks::make(&self.name, &options).map_err(Error::from)
        })?;
        Ok(match threads.min(n_envs / ENVS_PER_THREAD) {
            0 | 1 => Box::new(envs),
            threads => Box::new(ThreadedVecEnv::new(envs, threads)?),
        })
    }
}

fn option<'a>((name, value): (&'a String, &Value)) -> Result<(&'a str, f64)> {
    match *value {
        Value::Float(number) => Ok((name, number)),
        Value::Integer(number) => Ok((name, number as f64)),
        Value::Boolean(flag) => Ok((name, flag.into())),
        _ => Err(Error::Setting(format!(
            "env_kwargs.{name} is {value}, but must be a number, true or false"
        ))),
    }
}
