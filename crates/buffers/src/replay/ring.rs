//! One environment's latest transitions.
//!
//! Steps are numbered from the first ever added. A step's `next_obs` is the `obs` of the step
//! after it, except for an episode's latest step, whose `next_obs` is the episode's *tail*.

use std::collections::VecDeque;
use std::ops::Range;

use tolman_spaces::{Batch, Ending, GoalInfo, Layout, Value};

use super::transition::{Transition, equal, put};
use crate::Result;

/// Tails are reserved for episodes of this length. Shorter ones make their table grow.
const EXPECTED_EPISODE: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Episode {
    /// The first step, which may have been overwritten.
    pub start: u64,
    /// One past the latest step.
    pub end: u64,
    pub ending: Option<Ending>,
    /// Its row of `Ring::tails`.
    pub tail: usize,
}

impl Episode {
    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn terminates_at(&self, step: u64) -> bool {
        step + 1 == self.end && self.ending == Some(Ending::Terminated)
    }
}

#[derive(Clone)]
pub(super) struct Ring {
    pub capacity: usize,
    /// The capacity of the rings before this one.
    pub offset: usize,
    /// How many steps were ever added.
    pub added: u64,
    // These have a slot for each live step, and a few more for the oldest one's stacked frames.
    pub obs: Batch,
    pub actions: Batch,
    pub rewards: Vec<f32>,
    /// What hindsight needs of each step. It reaches only as far as the last slot that has had any.
    pub infos: Vec<GoalInfo>,
    /// The number of each step's episode. Numbers wrap around.
    pub episode_numbers: Vec<u32>,
    /// The episodes that have a live step, oldest first.
    pub episodes: VecDeque<Episode>,
    /// The number of the first of `episodes`.
    first_number: u32,
    /// A circular table in the order of `episodes`.
    pub tails: Batch,
}

impl Ring {
    /// The most steps whose episodes can be told apart by their numbers.
    pub const MAX_CAPACITY: usize = u32::MAX as usize - 1;

    pub fn new(
        obs: &Layout,
        actions: &Layout,
        capacity: usize,
        history: usize,
        offset: usize,
    ) -> Self {
        let slots = capacity + history;
        let tails = Self::reserved_tails(capacity);
        Self {
            capacity,
            offset,
            added: 0,
            obs: Batch::new(obs, slots),
            actions: Batch::new(actions, slots),
            rewards: vec![0.0; slots],
            infos: Vec::new(),
            episode_numbers: vec![0; slots],
            episodes: VecDeque::with_capacity(tails),
            first_number: 0,
            tails: Batch::new(obs, tails),
        }
    }

    /// The memory that [`new`](Self::new) asks for.
    pub fn size_in_bytes(obs: &Layout, actions: &Layout, capacity: usize, history: usize) -> u128 {
        let [obs, action] = [obs, actions].map(|layout| layout.widths().size_in_bytes() as u128);
        (capacity as u128 + history as u128) * (obs + action + 8)
            + Self::reserved_tails(capacity) as u128 * (obs + size_of::<Episode>() as u128)
            + size_of::<Self>() as u128
    }

    fn reserved_tails(capacity: usize) -> usize {
        capacity / EXPECTED_EPISODE + 2
    }

    pub fn len(&self) -> usize {
        self.added.min(self.capacity as u64) as usize
    }

    /// The steps that have not been overwritten.
    #[inline]
    pub fn live(&self) -> Range<u64> {
        self.added.saturating_sub(self.capacity as u64)..self.added
    }

    /// The steps of an episode that have not been overwritten.
    pub fn live_part(&self, episode: &Episode) -> Range<u64> {
        episode.start.max(self.live().start)..episode.end
    }

    /// Whether an episode has ended, and has lost no step.
    pub fn is_whole(&self, episode: &Episode) -> bool {
        episode.ending.is_some() && episode.start >= self.live().start
    }

    /// The whole episodes, as indices into `episodes`. Only the outer two can be anything else.
    pub fn whole_episodes(&self) -> Range<usize> {
        let partial = |episode: Option<_>| episode.is_some_and(|e| !self.is_whole(e)) as usize;
        let first = partial(self.episodes.front());
        first..first.max(self.episodes.len() - partial(self.episodes.back()))
    }

    /// The steps of the whole episodes.
    pub fn whole_steps(&self) -> Range<u64> {
        match self.whole_episodes() {
            whole if whole.is_empty() => 0..0,
            whole => self.episodes[whole.start].start..self.episodes[whole.end - 1].end,
        }
    }

    #[inline]
    pub fn slot(&self, step: u64) -> usize {
        (step % self.rewards.len() as u64) as usize
    }

    /// How many slots have been written to.
    pub fn filled_slots(&self) -> usize {
        self.added.min(self.rewards.len() as u64) as usize
    }

    /// A live step's place among the whole buffer's priorities. The step that evicts it takes it over.
    #[inline]
    pub fn leaf(&self, step: u64) -> usize {
        self.offset + (step % self.capacity as u64) as usize
    }

    /// The live step at a leaf.
    #[inline]
    pub fn step_at(&self, leaf: usize) -> u64 {
        let newest = self.added - 1;
        newest - (newest - (leaf - self.offset) as u64) % self.capacity as u64
    }

    /// The episode of a live step.
    #[inline]
    pub fn episode_of(&self, step: u64) -> &Episode {
        let number = self.episode_numbers[self.slot(step)];
        &self.episodes[number.wrapping_sub(self.first_number) as usize]
    }

    /// What was seen before `step`, which may also be the episode's `end`.
    #[inline]
    pub fn obs_at(&self, episode: &Episode, step: u64) -> Value<'_> {
        if step == episode.end {
            self.tails.row(episode.tail)
        } else {
            self.obs.row(self.slot(step))
        }
    }

    /// A live step as it was added.
    pub fn transition(&self, episode: &Episode, step: u64) -> Transition<'_> {
        Transition {
            obs: self.obs_at(episode, step),
            action: self.actions.row(self.slot(step)),
            reward: self.rewards[self.slot(step)],
            next_obs: self.obs_at(episode, step + 1),
            ending: episode.ending.filter(|_| step + 1 == episode.end),
        }
    }

    pub fn info(&self, step: u64) -> GoalInfo {
        self.infos.get(self.slot(step)).cloned().flatten()
    }

    pub fn set_info(&mut self, step: u64, info: GoalInfo) {
        let slot = self.slot(step);
        if info.is_some() || slot < self.infos.len() {
            self.infos.resize(self.infos.len().max(slot + 1), None);
            self.infos[slot] = info;
        }
    }

    /// Whether `obs` is where an open episode stands.
    pub fn continues_with(&self, obs: Value<'_>) -> bool {
        let open = self.episodes.back().filter(|episode| episode.ending.is_none());
        open.is_some_and(|episode| equal(self.tails.row(episode.tail), obs))
    }

    /// Makes room for this many episodes.
    pub fn reserve_episodes(&mut self, count: usize) -> Result<()> {
        if count > self.tails.rows() {
            let rows = count.max((2 * self.tails.rows()).min(self.capacity + 1));
            let mut tails = Batch::try_new(self.tails.layout(), rows)?;
            for (row, episode) in self.episodes.iter_mut().enumerate() {
                tails.copy_row(row, &self.tails, episode.tail);
                episode.tail = row;
            }
            self.tails = tails;
            self.episodes.reserve_exact(rows - self.episodes.len());
        }
        Ok(())
    }

    /// Opens an episode, for which there must be room. A step must follow at once.
    pub fn open_episode(&mut self) {
        let tail = self.episodes.back().map_or(0, |last| (last.tail + 1) % self.tails.rows());
        self.episodes.push_back(Episode { start: self.added, end: self.added, ending: None, tail });
    }

    /// Adds a step to the open episode and returns the step's number. The episode stays open.
    pub fn push(&mut self, transition: &Transition<'_>) -> u64 {
        let step = self.added;
        let slot = self.slot(self.added);
        let index = self.episodes.len() - 1;
        put(&mut self.obs, slot, transition.obs);
        put(&mut self.actions, slot, transition.action);
        put(&mut self.tails, self.episodes[index].tail, transition.next_obs);
        self.rewards[slot] = transition.reward;
        self.episode_numbers[slot] = self.first_number.wrapping_add(index as u32);
        self.added += 1;
        self.episodes[index].end = self.added;
        if self.episodes[0].end <= self.live().start {
            self.episodes.pop_front();
            self.first_number = self.first_number.wrapping_add(1);
        }
        step
    }

    /// Ends the open episode, if there is one, and returns it.
    pub fn close_episode(&mut self, ending: Ending) -> Option<Episode> {
        let episode = self.episodes.back_mut().filter(|episode| episode.ending.is_none())?;
        episode.ending = Some(ending);
        Some(*episode)
    }
}
