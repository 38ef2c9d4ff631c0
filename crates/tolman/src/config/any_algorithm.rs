//! The settings of an algorithm whose type is known only when the program runs.

use std::any::Any;
use std::path::Path;

use tolman_env::{Normalize, VecEnv};
use tolman_train::games::{Games, Roles};
use tolman_train::{Agent, Algorithm, CheckpointHead, DeviceKind, Settings, Trainer};
use toml::Table;

use super::decode::{keys_of, try_decode};
use super::write::table_of;
use crate::Result;

/// The tables that lie inside an algorithm's settings, but at the top of a run file.
pub(super) const NESTED: [&str; 2] = ["policy", "replay"];

/// What a run needs of an [`Algorithm`], which cannot be a trait object itself.
pub(super) trait AnyAlgorithm: Any + Send + Sync {
    fn boxed(&self) -> Box<dyn AnyAlgorithm>;

    fn name(&self) -> &'static str;

    fn is_offline(&self) -> bool;

    /// The keys of the settings, or of the table that `path` leads to within them.
    fn keys(&self, path: &[&str]) -> Option<&'static [&'static str]>;

    /// The settings, with the [`NESTED`] tables inside.
    fn table(&self) -> Result<Table>;

    /// Takes the settings of such a table.
    fn read_table(&mut self, table: Table) -> Result<()>;

    /// Takes the settings that a checkpoint holds.
    fn read_checkpoint(&mut self, head: &CheckpointHead) -> Result<()>;

    fn trainer(&self, envs: Box<dyn VecEnv>, settings: &Settings) -> Result<Trainer>;

    fn play_in(&self, trainer: &mut Trainer, games: Games, roles: Roles) -> Result<()>;

    fn reconfigure(&self, agent: &mut Agent, normalize: Normalize) -> Result<()>;

    /// Loads a checkpoint of the same algorithm.
    fn load(&self, path: &Path, envs: Box<dyn VecEnv>, device: DeviceKind) -> Result<Trainer>;

    /// The same without environments, on the CPU.
    fn load_agent(&self, path: &Path, n_envs: usize) -> Result<Agent>;
}

impl<A: Algorithm + Clone + Send + Sync + 'static> AnyAlgorithm for A {
    fn boxed(&self) -> Box<dyn AnyAlgorithm> {
        Box::new(self.clone())
    }

    fn name(&self) -> &'static str {
        Algorithm::name(self)
    }

    fn is_offline(&self) -> bool {
        Algorithm::is_offline(self)
    }

    fn keys(&self, path: &[&str]) -> Option<&'static [&'static str]> {
        keys_of::<A>(path)
    }

    fn table(&self) -> Result<Table> {
        table_of(self)
    }

    fn read_table(&mut self, table: Table) -> Result<()> {
        *self = try_decode(table.into()).map_err(|mistake| {
            let is_nested = mistake.first_key().is_some_and(|key| NESTED.contains(&key));
            mistake.under(if is_nested { "" } else { "params" })
        })?;
        Ok(())
    }

    fn read_checkpoint(&mut self, head: &CheckpointHead) -> Result<()> {
        *self = head.algorithm()?;
        Ok(())
    }

    fn trainer(&self, envs: Box<dyn VecEnv>, settings: &Settings) -> Result<Trainer> {
        Ok(Trainer::new(self, envs, settings)?)
    }

    fn play_in(&self, trainer: &mut Trainer, games: Games, roles: Roles) -> Result<()> {
        Ok(trainer.play_in(self, games, roles)?)
    }

    fn reconfigure(&self, agent: &mut Agent, normalize: Normalize) -> Result<()> {
        Ok(agent.reconfigure(self, normalize)?)
    }

    fn load(&self, path: &Path, envs: Box<dyn VecEnv>, device: DeviceKind) -> Result<Trainer> {
        Ok(Trainer::load_on::<A>(path, envs, device)?)
    }

    fn load_agent(&self, path: &Path, n_envs: usize) -> Result<Agent> {
        Ok(Agent::load_on::<A>(path, n_envs, DeviceKind::Cpu)?)
    }
}
