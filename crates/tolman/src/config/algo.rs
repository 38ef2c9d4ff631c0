use std::path::Path;

use tolman_algos::{A2c, Ars, Cem, CmaEs, Dqn, Ppo, Reps, Sac, Td3, Trpo};
use tolman_env::{Normalize, VecEnv};
use tolman_train::{
    Agent, Algorithm, CheckpointHead, DeviceKind, ReplaySettings, Schedule, Settings, Trainer,
};
use toml::{Table, Value};

use super::decode::{decode, keys_of};
use super::names::{Section, overlay_defaults, unknown};
use super::write::table_of;
use crate::{Error, Result};

/// One of the built-in algorithms, with its settings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Algo {
    /// `ppo`, `ppo-lstm` and `te-ppo`.
    Ppo(Ppo),
    /// `a2c`.
    A2c(A2c),
    /// `dqn`, `qrdqn` and `rainbow`.
    Dqn(Dqn),
    /// `td3` and `ddpg`.
    Td3(Td3),
    /// `sac` and `tqc`.
    Sac(Sac),
    /// `trpo` and `npg`.
    Trpo(Trpo),
    /// `reps`.
    Reps(Reps),
    /// `cem`.
    Cem(Cem),
    /// `cma-es`.
    CmaEs(CmaEs),
    /// `ars`.
    Ars(Ars),
}

/// Evaluates an expression for whichever algorithm an [`Algo`] holds.
macro_rules! with_algorithm {
    ($algo:expr, $algorithm:ident => $body:expr) => {
        match $algo {
            Algo::Ppo($algorithm) => $body,
            Algo::A2c($algorithm) => $body,
            Algo::Dqn($algorithm) => $body,
            Algo::Td3($algorithm) => $body,
            Algo::Sac($algorithm) => $body,
            Algo::Trpo($algorithm) => $body,
            Algo::Reps($algorithm) => $body,
            Algo::Cem($algorithm) => $body,
            Algo::CmaEs($algorithm) => $body,
            Algo::Ars($algorithm) => $body,
        }
    };
}

/// A name that `algo` can take.
pub(super) struct Named {
    pub name: &'static str,
    defaults: fn() -> Algo,
    /// TOML with a table for each environment. A later text's replaces an earlier one's.
    pub presets: &'static [&'static str],
}

macro_rules! named {
    ($($name:literal: $defaults:expr, $($presets:literal),*;)*) => {
        &[$(Named {
            name: $name,
            defaults: || $defaults,
            presets: &[$(include_str!(concat!("../../presets/", $presets))),*],
        }),*]
    };
}

pub(super) const NAMED: &[Named] = named! {
    "ppo": Algo::Ppo(Ppo::default()), "ppo.toml";
    "ppo-lstm": Algo::Ppo(Ppo::recurrent()), "ppo-lstm.toml";
    "te-ppo": Algo::Ppo(Ppo::task_embedded()), "te-ppo.toml";
    "a2c": Algo::A2c(A2c::default()), "a2c.toml";
    "trpo": Algo::Trpo(Trpo::default()), "trpo.toml";
    "npg": Algo::Trpo(Trpo::npg()), "trpo.toml";
    "reps": Algo::Reps(Reps::default()), "reps.toml";
    "dqn": Algo::Dqn(Dqn::default()), "dqn.toml";
    "qrdqn": Algo::Dqn(Dqn::qrdqn()), "qrdqn.toml";
    "rainbow": Algo::Dqn(Dqn::rainbow()), "rainbow.toml";
    "ddpg": Algo::Td3(Td3::ddpg()), "td3.toml";
    "td3": Algo::Td3(Td3::default()), "td3.toml";
    "sac": Algo::Sac(Sac::default()), "sac.toml";
    "tqc": Algo::Sac(Sac::tqc()), "sac.toml", "tqc.toml";
    "cem": Algo::Cem(Cem::default()), "cem.toml";
    "cma-es": Algo::CmaEs(CmaEs::default()), "cma-es.toml";
    "ars": Algo::Ars(Ars::default()), "ars.toml";
};

/// The tables that lie inside an algorithm's settings, but at the top of a run file.
pub(super) const NESTED: [&str; 2] = ["policy", "replay"];

impl Algo {
    /// The names that a run file's `algo` can take.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|named| named.name)
    }

    /// The default settings of a name, in any letter case.
    pub fn named(name: &str) -> Result<Self> {
        let named = NAMED.iter().find(|named| named.name.eq_ignore_ascii_case(name.trim()));
        named
            .map(|named| (named.defaults)())
            .ok_or_else(|| Error::Setting(unknown("algorithm", name, Self::names())))
    }

    /// The name that saved files record. It follows from the settings.
    pub fn name(&self) -> &'static str {
        with_algorithm!(self, algorithm => algorithm.name())
    }

    /// The schedule that a run file has under this key, if there is one.
    pub fn schedule_mut(&mut self, key: &str) -> Option<&mut Schedule> {
        match (self, key) {
            (
                Self::Ppo(Ppo { learning_rate, .. })
                | Self::A2c(A2c { learning_rate, .. })
                | Self::Dqn(Dqn { learning_rate, .. })
                | Self::Td3(Td3 { learning_rate, .. })
                | Self::Sac(Sac { learning_rate, .. })
                | Self::Trpo(Trpo { learning_rate, .. })
                | Self::Reps(Reps { learning_rate, .. })
                | Self::Ars(Ars { learning_rate, .. }),
                "learning_rate",
            ) => Some(learning_rate),
            (
                Self::Td3(Td3 { critic_learning_rate, .. })
                | Self::Sac(Sac { critic_learning_rate, .. }),
                "critic_learning_rate",
            ) => critic_learning_rate.as_mut(),
            (
                Self::Dqn(Dqn { replay, .. })
                | Self::Td3(Td3 { replay, .. })
                | Self::Sac(Sac { replay, .. }),
                "beta",
            ) => Some(&mut replay.beta),
            (Self::Ppo(ppo), "clip_range") => Some(&mut ppo.clip_range),
            (Self::Ppo(ppo), "clip_range_vf") => ppo.clip_range_vf.as_mut(),
            (Self::Ars(ars), "delta_std") => Some(&mut ars.delta_std),
            (Self::Cem(cem), "extra_std") => Some(&mut cem.extra_std),
            _ => None,
        }
    }

    /// The tables of a run file that this algorithm reads, with their keys.
    pub(super) fn sections(&self) -> Vec<Section> {
        let (mut params, policy) =
            with_algorithm!(self, algorithm => (keys_of(algorithm), keys_of(&algorithm.policy)));
        let replay =
            params.contains(&"replay").then(|| ("replay", keys_of(&ReplaySettings::default())));
        params.retain(|key| !NESTED.contains(key));
        [("params", params), ("policy", policy)].into_iter().chain(replay).collect()
    }

    /// The same with the changes that a run file's `[params]`, `[policy]` and `[replay]` make.
    pub(super) fn changed(mut self, params: Table, nested: [Option<Table>; 2]) -> Result<Self> {
        let mut table = self.table()?;
        overlay_defaults(&mut table, params);
        for (name, changes) in NESTED.into_iter().zip(nested) {
            match (table.get_mut(name).and_then(Value::as_table_mut), changes) {
                (Some(own), Some(changes)) => overlay_defaults(own, changes),
                (None, Some(_)) => {
                    return Err(Error::Setting(format!("{} has no [{name}] table", self.name())));
                }
                (_, None) => {}
            }
        }
        let at_the_top = |error: Error| {
            let lift =
                |message: String, name: &str| message.replacen(&format!("params.{name}"), name, 1);
            Error::Setting(NESTED.into_iter().fold(error.to_string(), lift))
        };
        with_algorithm!(&mut self, algorithm => *algorithm = decode(Value::Table(table), "params").map_err(at_the_top)?);
        Ok(self)
    }

    /// Its settings, with the [`NESTED`] tables inside.
    pub(super) fn table(&self) -> Result<Table> {
        with_algorithm!(self, algorithm => table_of(algorithm))
    }

    pub(crate) fn trainer(&self, envs: Box<dyn VecEnv>, settings: &Settings) -> Result<Trainer> {
        Ok(with_algorithm!(self, algorithm => Trainer::new(algorithm, envs, settings))?)
    }

    pub(crate) fn reconfigure(&self, agent: &mut Agent, normalize: Normalize) -> Result<()> {
        Ok(with_algorithm!(self, algorithm => agent.reconfigure(algorithm, normalize))?)
    }

    pub(crate) fn of_checkpoint(head: &CheckpointHead) -> Result<Self> {
        let mut algo = Self::named(&head.policy().origin().algo)?;
        with_algorithm!(&mut algo, algorithm => *algorithm = head.algorithm()?);
        Ok(algo)
    }

    /// Loads a checkpoint of the same algorithm.
    pub(crate) fn load(
        &self,
        path: &Path,
        envs: Box<dyn VecEnv>,
        device: DeviceKind,
    ) -> Result<Trainer> {
        fn load_like<A: Algorithm>(
            _: &A,
            path: &Path,
            envs: Box<dyn VecEnv>,
            device: DeviceKind,
        ) -> Result<Trainer> {
            Ok(Trainer::load_on::<A>(path, envs, device)?)
        }
        with_algorithm!(self, algorithm => load_like(algorithm, path, envs, device))
    }
}
