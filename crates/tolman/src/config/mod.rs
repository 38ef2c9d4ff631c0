//! The settings of a whole run, and their form as a run file.

mod algo;
mod decode;
mod env;
mod file;
mod names;
mod sweep;
mod tidy;
mod warnings;

pub use algo::Algo;
pub use env::{EnvConfig, EnvSource};
pub use file::{RunFile, presets};
use std::path::Path;
pub use sweep::{Sweep, SweepSettings, Trial};

use serde::{Deserialize, Serialize};
use tolman_env::{Normalize, VecEnv};
use tolman_policy::Policy;
use tolman_train::remote::WorkerSettings;
use tolman_train::{Agent, CheckpointHead, DeviceKind, Settings, Trainer, fresh_seed};
use toml::{Table, Value};

use crate::{Error, Result};

/// The label under which policies and checkpoints keep their run file.
const RUN_LABEL: &str = "run";

/// Every setting of a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunConfig {
    /// The algorithm: a run file's `algo`, `[params]`, `[policy]` and `[replay]`.
    pub algo: Algo,
    /// The environment.
    pub env: EnvConfig,
    /// The run's length, in steps of all environments together.
    pub steps: u64,
    /// The source of all randomness. Without it, a fresh one is drawn and recorded.
    pub seed: Option<u64>,
    /// How many environments step together.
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
}

impl Default for EvalConfig {
    fn default() -> Self {
        Self { every: 10_000, episodes: 10, deterministic: true }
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
            algo,
            env,
            steps: 100_000,
            seed: None,
            n_envs: 1,
            frame_stack: 1,
            normalize: Normalize::default(),
            eval: None,
            checkpoint: CheckpointConfig::default(),
            stop: StopConfig::default(),
            workers: None,
        }
    }

    /// The tuned settings for the pair if there are any, else the defaults.
    pub fn preset(algo: &str, env: &str) -> Result<Self> {
        RunFile::preset(algo, env).resolve()
    }

    /// The settings that a policy was trained with, if it came from a `RunConfig`.
    pub fn of_policy(policy: &Policy) -> Result<Option<Self>> {
        policy
            .origin()
            .labels
            .get(RUN_LABEL)
            .map(|text| RunFile::parse(text)?.resolve())
            .transpose()
    }

    /// The settings that a checkpoint was saved with. If it did not come from a `RunConfig`, the
    /// environment has no name.
    pub fn of_checkpoint(head: &CheckpointHead) -> Result<Self> {
        let (algo, settings) = (Algo::of_checkpoint(head)?, head.settings());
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
            n_envs: head.n_envs(),
            frame_stack,
            normalize,
            checkpoint,
            ..rest
        })
    }

    /// A trainer with these settings. It writes no files and does not evaluate: that is for
    /// callbacks, or for a [`Run`](crate::Run).
    pub fn trainer(&self) -> Result<Trainer> {
        self.trainer_in(self.env.vector(self.n_envs)?)
    }

    /// The same in environments of your own making.
    pub fn trainer_in(&self, envs: impl VecEnv + 'static) -> Result<Trainer> {
        self.trainer_on(envs, DeviceKind::Auto)
    }

    /// The same on a device of your choice.
    pub fn trainer_on(&self, envs: impl VecEnv + 'static, device: DeviceKind) -> Result<Trainer> {
        let config = Self { n_envs: envs.n_envs(), ..self.clone() }.seeded()?;
        let mut settings = Settings::new(config.steps);
        (settings.seed, settings.normalize, settings.frame_stack) =
            (config.seed, config.normalize, config.frame_stack);
        settings.device = device;
        settings.store_episodes = config.checkpoint.store_episodes.unwrap_or(0);
        settings.labels.insert(RUN_LABEL.into(), config.to_toml()?);
        config.algo.trainer(Box::new(envs), &settings)
    }

    /// Continues from a checkpoint of this algorithm, with the settings that it holds.
    pub fn load(
        &self,
        checkpoint: impl AsRef<Path>,
        envs: impl VecEnv + 'static,
    ) -> Result<Trainer> {
        self.load_on(checkpoint, envs, DeviceKind::Auto)
    }

    /// The same on a device of your choice, whichever it was saved on.
    pub fn load_on(
        &self,
        checkpoint: impl AsRef<Path>,
        envs: impl VecEnv + 'static,
        device: DeviceKind,
    ) -> Result<Trainer> {
        self.algo.load(checkpoint.as_ref(), Box::new(envs), device)
    }

    /// Makes an agent go on with this length, normalisation, store of episodes and settings of its
    /// algorithm, and record these settings in what it saves.
    pub fn apply_to(&self, agent: &mut Agent) -> Result<()> {
        let text = self.to_toml()?;
        tolman_train::check::count("steps", self.steps)?;
        self.algo.reconfigure(agent, self.normalize)?;
        if self.steps != agent.settings().steps {
            agent.set_total_steps(self.steps)?;
        }
        agent.set_store_episodes(self.checkpoint.store_episodes.unwrap_or(0));
        agent.set_label(RUN_LABEL, &text);
        Ok(())
    }

    /// The same with another number of workers, if one is given. 0 is none.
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

    /// A run file that holds every setting.
    pub fn to_toml(&self) -> Result<String> {
        Ok(self.table()?.to_string())
    }

    pub(crate) fn table(&self) -> Result<Table> {
        // TOML's integers end at 2⁶³.
        let count = |number: u64| {
            i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::Integer)
        };
        let mut params = self.algo.table()?;
        let [policy, replay] = algo::NESTED.map(|name| params.remove(name));
        let entries = [
            ("algo", Some(self.algo.name().into())),
            ("env", Some(self.env.name().into())),
            ("steps", Some(count(self.steps))),
            ("seed", self.seed.map(count)),
            ("n_envs", Some(count(self.n_envs as u64))),
            ("frame_stack", Some(count(self.frame_stack as u64))),
            ("env_kwargs", Some(self.env.kwargs.clone().into())),
            ("normalize", Some(table_of(&self.normalize)?.into())),
            ("params", Some(params.into())),
            ("policy", policy),
            ("replay", replay),
            ("eval", self.eval.as_ref().map(table_of).transpose()?.map(Value::Table)),
            ("checkpoint", Some(table_of(&self.checkpoint)?.into())),
            ("stop", Some(table_of(&self.stop)?.into())),
            ("workers", self.workers.as_ref().map(table_of).transpose()?.map(Value::Table)),
        ];
        let has_content = |value: &Value| !value.as_table().is_some_and(Table::is_empty);
        Ok(entries
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value.filter(has_content)?)))
            .collect())
    }

    /// Every setting under its dotted key.
    pub(crate) fn flattened(&self) -> Result<Vec<(String, Value)>> {
        fn flatten(prefix: &str, table: Table, out: &mut Vec<(String, Value)>) {
            for (key, value) in table {
                match value {
                    Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, out),
                    _ => out.push((format!("{prefix}{key}"), value)),
                }
            }
        }
        let mut out = Vec::new();
        flatten("", self.table()?, &mut out);
        Ok(out)
    }
}

fn table_of(settings: &impl Serialize) -> Result<Table> {
    Table::try_from(settings)
        .map_err(|error| Error::Setting(format!("a setting cannot be written as TOML: {error}")))
}
