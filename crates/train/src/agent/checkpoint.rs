use std::path::Path;

use serde::{Deserialize, Serialize};
use tolman_env::PipelineState;
use tolman_log::Metrics;
use tolman_policy::{CHECKPOINT_FORMAT, Policy};
use tolman_store::Reader;

use super::{Agent, History, Phase};
use crate::{Algorithm, Error, Result, Settings};

#[derive(Serialize, Deserialize)]
struct Saved {
    settings: Settings,
    n_envs: usize,
    started: bool,
    has_env_state: bool,
    history: History,
    /// What has been recorded for the next row of the log.
    row: Metrics,
    pipeline: PipelineState,
}

impl Agent {
    /// Writes a checkpoint, atomically, and flushes the logs so that they reach at least as far.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), None)
    }

    /// Continues from a checkpoint of the algorithm `A`, in `n_envs` environments.
    ///
    /// With the saved number of environments, [`act`](Self::act) carries on in mid-episode. With
    /// another, or if your world did not survive, call [`start`](Self::start).
    pub fn load<A: Algorithm>(path: impl AsRef<Path>, n_envs: usize) -> Result<Self> {
        Ok(Self::load_with::<A>(path.as_ref(), n_envs)?.0)
    }

    pub(crate) fn save_with(&mut self, path: &Path, env_state: Option<&[u8]>) -> Result<()> {
        self.expect_whole()?;
        self.flush_logs()?;
        let saved = Saved {
            settings: self.settings.clone(),
            n_envs: self.n_envs(),
            started: self.is_started(),
            has_env_state: env_state.is_some(),
            history: self.history.clone(),
            row: self.logs.row.clone(),
            pipeline: self.pipeline.state().clone(),
        };
        tolman_store::save(path, CHECKPOINT_FORMAT, |file| {
            self.policy().write(file)?;
            file.array("algorithm", &self.algorithm)?;
            file.value("agent", &saved)?;
            file.array("environments", env_state.unwrap_or_default())?;
            self.learner.write(file)
        })
    }

    /// Also returns the environments' state, if it was saved and is for `n_envs` of them.
    pub(crate) fn load_with<A: Algorithm>(
        path: &Path,
        n_envs: usize,
    ) -> Result<(Self, Option<Vec<u8>>)> {
        let mut file = Reader::open(path)?;
        file.expect(&[CHECKPOINT_FORMAT])?;
        let policy = Policy::read(&mut file)?;
        if !A::NAMES.contains(&&*policy.origin().algo) {
            let (path, found) = (path.display(), policy.origin().algo.escape_debug());
            return Err(Error::Setting(format!(
                "{path} was saved by {found}, and cannot be loaded as {}",
                A::NAMES.join(" or ")
            )));
        }
        let algorithm: A = tolman_store::from_bytes(&file.array("algorithm")?)
            .map_err(|error| file.damaged(error))?;
        let saved: Saved = file.value("agent")?;
        let env_state = file.array("environments")?;

        let (observations, actions) = (policy.observation_layout(), policy.action_layout());
        let mut agent = Self::new(&algorithm, observations, actions, n_envs, &saved.settings)?;
        agent.pipeline.restore(saved.pipeline).map_err(|error| file.damaged(error))?;
        agent.learner.read(&mut file)?;
        file.finish()?;

        (agent.history, agent.logs.row) = (saved.history, saved.row);
        let continues = saved.started && saved.n_envs == n_envs;
        agent.phase = if continues { Phase::Ready } else { Phase::Unstarted };
        Ok((agent, (continues && saved.has_env_state).then_some(env_state)))
    }
}
