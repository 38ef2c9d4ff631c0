use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tolman_buffers::ReplayBuffer;
use tolman_env::PipelineState;
use tolman_log::Metrics;
use tolman_policy::{CHECKPOINT_FORMAT, Policy};
use tolman_store::Reader;

use super::{Agent, History, Inheritance, Phase};
use crate::episodes::EpisodeLog;
use crate::{Algorithm, DeviceKind, Error, Result, Settings};

#[derive(Serialize, Deserialize)]
struct Saved {
    settings: Settings,
    n_envs: usize,
    started: bool,
    has_env_state: bool,
    /// Whether that state is the workers'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_remote: bool,
    has_replay_buffer: bool,
    /// How many episodes the run's monitor file held, if it had one.
    #[serde(default)]
    logged_episodes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data_checksum: Option<u32>,
    history: History,
    /// What has been recorded for the next row of the log.
    row: Metrics,
    pipeline: PipelineState,
}

/// What it takes to go on in mid-episode.
pub(crate) struct EnvState {
    pub bytes: Vec<u8>,
    /// Whether it is that of workers, not of a vector of environments.
    pub is_remote: bool,
}

/// The first part of a checkpoint, which says what it takes to load the rest.
pub struct CheckpointHead {
    path: PathBuf,
    file: Reader<'static>,
    policy: Policy,
    algorithm: Vec<u8>,
    saved: Saved,
}

impl std::fmt::Debug for CheckpointHead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CheckpointHead").field("path", &self.path).finish_non_exhaustive()
    }
}

impl CheckpointHead {
    /// Reads as much of a checkpoint.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let mut file = Reader::open(&path)?;
        file.check_format(&[CHECKPOINT_FORMAT])?;
        let policy = Policy::read(&mut file)?;
        let algorithm = file.array("algorithm")?;
        let saved: Saved = file.value("agent")?;
        if saved.settings.frame_stack != policy.preparer().frame_stack()
            || !saved.history.is_sound()
        {
            return Err(file.damaged("its settings or counts make no sense").into());
        }
        Ok(Self { path: path.as_ref().into(), file, policy, algorithm, saved })
    }

    /// The policy as it was.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The run's settings.
    pub fn settings(&self) -> &Settings {
        &self.saved.settings
    }

    /// How many environments the run had.
    pub fn n_envs(&self) -> usize {
        self.saved.n_envs
    }

    /// Reads the episodes that it [stores](Settings::store_episodes).
    pub fn into_episodes(mut self) -> Result<ReplayBuffer> {
        let mut log =
            EpisodeLog::new(0, self.policy.observation_layout(), self.policy.action_layout(), 0);
        log.read(&mut self.file)?;
        log.to_buffer()
    }

    /// The algorithm's settings, if it is an `A`.
    pub fn algorithm<A: Algorithm>(&self) -> Result<A> {
        if !A::NAMES.contains(&&*self.policy.origin().algo) {
            let path = self.path.display();
            let found = self.policy.origin().algo.escape_debug();
            return Err(Error::Setting(format!(
                "{path} was saved by {found}, and cannot be loaded as {}",
                A::NAMES.join(" or ")
            )));
        }
        tolman_store::decode_value(&self.algorithm).map_err(|error| {
            match self.policy.network().spec().graph.custom() {
                Some(custom) => Error::Setting(format!(
                    "{} has the custom encoder {:?}, and loads only with that encoder's code",
                    self.path.display(),
                    custom.name
                )),
                _ => self.file.damaged(error).into(),
            }
        })
    }
}

impl Agent {
    /// Writes a checkpoint, atomically, and flushes the logs so that they reach at least as far.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), None, true)
    }

    /// Continues from a checkpoint of the algorithm `A`, in `n_envs` environments.
    ///
    /// With the saved number of environments, [`act`](Self::act) carries on in mid-episode. With
    /// another, or if your world did not survive, call [`start`](Self::start).
    pub fn load<A: Algorithm>(path: impl AsRef<Path>, n_envs: usize) -> Result<Self> {
        Self::load_on::<A>(path, n_envs, DeviceKind::Auto)
    }

    /// The same on a device of your choice, whichever it was saved on.
    pub fn load_on<A: Algorithm>(
        path: impl AsRef<Path>,
        n_envs: usize,
        device: DeviceKind,
    ) -> Result<Self> {
        Ok(Self::load_with::<A>(path.as_ref(), n_envs, device)?.0)
    }

    pub(crate) fn save_with(
        &mut self,
        path: &Path,
        env_state: Option<&EnvState>,
        with_replay_buffer: bool,
    ) -> Result<()> {
        self.expect_whole()?;
        self.flush_logs()?;
        let saved = Saved {
            settings: self.settings.clone(),
            n_envs: self.n_envs(),
            started: self.is_started(),
            has_env_state: env_state.is_some(),
            is_remote: env_state.is_some_and(|state| state.is_remote),
            has_replay_buffer: with_replay_buffer && self.replay_buffer().is_some(),
            logged_episodes: self.logged_episodes(),
            data_checksum: self.data_checksum,
            history: self.history.clone(),
            row: self.logs.row.clone(),
            pipeline: self.pipeline.state().clone(),
        };
        tolman_store::save(path, CHECKPOINT_FORMAT, |file| {
            self.policy().write(file)?;
            file.array("algorithm", &self.algorithm)?;
            file.value("agent", &saved)?;
            self.episodes.write(file)?;
            file.array("environments", env_state.map_or(&[][..], |state| &state.bytes))?;
            let buffer = self.replay_buffer().filter(|_| with_replay_buffer);
            buffer.iter().try_for_each(|buffer| buffer.write(file))?;
            self.learner.write(file)
        })
    }

    /// Also returns the environments' state, if it was saved and is for `n_envs` of them.
    pub(crate) fn load_with<A: Algorithm>(
        path: &Path,
        n_envs: usize,
        device: DeviceKind,
    ) -> Result<(Self, Option<EnvState>)> {
        let head = CheckpointHead::read(path)?;
        let algorithm: A = head.algorithm()?;
        let CheckpointHead { mut file, policy, mut saved, .. } = head;
        saved.settings.device = device;
        let observations = policy.observation_layout();
        let actions = policy.action_layout();
        let most_weights = Some(file.bytes_left() / size_of::<f32>() as u64);
        let mut agent = Self::new_within(
            &algorithm,
            observations,
            actions,
            n_envs,
            &saved.settings,
            Inheritance { most_weights, replay_buffer: saved.has_replay_buffer },
        )
        .map_err(|error| Error::Setting(format!("cannot load {}: {error}", path.display())))?;
        agent.episodes.read(&mut file)?;
        let env_state = EnvState { bytes: file.array("environments")?, is_remote: saved.is_remote };
        agent.pipeline.restore(saved.pipeline).map_err(|error| file.damaged(error))?;
        if saved.has_replay_buffer {
            agent.learner.swap_replay_buffer(&mut ReplayBuffer::read(&mut file)?)?;
        }
        agent.learner.read(&mut file)?;
        file.finish()?;

        (agent.history, agent.logs.row) = (saved.history, saved.row);
        agent.logs.saved_episodes = saved.logged_episodes;
        agent.data_checksum = saved.data_checksum;
        let continues = saved.started && saved.n_envs == n_envs;
        agent.phase = if continues { Phase::Ready } else { Phase::Unstarted };
        Ok((agent, (continues && saved.has_env_state).then_some(env_state)))
    }
}
