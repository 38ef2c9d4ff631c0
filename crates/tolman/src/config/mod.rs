//! The settings of a whole run, and their form as a run file.

mod agents;
mod algo;
mod any_algorithm;
mod auto;
mod built_in;
mod data;
mod decode;
mod env;
mod file;
mod foreign;
mod mistake;
mod names;
mod presets;
mod registry;
mod sweep;
mod tidy;
mod warnings;
mod write;
mod zoo;

use std::path::Path;

pub use agents::{AgentsConfig, player_named};
pub use auto::AUTO;
pub use built_in::Algo;
pub use data::DataConfig;
pub use env::{EnvConfig, EnvSource};
use file::RUN_LABEL;
pub use file::RunFile;
pub(crate) use foreign::table_of_json;
pub use presets::presets;
pub use registry::{Registered, register_algorithm, register_environment, register_game};
pub use sweep::{Sweep, SweepSettings, Trial};

use serde::{Deserialize, Serialize};
use tolman_env::{Normalize, VecEnv};
use tolman_policy::Policy;
use tolman_train::games::{Roles, SelfPlay};
use tolman_train::remote::WorkerSettings;
use tolman_train::{
    Agent, CheckpointHead, Dataset, DeviceKind, Evaluation, Settings, Trainer, fresh_seed,
};

use crate::Result;

/// Every setting of a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunConfig {
    /// The algorithm: a run file's `algo`, `[params]`, `[policy]` and `[replay]`.
    pub algo: Algo,
    /// The environment. An offline algorithm only evaluates there, and may have one with no name.
    pub env: EnvConfig,
    /// Recorded episodes to learn from.
    pub data: Option<DataConfig>,
    /// The run's length, in steps of all environments together, or offline in updates.
    pub steps: u64,
    /// The source of all randomness. Without it, a fresh one is drawn and recorded.
    pub seed: Option<u64>,
    /// How many environments step together, which for several agents are games.
    pub n_envs: usize,
    /// How many of the latest observations the networks see.
    pub frame_stack: usize,
    /// Running normalisation of observations and rewards.
    pub normalize: Normalize,
    /// Evaluation during a [`Run`](crate::Run).
    pub eval: Option<EvalConfig>,
    /// When a [`Run`](crate::Run) saves.
    pub checkpoint: CheckpointConfig,
    /// When a [`Run`](crate::Run) stops early.
    pub stop: StopConfig,
    /// Who collects for a [`Run`](crate::Run), if it does not do so itself.
    pub workers: Option<WorkerSettings>,
    /// Who learns what, in a game of several agents.
    pub agents: Option<AgentsConfig>,
    /// Self-play, in such a game.
    pub self_play: Option<SelfPlay>,
    /// Whether such a game's run file has turned `eval` off, which self-play would otherwise turn on.
    pub(crate) never_evaluates: bool,
}

/// A run file's `[eval]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EvalConfig {
    /// The steps between evaluations.
    pub every: u64,
    /// The episodes of each.
    pub episodes: usize,
    /// Whether to take the most likely actions, not random ones.
    pub deterministic: bool,
    /// The steps after which an episode is cut, as in [`Evaluation::max_steps`].
    pub max_steps: Option<u64>,
}

impl Default for EvalConfig {
    fn default() -> Self {
        Self { every: 10_000, episodes: 10, deterministic: true, max_steps: None }
    }
}

impl From<EvalConfig> for Evaluation {
    fn from(config: EvalConfig) -> Self {
        let mut evaluation = Self::new(config.episodes);
        evaluation.deterministic = config.deterministic;
        evaluation.max_steps = config.max_steps;
        evaluation
    }
}

/// A run file's `[checkpoint]`. A run always saves when it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckpointConfig {
    /// The steps between checkpoints. Without it, they come every two minutes.
    pub every: Option<u64>,
    /// How many of the latest episodes a checkpoint keeps, step by step. In a run file, `true` is 100.
    pub store_episodes: Option<usize>,
}

/// A run file's `[stop]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StopConfig {
    /// Stop when an evaluation's mean return reaches this.
    pub score: Option<f64>,
    /// Stop when more than this many evaluations in a row bring no new best.
    pub max_no_improvement_evals: Option<u64>,
    /// How many evaluations at the start do not count toward that.
    pub min_evals: Option<u64>,
    /// Stop after this long, counted anew each time the run is resumed.
    pub seconds: Option<f64>,
}

impl RunConfig {
    /// 100,000 steps in one environment, with a fresh seed.
    pub fn new(algo: Algo, env: EnvConfig) -> Self {
        Self {
            normalize: Normalize::new(algo.is_offline(), false),
            algo,
            env,
            data: None,
            steps: 100_000,
            seed: None,
            n_envs: 1,
            frame_stack: 1,
            eval: None,
            checkpoint: CheckpointConfig::default(),
            stop: StopConfig::default(),
            workers: None,
            agents: None,
            self_play: None,
            never_evaluates: false,
        }
    }

    /// The tuned settings for the pair if there are any, else the defaults.
    pub fn preset(algo: &str, env: &str) -> Result<Self> {
        RunFile::preset(algo, env).resolve()
    }

    /// The settings that a policy was trained with, if it came from a `RunConfig`. It is an error
    /// if their algorithm is neither built in nor registered.
    pub fn of_policy(policy: &Policy) -> Result<Option<Self>> {
        let Some(file) = RunFile::of_policy(policy)? else { return Ok(None) };
        Algo::of_policy(policy)?;
        file.resolve().map(Some)
    }

    /// The settings that a checkpoint was saved with. If it did not come from a `RunConfig`, the
    /// environment has no name.
    pub fn of_checkpoint(head: &CheckpointHead) -> Result<Self> {
        let algo = Algo::of_checkpoint(head)?;
        let settings = head.settings();
        let labelled = Self::of_policy(head.policy())?;
        let rest = labelled.unwrap_or_else(|| Self::new(algo.clone(), EnvConfig::new("")));
        let Settings { steps, seed, normalize, frame_stack, store_episodes, .. } = *settings;
        let checkpoint = CheckpointConfig {
            store_episodes: (store_episodes > 0).then_some(store_episodes),
            ..rest.checkpoint
        };
        Ok(Self {
            algo,
            steps,
            seed,
            n_envs: if rest.is_game() { rest.n_envs } else { head.n_envs() },
            frame_stack,
            normalize,
            checkpoint,
            ..rest
        })
    }

    /// A trainer with these settings. It writes no files and does not evaluate: that is for
    /// callbacks, or for a [`Run`](crate::Run).
    pub fn trainer(&self) -> Result<Trainer> {
        if self.is_game() {
            let games = self.env.games(self.n_envs, None)?;
            let config = self.clone().for_games(&games)?;
            let roles = Roles::new(&games, &config.casting(&games, None)?)?;
            return config.trainer_in_games(games, roles, DeviceKind::Auto);
        }
        let (envs, data) = self.surroundings(|| self.env.vector(self.n_envs))?;
        self.trainer_with(envs, data.as_ref(), DeviceKind::Auto)
    }

    /// The same in environments of your own making.
    pub fn trainer_in(&self, envs: impl VecEnv + 'static) -> Result<Trainer> {
        self.trainer_on(envs, DeviceKind::Auto)
    }

    /// The same on a device of your choice.
    pub fn trainer_on(&self, envs: impl VecEnv + 'static, device: DeviceKind) -> Result<Trainer> {
        let data = self.data.iter().find(|data| data.path.is_some());
        let data = data.map(|data| data.load(Some(&envs))).transpose()?;
        self.trainer_with(Box::new(envs), data.as_ref(), device)
    }

    pub(crate) fn trainer_with(
        &self,
        envs: Box<dyn VecEnv>,
        data: Option<&Dataset>,
        device: DeviceKind,
    ) -> Result<Trainer> {
        // A game may have several rows.
        let n_envs = if self.is_game() { self.n_envs } else { envs.n_envs() };
        let config = Self { n_envs, ..self.without_paths() }.seeded()?;
        let mut settings = Settings::new(config.steps);
        (settings.seed, settings.normalize, settings.frame_stack) =
            (config.seed, config.normalize, config.frame_stack);
        settings.device = device;
        settings.store_episodes = config.checkpoint.store_episodes.unwrap_or(0);
        settings.labels.insert(RUN_LABEL.into(), config.to_toml()?);
        let mut trainer = config.algo.settings().trainer(envs, &settings)?;
        data.iter().try_for_each(|data| trainer.agent_mut().set_data(data))?;
        Ok(trainer)
    }

    /// Makes an agent go on with this length, normalisation, store of episodes and settings of its
    /// algorithm, and record these settings in what it saves.
    pub fn apply_to(&self, agent: &mut Agent) -> Result<()> {
        let text = self.without_paths().to_toml()?;
        tolman_train::check::count("steps", self.steps)?;
        self.algo.settings().reconfigure(agent, self.normalize)?;
        if self.steps != agent.settings().steps {
            agent.set_total_steps(self.steps)?;
        }
        agent.set_store_episodes(self.checkpoint.store_episodes.unwrap_or(0));
        agent.set_label(RUN_LABEL, &text);
        Ok(())
    }

    /// The same with another number of workers, as `--workers` gives it: 0 removes the workers, and
    /// `None` changes nothing.
    #[must_use]
    pub fn with_workers(mut self, count: Option<usize>) -> Self {
        match count {
            None => {}
            Some(0) => self.workers = None,
            Some(count) => self.workers.get_or_insert_default().count = count,
        }
        self
    }

    pub(crate) fn seeded(self) -> Result<Self> {
        Ok(Self { seed: Some(self.seed.map_or_else(fresh_seed, Ok)?), ..self })
    }
}

/// Continues from a checkpoint of any built-in or registered algorithm, with the settings that it
/// holds. The device need not be the one that it was saved on.
pub fn load_trainer(
    checkpoint: impl AsRef<Path>,
    envs: impl VecEnv + 'static,
    device: DeviceKind,
) -> Result<Trainer> {
    let algo = Algo::of_checkpoint(&CheckpointHead::read(&checkpoint)?)?;
    algo.settings().load(checkpoint.as_ref(), Box::new(envs), device)
}

/// The policy of a checkpoint, [with its critic](Agent::policy_with_critic).
pub fn load_policy_with_critic(checkpoint: impl AsRef<Path>) -> Result<Policy> {
    Ok(load_agent(checkpoint)?.policy_with_critic()?)
}

/// The agent of such a checkpoint, without environments.
pub fn load_agent(checkpoint: impl AsRef<Path>) -> Result<Agent> {
    let checkpoint = checkpoint.as_ref();
    let head = CheckpointHead::read(checkpoint)?;
    Algo::of_checkpoint(&head)?.settings().load_agent(checkpoint, head.n_envs())
}
