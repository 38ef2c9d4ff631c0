//! Replay: one store, which every kind of buffer draws from in its own way.

mod config;
mod dataset;
mod draw;
mod file;
mod gather;
mod hindsight;
mod priorities;
mod regroup;
mod ring;
mod sample;
mod sampler;
mod samples;
mod traces;
mod transition;
mod tree;

use std::fmt;
use std::sync::Arc;

use tolman_spaces::{Batch, Ending, Goal, GoalInfo, Layout, Rng, Stream, check_memory};

use self::config::refuse;
pub use self::config::{GoalSelection, ReplayConfig, ReplayKind};
pub use self::dataset::{Dataset, DatasetBuilder};
pub use self::file::BUFFER_FORMAT;
use self::gather::Scratch;
pub use self::gather::View;
use self::hindsight::Hindsight;
use self::priorities::Priorities;
use self::ring::Ring;
pub use self::sampler::Sampler;
pub use self::samples::{Samples, Sequences};
pub use self::traces::Traces;
pub use self::transition::Transition;
use self::tree::SumTree;
use crate::Result;

/// The latest transitions of one or more environments, to be drawn in batches.
///
/// Each observation is stored once, as it was given. Returns, stacks of frames and hindsight goals
/// are worked out when a batch is drawn, and never alter what is stored.
#[derive(Clone)]
pub struct ReplayBuffer {
    config: ReplayConfig,
    /// One for each environment.
    rings: Vec<Ring>,
    priorities: Option<Priorities>,
    hindsight: Option<Hindsight>,
    rng: Rng,
    /// Room for a draw to count the candidates in the rings before each one.
    counts: Vec<usize>,
    scratch: Scratch,
}

/// What a buffer holds of one episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredEpisode {
    /// The environment that it ran in.
    pub env: usize,
    /// How many of its transitions are held.
    pub length: usize,
    /// How it ended, unless it is still open.
    pub ending: Option<Ending>,
}

impl ReplayBuffer {
    /// An empty buffer. One that would not fit in memory when full is refused now.
    pub fn new(obs: &Layout, actions: &Layout, config: &ReplayConfig) -> Result<Self> {
        config.check()?;
        let ReplayConfig { capacity, kind, n_envs, .. } = *config;
        let share = capacity.div_ceil(n_envs);
        let history = config.frame_stack - 1;
        let leaves = if kind.is_prioritized() { capacity as u128 } else { 0 };
        let bytes = Ring::size_in_bytes(obs, actions, share, history)
            .saturating_mul(n_envs as u128)
            .saturating_add(leaves * SumTree::BYTES_PER_LEAF);
        check_memory(bytes, &format!("a replay buffer of capacity {capacity}"))?;
        if share > Ring::MAX_CAPACITY {
            let allowed = format!("at most {} for each environment", Ring::MAX_CAPACITY);
            return Err(refuse("capacity", capacity, allowed));
        }
        let mut relabelled = Batch::new(obs, 1);
        if kind == ReplayKind::Hindsight {
            hindsight::check_fields(&mut relabelled)?;
        }

        let even = capacity / n_envs;
        let spare = capacity % n_envs;
        let rings = (0..n_envs).map(|env| {
            let share = even + usize::from(env < spare);
            Ring::new(obs, actions, share, history, env * even + env.min(spare))
        });
        let priorities = || Priorities { tree: SumTree::new(capacity), largest: 1.0 };
        Ok(Self {
            config: config.clone(),
            rings: rings.collect(),
            priorities: kind.is_prioritized().then(priorities),
            hindsight: None,
            rng: Rng::stream(config.seed, Stream::Replay, 0),
            counts: vec![0; n_envs],
            scratch: Scratch { relabelled, frame: None },
        })
    }

    /// The settings that the buffer was built with.
    pub fn config(&self) -> &ReplayConfig {
        &self.config
    }

    /// The layout of the observations that are stored.
    pub fn observation_layout(&self) -> &Layout {
        self.rings[0].obs.layout()
    }

    /// The layout of the actions that are stored.
    pub fn action_layout(&self) -> &Layout {
        self.rings[0].actions.layout()
    }

    /// How many transitions are held.
    pub fn len(&self) -> usize {
        self.rings.iter().map(Ring::len).sum()
    }

    /// Whether no transition is held.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The episodes of which anything is held: environment by environment, oldest first.
    pub fn episodes(&self) -> impl Iterator<Item = StoredEpisode> {
        self.rings.iter().enumerate().flat_map(|(env, ring)| {
            ring.episodes.iter().map(move |episode| {
                let steps = ring.live_part(episode);
                let length = (steps.end - steps.start) as usize;
                StoredEpisode { env, length, ending: episode.ending }
            })
        })
    }

    /// What is held of an environment's steps, oldest first, each with its place in the
    /// environment's share. Nothing if there is no such environment.
    pub fn transitions(&self, env: usize) -> impl Iterator<Item = (usize, Transition<'_>)> {
        self.rings.get(env).into_iter().flat_map(|ring| {
            let held = |step| {
                (ring.leaf(step) - ring.offset, ring.transition(ring.episode_of(step), step))
            };
            ring.live().map(held)
        })
    }

    /// How many steps of an environment were ever added.
    pub fn added(&self, env: usize) -> u64 {
        self.rings.get(env).map_or(0, |ring| ring.added)
    }

    /// Gives a hindsight buffer the rules of its task. Files do not hold them, so a loaded buffer
    /// needs them again. Other kinds ignore them.
    pub fn set_goal(&mut self, goal: Arc<dyn Goal>) {
        if self.config.kind == ReplayKind::Hindsight {
            self.hindsight = Some(Hindsight::new(goal, self.observation_layout()));
        }
    }

    /// Starts the buffer's own draws anew.
    pub fn reseed(&mut self, seed: u64) {
        (self.config.seed, self.rng) = (seed, Rng::stream(seed, Stream::Replay, 0));
    }

    /// Adds a step of environment `env`, in place of its oldest if its share is full.
    ///
    /// If `obs` is not the previous `next_obs`, the open episode is truncated and another starts.
    /// A value of another space, an unknown choice, a NaN or an infinity is an error, and changes
    /// nothing.
    pub fn add(&mut self, env: usize, transition: Transition<'_>) -> Result<()> {
        self.add_with_info(env, transition, None)
    }

    /// Like [`add`](Self::add), with what the task's rules need to know of the step. Only hindsight
    /// replay keeps that.
    pub fn add_with_info(
        &mut self,
        env: usize,
        transition: Transition<'_>,
        info: GoalInfo,
    ) -> Result<()> {
        self.check_env(env)?;
        transition.check(self.observation_layout(), self.action_layout())?;
        let ring = &mut self.rings[env];
        if !ring.continues_with(transition.obs) {
            ring.reserve_episodes(ring.episodes.len() + 1)?;
            self.close_episode(env, Ending::Truncated);
            self.rings[env].open_episode();
        }
        let step = self.rings[env].push(&transition);
        if self.config.kind == ReplayKind::Hindsight {
            self.rings[env].set_info(step, info);
        }
        if let Some(Priorities { tree, largest }) = &mut self.priorities {
            let mass = if self.config.kind.is_episodic() { 0.0 } else { *largest };
            let leaf = self.rings[env].leaf(step);
            if tree.masses()[leaf] != mass {
                tree.set(leaf, mass);
            }
        }
        if let Some(ending) = transition.ending {
            self.close_episode(env, ending);
        }
        Ok(())
    }

    /// Truncates the open episode of environment `env`, if it has one.
    pub fn end_episode(&mut self, env: usize) -> Result<()> {
        self.check_env(env)?;
        self.close_episode(env, Ending::Truncated);
        Ok(())
    }

    fn close_episode(&mut self, env: usize, ending: Ending) {
        let ring = &mut self.rings[env];
        if let Some(episode) = ring.close_episode(ending)
            && let Some(Priorities { tree, largest }) = &mut self.priorities
            && self.config.kind.is_episodic()
            && ring.is_whole(&episode)
        {
            tree.set(ring.leaf(episode.start), *largest);
        }
    }

    fn check_env(&self, env: usize) -> Result<()> {
        match self.rings.len() {
            n_envs if env < n_envs => Ok(()),
            n_envs => Err(refuse("env", env, format!("less than n_envs ({n_envs})"))),
        }
    }
}

impl fmt::Debug for ReplayBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayBuffer")
            .field("config", &self.config)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

/// Names a step for good: no later step has the same handle, so stale feedback can be told apart.
#[inline]
fn handle(rings: &[Ring], env: usize, step: u64) -> u64 {
    step * rings.len() as u64 + env as u64
}

/// The ring and the step that a [`handle`] names.
#[inline]
fn locate(rings: &[Ring], handle: u64) -> (&Ring, u64) {
    let n_envs = rings.len() as u64;
    (&rings[(handle % n_envs) as usize], handle / n_envs)
}
