//! An algorithm by its name, and its tables in a run file.

use tolman_policy::Policy;
use tolman_train::CheckpointHead;
use toml::{Table, Value};

use super::Algo;
use super::any_algorithm::NESTED;
use super::built_in::NAMED;
use super::decode::NONE;
use super::names::{Section, overlay_defaults, unknown};
use super::registry::algorithms;
use crate::{Error, Result};

impl Algo {
    /// The names that a run file's `algo` can take: the built-in ones, and then the registered.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|named| named.name).chain(algorithms::names())
    }

    /// The default settings of a name, in any letter case.
    pub fn named(name: &str) -> Result<Self> {
        Self::find(name).ok_or_else(|| {
            Error::Setting(unknown("algorithm", name, Self::names().chain([super::AUTO])))
        })
    }

    fn find(name: &str) -> Option<Self> {
        let name = name.trim();
        match NAMED.iter().find(|named| named.name.eq_ignore_ascii_case(name)) {
            Some(named) => Some((named.defaults)()),
            None => algorithms::find(name).map(Self::Registered),
        }
    }

    /// The name that saved files record. It follows from the settings.
    pub fn name(&self) -> &'static str {
        self.settings().name()
    }

    /// Whether it learns from data alone.
    pub fn is_offline(&self) -> bool {
        self.settings().is_offline()
    }

    /// The tables of a run file that this algorithm reads, with their keys.
    pub(super) fn sections(&self) -> Vec<Section> {
        let settings = self.settings();
        let keys = settings.keys(&[]).unwrap_or_default().iter().copied();
        let (nested, params): (Vec<_>, Vec<_>) = keys.partition(|key| NESTED.contains(key));
        let section = |name| Some((name, settings.keys(&[name])?.to_vec()));
        [("params", params)].into_iter().chain(nested.into_iter().filter_map(section)).collect()
    }

    /// The same with the changes that a run file's `[params]`, `[policy]` and `[replay]` make.
    pub(super) fn changed(mut self, params: Table, nested: [Option<Table>; 2]) -> Result<Self> {
        let mut table = self.settings().table()?;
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
        self.settings_mut().read_table(table)?;
        Ok(self)
    }

    /// Its settings as a run file must give them, with the [`NESTED`] tables inside.
    pub(crate) fn written(&self) -> Result<Table> {
        let name = self.name();
        let defaults = Self::find(name).ok_or_else(|| {
            Error::Setting(format!(
                "these settings have the name `{name}`, which must be registered too"
            ))
        })?;
        let mut table = self.settings().table()?;
        mark_turned_off(&mut table, defaults.settings().table()?);
        Ok(table)
    }

    /// The default settings of the algorithm that trained a policy.
    pub(super) fn of_policy(policy: &Policy) -> Result<Self> {
        let name = &policy.origin().algo;
        Self::find(name).ok_or_else(|| {
            Error::Setting(format!(
                "the file was saved by the algorithm `{}`, which is not built in; use a program \
                 that gives it to `tolman::register_algorithm`",
                name.escape_debug()
            ))
        })
    }

    pub(super) fn of_checkpoint(head: &CheckpointHead) -> Result<Self> {
        let mut algo = Self::of_policy(head.policy())?;
        algo.settings_mut().read_checkpoint(head)?;
        Ok(algo)
    }
}

/// TOML leaves out an optional setting that is off, and reading would then bring its default back.
fn mark_turned_off(table: &mut Table, defaults: Table) {
    for (key, default) in defaults {
        if let (Value::Table(own), Value::Table(default)) =
            (table.entry(key).or_insert_with(|| NONE.into()), default)
        {
            mark_turned_off(own, default);
        }
    }
}
