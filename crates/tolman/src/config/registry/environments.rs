use std::sync::Arc;

use serde::de::DeserializeOwned;
use tolman_env::{Env, EnvResult};
use toml::Table;

use super::Registry;
use crate::Result;
use crate::config::decode::decode;
use crate::config::env::KWARGS;

/// Makes one environment from a run file's `env_kwargs`. Errors name it by its index in the vector.
type Maker = Arc<dyn Fn(&Table, usize) -> Result<Box<dyn Env>> + Send + Sync>;

static ENVIRONMENTS: Registry<String, Maker> = Registry::new("environment");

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
    let maker: Maker = Arc::new(move |kwargs, index| {
        let made = make(decode(kwargs.clone().into(), KWARGS)?);
        Ok(Box::new(made.map_err(|cause| tolman_env::Error::Failed { env: index, cause })?))
    });
    ENVIRONMENTS.add(name.into(), maker, tolman_tasks::names())
}

pub(in crate::config) fn names() -> Vec<String> {
    ENVIRONMENTS.names()
}

pub(in crate::config) fn find(name: &str) -> Option<Maker> {
    ENVIRONMENTS.find(name)
}
