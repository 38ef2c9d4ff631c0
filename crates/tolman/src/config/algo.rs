use std::path::Path;

use tolman_algos::{A2c, Ppo};
use tolman_env::VecEnv;
use tolman_train::{Algorithm, Settings, Trainer};
use toml::{Table, Value};

use super::decode::decode;
use super::names::unknown;
use super::table_of;
use crate::{Error, Result};

/// Defines [`Algo`] over a list of algorithms, each with its file of presets.
macro_rules! algorithms {
    ($($algorithm:ident: $presets:literal),* $(,)?) => {
        /// One of the built-in algorithms, with its settings.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Algo {
            $(
                #[doc = concat!("See [`", stringify!($algorithm), "`].")]
                $algorithm($algorithm),
            )*
        }

        /// Each algorithm's name, and its presets as a table per environment.
        pub(super) const PRESETS: &[(&str, &str)] =
            &[$(($algorithm::NAME, include_str!(concat!("../../presets/", $presets)))),*];

        impl Algo {
            /// The name that run files and saved files use.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$algorithm(_) => $algorithm::NAME,)*
                }
            }

            pub(super) fn decode(name: &str, params: Table, policy: Table) -> Result<Self> {
                if params.contains_key("policy") {
                    return Err(Error::Setting("params.policy: the networks' settings go in [policy]".into()));
                }
                $(if name.eq_ignore_ascii_case($algorithm::NAME) {
                    let mut algorithm: $algorithm = decode(Value::Table(params), "params")?;
                    algorithm.policy = decode(Value::Table(policy), "policy")?;
                    return Ok(Self::$algorithm(algorithm));
                })*
                Err(Error::Setting(unknown("algorithm", name, Self::names())))
            }

            /// Its settings, with the networks' under `policy`.
            pub(super) fn table(&self) -> Result<Table> {
                match self {
                    $(Self::$algorithm(algorithm) => table_of(algorithm),)*
                }
            }

            pub(crate) fn trainer(&self, envs: Box<dyn VecEnv>, settings: &Settings) -> Result<Trainer> {
                match self {
                    $(Self::$algorithm(algorithm) => Ok(Trainer::new(algorithm, envs, settings)?),)*
                }
            }

            /// Loads a checkpoint of the same algorithm.
            pub(crate) fn load(&self, path: &Path, envs: Box<dyn VecEnv>) -> Result<Trainer> {
                match self {
                    $(Self::$algorithm(_) => Ok(Trainer::load::<$algorithm>(path, envs)?),)*
                }
            }
        }
    };
}

algorithms! {
    Ppo: "ppo.toml",
    A2c: "a2c.toml",
}

impl Algo {
    /// The names that `algo` can take.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|(name, _)| *name)
    }
}
