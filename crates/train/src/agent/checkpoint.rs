use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tolman_buffers::ReplayBuffer;
use tolman_env::PipelineState;
use tolman_log::Metrics;
use tolman_policy::{CHECKPOINT_FORMAT, Policy};
use tolman_store::{Reader, Writer};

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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_arena: bool,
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

/// What a checkpoint keeps of the things around its agent.
pub(crate) struct Surroundings<E = EnvState, A = Vec<u8>> {
    pub envs: Option<E>,
    /// The games, the other learners and the pool of a run with several agents.
    pub arena: Option<A>,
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
        let (policy, algorithm, saved) = read_head(&mut file)?;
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

fn read_head(file: &mut Reader<'_>) -> Result<(Policy, Vec<u8>, Saved)> {
    let policy = Policy::read(file)?;
    let algorithm = file.array("algorithm")?;
    let saved: Saved = file.value("agent")?;
    if saved.settings.frame_stack != policy.preparer().frame_stack() || !saved.history.is_sound() {
        return Err(file.damaged("its settings or counts make no sense").into());
    }
    Ok((policy, algorithm, saved))
}

impl Agent {
    /// Writes a checkpoint, atomically, and flushes the logs so that they reach at least as far.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), Surroundings { envs: None, arena: None }, true)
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
        around: Surroundings<&EnvState, &[u8]>,
        with_replay_buffer: bool,
    ) -> Result<()> {
        self.expect_whole()?;
        self.flush_logs()?;
        tolman_store::save(path, CHECKPOINT_FORMAT, |file| {
            self.write(file, around, with_replay_buffer)
        })
    }

    pub(crate) fn write(
        &mut self,
        file: &mut Writer<'_>,
        Surroundings { envs, arena }: Surroundings<&EnvState, &[u8]>,
        with_replay_buffer: bool,
    ) -> Result<()> {
        self.expect_whole()?;
        let saved = Saved {
            settings: self.settings.clone(),
            n_envs: self.n_envs(),
            started: self.is_started(),
            has_env_state: envs.is_some(),
            is_remote: envs.is_some_and(|state| state.is_remote),
            has_arena: arena.is_some(),
            has_replay_buffer: with_replay_buffer && self.replay_buffer().is_some(),
            logged_episodes: self.logged_episodes(),
            data_checksum: self.data_checksum,
            history: self.history.clone(),
            row: self.logs.row.clone(),
            pipeline: self.pipeline.state().clone(),
        };
        self.policy().write(file)?;
        file.array("algorithm", &self.algorithm)?;
        file.value("agent", &saved)?;
        self.episodes.write(file)?;
        file.array("environments", envs.map_or(&[][..], |state| &state.bytes))?;
        arena.iter().try_for_each(|bytes| file.array("arena", bytes))?;
        let buffer = self.replay_buffer().filter(|_| with_replay_buffer);
        buffer.iter().try_for_each(|buffer| buffer.write(file))?;
        self.learner.write(file)
    }

    /// Also returns what was saved around it: of the environments, only a state for `n_envs` of them.
    pub(crate) fn load_with<A: Algorithm>(
        path: &Path,
        n_envs: usize,
        device: DeviceKind,
    ) -> Result<(Self, Surroundings)> {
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
        let around = agent.read_rest(&mut file, saved)?;
        file.finish()?;
        Ok((agent, around))
    }

    /// Takes all that an agent of the same networks wrote, but its settings.
    pub(crate) fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let (.., saved) = read_head(file)?;
        self.read_rest(file, saved).map(drop)
    }

    fn read_rest(&mut self, file: &mut Reader<'_>, saved: Saved) -> Result<Surroundings> {
        self.episodes.read(file)?;
        let envs = EnvState { bytes: file.array("environments")?, is_remote: saved.is_remote };
        let arena = saved.has_arena.then(|| file.array("arena")).transpose()?;
        self.pipeline.restore(saved.pipeline).map_err(|error| file.damaged(error))?;
        if saved.has_replay_buffer {
            self.learner.swap_replay_buffer(&mut ReplayBuffer::read(file)?)?;
        }
        self.learner.read(file)?;

        (self.history, self.logs.row) = (saved.history, saved.row);
        self.logs.saved_episodes = saved.logged_episodes;
        self.data_checksum = saved.data_checksum;
        let continues = saved.started && saved.n_envs == self.n_envs();
        self.phase = if continues { Phase::Ready } else { Phase::Unstarted };
        Ok(Surroundings { envs: (continues && saved.has_env_state).then_some(envs), arena })
    }
}
