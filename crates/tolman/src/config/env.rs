use std::fmt::Debug;

use tolman_env::{SerialVecEnv, ThreadedVecEnv, VecEnv};
use toml::{Table, Value};

use super::names::unknown;
use super::presets;
use crate::{Error, Result};

/// The built-in tasks step in well under a microsecond, so a thread pays only for this many.
const ENVS_PER_THREAD: usize = 512;

/// Before a name, it picks Gymnasium's version of a built-in environment.
const GYMNASIUM: &str = "gym:";

/// Before a name, it insists on the built-in environment.
const BUILT_IN: &str = "tolman:";

/// A maker of environments that are not built in, such as Gymnasium's.
pub trait EnvSource: Debug + Send + Sync {
    /// Makes `n_envs` of them.
    fn vector(&self, env: &EnvConfig, n_envs: usize) -> Result<Box<dyn VecEnv>>;
}

/// An environment by name: a run file's `env` and `env_kwargs`.
#[derive(Clone, Debug, PartialEq)]
pub struct EnvConfig {
    pub(super) name: String,
    pub(super) kwargs: Table,
}

impl EnvConfig {
    /// The environment of this name, with its usual options. The names of built-in ones and of
    /// those with presets may have any letter case.
    pub fn new(name: impl Into<String>) -> Self {
        let typed = name.into();
        let (prefix, name) = split_prefix(typed.trim());
        let mut known =
            tolman_tasks::names().map(String::from).chain(presets().map(|(_, env)| env));
        let name =
            known.find(|known| known.eq_ignore_ascii_case(name)).unwrap_or_else(|| name.into());
        Self { name: format!("{prefix}{name}"), kwargs: Table::new() }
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

    /// Its name without any `gym:` or `tolman:`.
    pub fn bare_name(&self) -> &str {
        bare(&self.name)
    }

    /// Its options, as a TOML table.
    pub fn options_toml(&self) -> String {
        self.kwargs.to_string()
    }

    /// Whether [`tasks::make`](tolman_tasks::make) makes it, under its [bare
    /// name](Self::bare_name).
    pub fn is_built_in(&self) -> bool {
        is_built_in(self.name.strip_prefix(BUILT_IN).unwrap_or(&self.name))
    }

    /// If this is Gymnasium's version of a built-in environment, the built-in one with the same
    /// options.
    pub fn built_in_twin(&self) -> Option<Self> {
        let name = self.name.strip_prefix(GYMNASIUM).filter(|name| is_built_in(name))?;
        Some(Self { name: name.into(), kwargs: self.kwargs.clone() })
    }

    /// The same, asked for pictures. A built-in environment always has them.
    pub(crate) fn drawing(&self) -> Self {
        let mut env = self.clone();
        if !self.is_built_in() {
            env.kwargs.insert("render_mode".into(), "rgb_array".into());
        }
        env
    }

    /// Makes `n_envs` of a built-in environment, stepped on the caller's thread.
    pub fn vector(&self, n_envs: usize) -> Result<Box<dyn VecEnv>> {
        self.vector_on(n_envs, 1, None)
    }

    /// Makes `n_envs` of them, on as many of `threads` threads as help.
    pub(crate) fn vector_on(
        &self,
        n_envs: usize,
        threads: usize,
        source: Option<&dyn EnvSource>,
    ) -> Result<Box<dyn VecEnv>> {
        let name = self.name.strip_prefix(BUILT_IN).unwrap_or(&self.name);
        if !is_built_in(name) {
            let mut message = unknown("environment", name, tolman_tasks::names());
            match source {
                _ if self.name.starts_with(BUILT_IN) => {}
                Some(source) => return source.vector(self, n_envs),
                None => {
                    message +=
                        ". Gymnasium's need the `tolman` command that the Python package installs"
                }
            }
            return Err(Error::Setting(message));
        }
        let options: Vec<_> = self.kwargs.iter().map(option).collect::<Result<_>>()?;
        let envs = SerialVecEnv::try_new(n_envs, |_| {
            tolman_tasks::make(name, &options).map_err(Error::from)
        })?;
        Ok(match threads.min(n_envs / ENVS_PER_THREAD) {
            0 | 1 => Box::new(envs),
            threads => Box::new(ThreadedVecEnv::new(envs, threads)?),
        })
    }
}

pub(super) fn bare(name: &str) -> &str {
    split_prefix(name).1
}

fn split_prefix(name: &str) -> (&'static str, &str) {
    let starts = |prefix: &&str| {
        name.get(..prefix.len()).is_some_and(|own| own.eq_ignore_ascii_case(prefix))
    };
    let prefix = [GYMNASIUM, BUILT_IN].into_iter().find(starts).unwrap_or("");
    (prefix, &name[prefix.len()..])
}

fn is_built_in(name: &str) -> bool {
    tolman_tasks::names().any(|known| known == name)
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
