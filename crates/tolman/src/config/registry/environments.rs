use std::sync::Arc;

use serde::de::DeserializeOwned;
use tolman_env::{Env, EnvResult, MultiAgentEnv};
use toml::Table;

use super::Registry;
use crate::Result;
use crate::config::decode::decode;
use crate::config::env::KWARGS;

/// Makes one environment from a run file's `env_kwargs`. Errors name it by its index in the vector.
type Maker<E> = Arc<dyn Fn(&Table, usize) -> Result<Box<E>> + Send + Sync>;

#[derive(Clone)]
pub(in crate::config) enum Kind {
    OneAgent(Maker<dyn Env>),
    Game(Maker<dyn MultiAgentEnv>),
}

static ENVIRONMENTS: Registry<String, Kind> = Registry::new("environment");

/// Adds an environment of your own to those that run files, run folders and the command line know.
///
/// `make` is called once for each environment of a vector. It takes the run file's `env_kwargs` as
/// any type that serde can read from a table, or as `()` if there are no options. Unknown keys are
/// refused. It is an error if the name is taken.
///
/// ```
/// use tolman::prelude::*;
/// use tolman::tasks::CartPole;
///
/// #[derive(serde::Deserialize)]
/// struct Options {
///     limit: Option<u64>,
/// }
///
/// tolman::register_environment("ShortPole-v0", |options: Options| {
///     Ok(TimeLimit::new(CartPole::default(), options.limit.unwrap_or(50)))
/// })?;
/// let envs = EnvConfig::new("ShortPole-v0").with("limit", 20.0).vector(4)?;
/// # Ok::<(), tolman::Error>(())
/// ```
pub fn register_environment<K: DeserializeOwned, E: Env + 'static>(
    name: &str,
    make: impl Fn(K) -> EnvResult<E> + Send + Sync + 'static,
) -> Result<()> {
    add(
        name,
        Kind::OneAgent(Arc::new(move |kwargs, index| Ok(Box::new(made(&make, kwargs, index)?)))),
    )
}

/// Like [`register_environment`], for an environment of several agents.
pub fn register_game<K: DeserializeOwned, E: MultiAgentEnv + 'static>(
    name: &str,
    make: impl Fn(K) -> EnvResult<E> + Send + Sync + 'static,
) -> Result<()> {
    add(name, Kind::Game(Arc::new(move |kwargs, index| Ok(Box::new(made(&make, kwargs, index)?)))))
}

fn add(name: &str, kind: Kind) -> Result<()> {
    ENVIRONMENTS.add(name.into(), kind, tolman_tasks::names().chain(tolman_tasks::game_names()))
}

fn made<K: DeserializeOwned, E>(
    make: impl Fn(K) -> EnvResult<E>,
    kwargs: &Table,
    index: usize,
) -> Result<E> {
    let made = make(decode(kwargs.clone().into(), KWARGS)?);
    Ok(made.map_err(|cause| tolman_env::Error::Failed { env: index, cause })?)
}

pub(in crate::config) fn names() -> Vec<String> {
    ENVIRONMENTS.names()
}

pub(in crate::config) fn find(name: &str) -> Option<Kind> {
    ENVIRONMENTS.find(name)
}
