use std::fmt::Debug;
use std::sync::Arc;

use tolman_env::VecEnv;
use tolman_train::games::{Games, Roles};
use tolman_train::remote::{PlaceholderEnv, Transport, WorkerSettings};
use tolman_train::{Dataset, DeviceKind, Evaluation, Trainer, check};

use crate::{EnvConfig, EnvSource, Error, Result, RunConfig};

/// Enough rows to make acting cheap. It is fixed, because a seed's episodes depend on it.
const EVALUATION_ENVS: usize = 16;

/// A maker of workers, such as a Ray cluster.
pub trait WorkerSource: Debug + Send + Sync {
    /// The way to workers that each make their share of such environments.
    fn transport(&self, env: &EnvConfig, settings: &WorkerSettings) -> Result<Box<dyn Transport>>;
}

/// How a [`Run`](crate::Run) uses the machine. Threads never change its results, and a GPU only by its rounding.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Where the networks learn.
    pub device: DeviceKind,
    /// The most threads to use. Without it, as many as help, up to the cores there are.
    pub threads: Option<usize>,
    /// Show a progress bar and tables of metrics on standard error.
    pub verbose: bool,
    /// Makes the environments that are neither built in nor registered.
    pub env_source: Option<Arc<dyn EnvSource>>,
    /// Replaces the run's number of workers; 0 is none.
    pub workers: Option<usize>,
    /// Makes them.
    pub worker_source: Option<Arc<dyn WorkerSource>>,
}

impl RunOptions {
    /// Makes as many environments as suit an evaluation.
    pub fn envs_for(&self, env: &EnvConfig, evaluation: &Evaluation) -> Result<Box<dyn VecEnv>> {
        env.vector_on(evaluation.episodes.clamp(1, EVALUATION_ENVS), 1, self.env_source.as_deref())
    }

    /// Makes a vector of one environment that draws pictures of itself, as a recording needs.
    pub fn env_to_watch(&self, env: &EnvConfig) -> Result<Box<dyn VecEnv>> {
        env.drawing().vector_on(1, 1, self.env_source.as_deref())
    }

    /// Makes as many games of several agents as suit an evaluation.
    pub fn games_for(&self, env: &EnvConfig, evaluation: &Evaluation) -> Result<Games> {
        env.games(evaluation.episodes.clamp(1, EVALUATION_ENVS), self.env_source.as_deref())
    }

    /// Makes one such game that draws pictures of itself.
    pub fn game_to_watch(&self, env: &EnvConfig) -> Result<Games> {
        env.drawing().games(1, self.env_source.as_deref())
    }

    /// The games that a run trains in, if it has several agents.
    pub(super) fn training_games(&self, config: &RunConfig) -> Result<Option<Games>> {
        config
            .is_game()
            .then(|| config.env.games(config.n_envs, self.env_source.as_deref()))
            .transpose()
    }

    /// The most threads that a run may use.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The environments that a run trains in or that stand for its `games`, and any data.
    pub(super) fn surroundings(
        &self,
        config: &RunConfig,
        games: Option<&(Games, Roles)>,
    ) -> Result<(Box<dyn VecEnv>, Option<Dataset>)> {
        check::count("threads", self.threads() as u64)?;
        config.surroundings(|| match games {
            Some((games, roles)) => Ok(Box::new(roles.placeholder(games))),
            None => self.training_envs(config),
        })
    }

    fn training_envs(&self, config: &RunConfig) -> Result<Box<dyn VecEnv>> {
        let make =
            |n_envs| config.env.vector_on(n_envs, self.threads(), self.env_source.as_deref());
        match config.workers {
            Some(_) => Ok(Box::new(PlaceholderEnv::for_workers(&make(1)?, config.n_envs))),
            None => make(config.n_envs),
        }
    }

    /// Gives a trainer any games or workers.
    pub(super) fn complete(
        &self,
        mut trainer: Trainer,
        config: &RunConfig,
        games: Option<(Games, Roles)>,
    ) -> Result<Trainer> {
        if let Some((games, roles)) = games {
            config.seat(&mut trainer, games, roles)?;
        }
        if let Some(settings) = config.workers {
            let needs =
                "workers run on Ray, from the `tolman` command that the Python package installs";
            let source = self.worker_source.as_ref().ok_or_else(|| Error::Setting(needs.into()))?;
            trainer.collect_on(source.transport(&config.env, &settings)?, settings)?;
        }
        Ok(trainer)
    }
}
