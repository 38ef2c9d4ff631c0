use std::fmt::Debug;
use std::sync::Arc;

use tolman_env::VecEnv;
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

    /// The most threads that a run may use.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The environments that a run trains in, and any data.
    pub(super) fn surroundings(
        &self,
        config: &RunConfig,
    ) -> Result<(Box<dyn VecEnv>, Option<Dataset>)> {
        check::count("threads", self.threads() as u64)?;
        config.surroundings(|| self.training_envs(config))
    }

    fn training_envs(&self, config: &RunConfig) -> Result<Box<dyn VecEnv>> {
        let make =
            |n_envs| config.env.vector_on(n_envs, self.threads(), self.env_source.as_deref());
        match config.workers {
            Some(_) => Ok(Box::new(PlaceholderEnv::for_workers(&make(1)?, config.n_envs))),
            None => make(config.n_envs),
        }
    }

    pub(super) fn with_any_workers(
        &self,
        mut trainer: Trainer,
        config: &RunConfig,
    ) -> Result<Trainer> {
        if let Some(settings) = config.workers {
            let needs =
                "workers run on Ray, from the `tolman` command that the Python package installs";
            let source = self.worker_source.as_ref().ok_or_else(|| Error::Setting(needs.into()))?;
            trainer.collect_on(source.transport(&config.env, &settings)?, settings)?;
        }
        Ok(trainer)
    }
}
