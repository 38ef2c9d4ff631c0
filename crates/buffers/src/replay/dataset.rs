//! Recorded episodes that never change, in the store of a replay buffer.

use std::path::Path;
use std::sync::Arc;

use tolman_spaces::{Batch, Ending, Layout, Value};

use super::ring::Ring;
use super::{ReplayBuffer, ReplayConfig, ReplayKind, StoredEpisode, Transition};
use crate::{Error, Result};

/// Recorded episodes to learn from. Every number is finite, and every action lies in its space.
/// Clones share the steps.
#[derive(Clone, Debug)]
pub struct Dataset {
    buffer: Arc<ReplayBuffer>,
    checksum: u32,
}

/// Collects the steps of a [`Dataset`], in the memory that it will keep.
#[derive(Debug)]
pub struct DatasetBuilder(ReplayBuffer);

impl DatasetBuilder {
    /// Room for at most `steps` steps.
    pub fn new(observations: &Layout, actions: &Layout, steps: usize) -> Result<Self> {
        let config = ReplayConfig::new(steps.max(1), ReplayKind::Episodic);
        ReplayBuffer::new(observations, actions, &config).map(Self)
    }

    /// Adds a step. If its `obs` is not the previous `next_obs`, that episode counts as truncated.
    pub fn add(&mut self, step: Transition<'_>) -> Result<()> {
        let room = self.0.config.capacity;
        if self.0.len() == room {
            return Err(Error::Setting(format!("there are more than the {room} steps announced")));
        }
        check_action(step.action)?;
        self.0.add(0, step)
    }

    /// Adds an episode, which has one observation more than it has actions and rewards. An error
    /// names the step, counted from 0.
    pub fn add_episode(
        &mut self,
        obs: &Batch,
        actions: &Batch,
        rewards: &[f32],
        ending: Ending,
    ) -> Result<()> {
        let (seen, steps) = (obs.rows(), actions.rows());
        if steps == 0 || seen != steps + 1 || rewards.len() != steps {
            return Err(Error::Setting(format!(
                "it has {seen} observations, {steps} actions and {} rewards, but needs an action, a \
                 reward for each action, and one observation more",
                rewards.len()
            )));
        }
        rewards.iter().enumerate().try_for_each(|(step, &reward)| {
            let (action, ending) = (actions.row(step), (step + 1 == steps).then_some(ending));
            let (obs, next_obs) = (obs.row(step), obs.row(step + 1));
            self.add(Transition { obs, action, reward, next_obs, ending })
                .map_err(|error| Error::Setting(format!("step {step}: {error}")))
        })
    }

    /// The data set. An episode that is still open counts as truncated.
    pub fn finish(mut self) -> Result<Dataset> {
        if self.0.is_empty() {
            return Err(Error::Setting("the data set has no steps".into()));
        }
        self.0.end_episode(0)?;
        Ok(Dataset { checksum: checksum(&self.0.rings[0]), buffer: Arc::new(self.0) })
    }
}

impl Dataset {
    /// What a replay buffer holds. Episodes that are open count as truncated.
    pub fn from_buffer(buffer: ReplayBuffer) -> Result<Self> {
        let buffer = match &buffer.rings[..] {
            [ring] if ring.live().start == 0 => buffer,
            _ => buffer.regrouped(&ReplayConfig::new(buffer.len().max(1), ReplayKind::Episodic))?,
        };
        let data = DatasetBuilder(buffer).finish()?;
        data.check_steps(|step| check_action(step.action))?;
        Ok(data)
    }

    /// Writes a file of [episodes](ReplayBuffer::save_as_episodes).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.buffer.save_as_episodes(path)
    }

    /// The layout of its observations.
    pub fn observation_layout(&self) -> &Layout {
        self.buffer.observation_layout()
    }

    /// The layout of its actions.
    pub fn action_layout(&self) -> &Layout {
        self.buffer.action_layout()
    }

    /// How many steps it has; at least 1.
    pub fn steps(&self) -> usize {
        self.buffer.len()
    }

    /// How many episodes it has; at least 1.
    pub fn episode_count(&self) -> usize {
        self.ring().episodes.len()
    }

    /// The length and the ending of each episode.
    pub fn episodes(&self) -> impl Iterator<Item = StoredEpisode> {
        self.buffer.episodes()
    }

    /// Every step, episode by episode. The last of each has an ending.
    pub fn transitions(&self) -> impl Iterator<Item = Transition<'_>> {
        self.buffer.transitions(0).map(|(_, step)| step)
    }

    /// A copy of an episode's observations and actions, its rewards and its ending, if there is such
    /// an episode.
    pub fn episode(&self, index: usize) -> Option<(Batch, Batch, &[f32], Ending)> {
        let ring = self.ring();
        let episode = ring.episodes.get(index)?;
        let steps = episode.start as usize..episode.end as usize;
        let mut obs = Batch::new(self.observation_layout(), steps.len() + 1);
        obs.copy_rows(0, &ring.obs, steps.clone());
        obs.copy_row(steps.len(), &ring.tails, episode.tail);
        let mut actions = Batch::new(self.action_layout(), steps.len());
        actions.copy_rows(0, &ring.actions, steps.clone());
        Some((obs, actions, &ring.rewards[steps], episode.ending?))
    }

    /// The sum of each episode's rewards.
    pub fn returns(&self) -> impl Iterator<Item = f64> {
        let ring = self.ring();
        ring.episodes.iter().map(|episode| {
            let rewards = &ring.rewards[episode.start as usize..episode.end as usize];
            rewards.iter().copied().map(f64::from).sum()
        })
    }

    /// Whether any reward is other than 0. A log that is only for cloning has none.
    pub fn has_rewards(&self) -> bool {
        self.ring().rewards[..self.steps()].iter().any(|&reward| reward != 0.0)
    }

    /// A checksum of its numbers and its episodes' ends, whichever file they came from.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    /// The first error that `check` finds, with its episode and its step there, counted from 0.
    pub fn check_steps(&self, mut check: impl FnMut(Transition<'_>) -> Result<()>) -> Result<()> {
        let (mut episode, mut index) = (0, 0);
        for step in self.transitions() {
            check(step).map_err(|error| {
                Error::Setting(format!("episode {episode}, step {index}: {error}"))
            })?;
            (episode, index) =
                if step.ending.is_some() { (episode + 1, 0) } else { (episode, index + 1) };
        }
        Ok(())
    }

    /// An error unless it can serve a task of these spaces: they may differ from its own only in
    /// their bounds, and the task's must hold every action.
    pub fn check_spaces(&self, observations: &Layout, actions: &Layout) -> Result<()> {
        for (what, own, theirs) in [
            ("observations", self.observation_layout(), observations),
            ("actions", self.action_layout(), actions),
        ] {
            if !own.has_arrays_of(theirs) {
                let (own, theirs) = (own.space(), theirs.space());
                return Err(Error::Setting(format!(
                    "the data's {what} are in {own}, but the task's are in {theirs}"
                )));
            }
        }
        if self.action_layout() == actions {
            return Ok(());
        }
        self.check_steps(|step| check_action(Value::new(actions, step.action.planes())?))
    }

    /// Step `i` lies in its slot `i`.
    pub(super) fn ring(&self) -> &Ring {
        &self.buffer.rings[0]
    }
}

fn check_action(action: Value<'_>) -> Result<()> {
    action.check().map_err(|error| Error::Setting(format!("the action is out of bounds: {error}")))
}

fn checksum(ring: &Ring) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let mut add = |batch: &Batch, rows| {
        let planes = batch.planes_of(rows);
        hasher.update(bytemuck::cast_slice(planes.floats));
        hasher.update(planes.bytes);
        hasher.update(bytemuck::cast_slice(planes.ints));
    };
    add(&ring.obs, 0..ring.len());
    add(&ring.actions, 0..ring.len());
    ring.episodes.iter().for_each(|episode| add(&ring.tails, episode.tail..episode.tail + 1));
    hasher.update(bytemuck::cast_slice(&ring.rewards[..ring.len()]));
    for episode in &ring.episodes {
        hasher.update(&episode.end.to_le_bytes());
        hasher.update(&[u8::from(episode.ending == Some(Ending::Terminated))]);
    }
    hasher.finalize()
}
