use std::fmt::Debug;

use tolman_env::{Env, SerialVecEnv, ThreadedVecEnv, VecEnv};
use tolman_policy::Policy;
use tolman_train::Agent;
use tolman_train::games::Games;
use toml::{Table, Value};

use super::decode::decode;
use super::names::unknown;
use super::registry::environments::{self, Kind};
use super::{RUN_LABEL, RunFile, presets};
use crate::{Error, Result};

/// The built-in tasks step in well under a microsecond, so a thread pays only for this many.
const ENVS_PER_THREAD: usize = 512;

/// Before a name, it picks Gymnasium's version of a built-in environment.
const GYMNASIUM: &str = "gym:";

/// Before a name, it insists on the built-in or registered environment.
const BUILT_IN: &str = "tolman:";

/// Before the name of a module, it picks that module's game in PettingZoo's form.
const PETTINGZOO: &str = "pettingzoo:";

/// The table of a run file that holds the environment's options, and is passed on as it is.
pub(super) const KWARGS: &str = "env_kwargs";

/// A maker of environments that are neither built in nor registered, such as Gymnasium's.
pub trait EnvSource: Debug + Send + Sync {
    /// Makes `n_envs` of them.
    fn vector(&self, env: &EnvConfig, n_envs: usize) -> Result<Box<dyn VecEnv>>;

    /// The same, stepped on as many of `cores` cores as help.
    fn vector_on(&self, env: &EnvConfig, n_envs: usize, _cores: usize) -> Result<Box<dyn VecEnv>> {
        self.vector(env, n_envs)
    }

    /// Makes `count` games of several agents.
    fn games(&self, env: &EnvConfig, _count: usize) -> Result<Games> {
        Err(env.has_one_agent())
    }
}

/// An environment by name: a run file's `env` and `env_kwargs`.
#[derive(Clone, Debug, PartialEq)]
pub struct EnvConfig {
    pub(super) name: String,
    pub(super) kwargs: Table,
}

impl EnvConfig {
    /// The environment of this name, with its usual options. The names of built-in and registered
    /// ones, and of those with presets, may have any letter case.
    pub fn new(name: impl Into<String>) -> Self {
        let typed = name.into();
        let (prefix, name) = split_prefix(typed.trim());
        // A registered name must not change the spelling of one of Gymnasium's.
        let registered = environments::names().into_iter().filter(|_| prefix != GYMNASIUM);
        let mut known = (tolman_tasks::names().chain(tolman_tasks::game_names()).map(String::from))
            .chain(registered)
            .chain(presets().map(|(_, env)| env));
        let name =
            known.find(|known| known.eq_ignore_ascii_case(name)).unwrap_or_else(|| name.into());
        Self { name: format!("{prefix}{name}"), kwargs: Table::new() }
    }

    pub(super) fn with_kwargs(name: String, kwargs: Option<Table>) -> Self {
        Self { kwargs: kwargs.unwrap_or_default(), ..Self::new(name) }
    }

    /// The environment that a policy was trained in, if the policy names one. Its algorithm need
    /// not be known to this program.
    pub fn of_policy(policy: &Policy) -> Result<Option<Self>> {
        let Some(RunFile(mut file)) = RunFile::of_policy(policy)? else { return Ok(None) };
        let name = file.remove("env").map(|name| decode::<String>(name, "env")).transpose()?;
        let kwargs = file.remove(KWARGS).map(|kwargs| decode(kwargs, KWARGS)).transpose()?;
        Ok(name.filter(|name| !name.is_empty()).map(|name| Self::with_kwargs(name, kwargs)))
    }

    /// The names of the built-in environments, and then those of the registered ones.
    pub fn names() -> impl Iterator<Item = String> {
        let built_in = tolman_tasks::names().chain(tolman_tasks::game_names());
        built_in.map(String::from).chain(environments::names())
    }

    /// The same with one option set. A built-in environment's switch is 0 or 1.
    #[must_use]
    pub fn with(mut self, option: &str, value: f64) -> Self {
        self.kwargs.insert(option.into(), value.into());
        self
    }

    /// Sets one option from its text, as [`RunFile::set`] reads that.
    pub fn set(&mut self, option: &str, value: &str) -> Result<()> {
        let mut file =
            RunFile::new(Table::from_iter([(KWARGS.into(), self.kwargs.clone().into())]));
        file.set(&format!("{KWARGS}.{option}"), value)?;
        self.kwargs = decode(file.0[KWARGS].clone(), KWARGS)?;
        Ok(())
    }

    /// Makes it the environment that an agent's policies name, if they name any.
    pub fn record_in(&self, agent: &mut Agent) -> Result<()> {
        if let Some(RunFile(mut file)) = RunFile::of_policy(&agent.policy())? {
            file.extend([
                ("env".into(), self.name().into()),
                (KWARGS.into(), self.kwargs.clone().into()),
            ]);
            agent.set_label(RUN_LABEL, &file.to_string());
        }
        Ok(())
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
        is_built_in(self.own_name())
    }

    /// Whether it has several agents, so that [`games`](Self::games) makes it, and not [`vector`](Self::vector).
    pub fn is_game(&self) -> bool {
        let name = self.own_name();
        name.starts_with(PETTINGZOO)
            || tolman_tasks::game_names().any(|known| known == name)
            || matches!(environments::find(name), Some(Kind::Game(_)))
    }

    /// The name to look for among the built-in and registered ones, none of which has `gym:`.
    fn own_name(&self) -> &str {
        self.name.strip_prefix(BUILT_IN).unwrap_or(&self.name)
    }

    /// If this is Gymnasium's version of a built-in environment, the built-in one with the same
    /// options.
    pub fn built_in_twin(&self) -> Option<Self> {
        let name = self.name.strip_prefix(GYMNASIUM).filter(|name| is_built_in(name))?;
        Some(Self { name: name.into(), kwargs: self.kwargs.clone() })
    }

    /// The same, asked for pictures. Only Gymnasium's need asking.
    pub(crate) fn drawing(&self) -> Self {
        let mut env = self.clone();
        if !Self::names().any(|name| name == self.own_name()) {
            env.kwargs.insert("render_mode".into(), "rgb_array".into());
        }
        env
    }

    /// Makes `n_envs` of a built-in or registered environment, stepped on the caller's thread.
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
        let name = self.own_name();
        if self.is_game() {
            return Err(Error::Setting(format!(
                "{name} is a game of several agents, where one is needed"
            )));
        }
        if is_built_in(name) {
            let options = self.numeric_options()?;
            return vector_of(n_envs, threads, |_| Ok(tolman_tasks::make(name, &options)?));
        }
        if let Some(Kind::OneAgent(make)) = environments::find(name) {
            return vector_of(n_envs, threads, |index| make(&self.kwargs, index));
        }
        let known = Vec::from_iter(Self::names());
        let mut message = unknown("environment", name, known.iter().map(String::as_str));
        match source {
            _ if self.name.starts_with(BUILT_IN) => {}
            Some(source) => return source.vector_on(self, n_envs, threads),
            None => {
                message +=
                    ". Gymnasium's need the `tolman` command that the Python package installs"
            }
        }
        Err(Error::Setting(message))
    }

    /// Makes `count` games of several agents: built-in or registered ones, or those of a `source`.
    /// `ConnectFour-v0` gives its version for two.
    pub fn games(&self, count: usize, source: Option<&dyn EnvSource>) -> Result<Games> {
        let name = self.own_name();
        if let Some(Kind::Game(make)) = environments::find(name) {
            return Games::try_new(count, |index| make(&self.kwargs, index));
        }
        if tolman_tasks::make_game(name, &[]).is_ok() {
            let options = self.numeric_options()?;
            return Games::try_new(count, |_| Ok(tolman_tasks::make_game(name, &options)?));
        }
        match source {
            _ if !name.starts_with(PETTINGZOO) => {
                self.vector_on(1, 1, source)?;
                Err(self.has_one_agent())
            }
            Some(source) => source.games(self, count),
            None => Err(Error::Setting(
                "PettingZoo's games need the `tolman` command that the Python package installs"
                    .into(),
            )),
        }
    }

    fn has_one_agent(&self) -> Error {
        Error::Setting(format!("{} has one agent, where a game of several is needed", self.name))
    }

    fn numeric_options(&self) -> Result<Vec<(&str, f64)>> {
        self.kwargs.iter().map(option).collect()
    }
}

fn vector_of(
    n_envs: usize,
    threads: usize,
    make: impl FnMut(usize) -> Result<Box<dyn Env>>,
) -> Result<Box<dyn VecEnv>> {
    let envs = SerialVecEnv::try_new(n_envs, make)?;
    Ok(match threads.min(n_envs / ENVS_PER_THREAD) {
        0 | 1 => Box::new(envs),
        threads => Box::new(ThreadedVecEnv::new(envs, threads)?),
    })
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
