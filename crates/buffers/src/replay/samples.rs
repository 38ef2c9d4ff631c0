//! The batches that draws fill.

use tolman_spaces::{Batch, Layout, check_memory};

use super::config::{check_count, refuse};
use super::gather::Columns;
use crate::Result;

/// A batch of transitions, to be filled again and again.
///
/// Row `i`'s target is `rewards[i] + discounts[i] · value(next_obs[i])`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Samples {
    /// What was seen.
    pub obs: Batch,
    /// What was done.
    pub actions: Batch,
    /// The discounted sum of k rewards. k is `n_steps`, or less where the episode holds no more.
    pub rewards: Vec<f32>,
    /// γ to the power k, or 0 after termination.
    pub discounts: Vec<f32>,
    /// What was seen k steps later.
    pub next_obs: Batch,
    /// Importance weights, scaled so that the least likely item in the buffer has 1.
    /// All are 1 without priorities.
    pub weights: Vec<f32>,
    /// Names for [`update_priorities`](crate::ReplayBuffer::update_priorities).
    pub handles: Vec<u64>,
}

impl Samples {
    /// Room for `rows` transitions. For a [`View`](crate::View), `obs` is its preparer's layout.
    pub fn new(obs: &Layout, actions: &Layout, rows: usize) -> Result<Self> {
        check_count("the batch size", rows)?;
        check_memory(
            rows as u128 * row_bytes(obs, actions),
            &format!("a batch of {rows} samples"),
        )?;
        Ok(Self::zeros(obs, actions, rows))
    }

    /// No rows, for a [`Sampler`](crate::Sampler) to append to.
    pub fn empty(obs: &Layout, actions: &Layout) -> Self {
        Self::zeros(obs, actions, 0)
    }

    pub(super) fn zeros(obs: &Layout, actions: &Layout, rows: usize) -> Self {
        Self {
            obs: Batch::new(obs, rows),
            actions: Batch::new(actions, rows),
            rewards: vec![0.0; rows],
            discounts: vec![0.0; rows],
            next_obs: Batch::new(obs, rows),
            weights: vec![0.0; rows],
            handles: vec![0; rows],
        }
    }

    /// Drops rows from the end or adds rows of zeros, keeping the memory.
    pub fn resize(&mut self, rows: usize) {
        for batch in [&mut self.obs, &mut self.actions, &mut self.next_obs] {
            batch.resize(rows);
        }
        for column in [&mut self.rewards, &mut self.discounts, &mut self.weights] {
            column.resize(rows, 0.0);
        }
        self.handles.resize(rows, 0);
    }

    /// The fields are public, so they may have been resized.
    pub(super) fn check_rows(&self) -> Result<()> {
        let rows = self.obs.rows();
        check_count("the batch size", rows)?;
        let lengths = [
            ("actions", self.actions.rows()),
            ("rewards", self.rewards.len()),
            ("discounts", self.discounts.len()),
            ("next_obs", self.next_obs.rows()),
            ("weights", self.weights.len()),
            ("handles", self.handles.len()),
        ];
        lengths.into_iter().find(|&(_, length)| length != rows).map_or(Ok(()), |(name, length)| {
            Err(refuse(&format!("the length of {name}"), length, format!("that of obs ({rows})")))
        })
    }

    pub(super) fn split(&mut self) -> (Columns<'_>, &[u64]) {
        let Self { obs, actions, rewards, discounts, next_obs, handles, .. } = self;
        (Columns { obs, actions, rewards, discounts, next_obs }, handles)
    }
}

/// A batch of runs of consecutive transitions, each padded with zeros to one length.
///
/// Step `t` of sequence `i` is row `i · padded_length + t`. Each row is what [`Samples`] would
/// hold, so an n-step return may reach past a sequence's end, though never past its episode's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sequences {
    /// The number of rows for each sequence.
    pub padded_length: usize,
    /// For each row, what was seen.
    pub obs: Batch,
    /// For each row, what was done.
    pub actions: Batch,
    /// For each row, the n-step sum of rewards.
    pub rewards: Vec<f32>,
    /// For each row, the factor on the value of `next_obs`.
    pub discounts: Vec<f32>,
    /// For each row, what was seen after the last summed reward.
    pub next_obs: Batch,
    /// For each row, 1 for a real step and 0 for padding.
    pub mask: Vec<f32>,
    /// For each sequence, how many of its steps are real.
    pub lengths: Vec<usize>,
    /// For each sequence, its episode's importance weight.
    pub weights: Vec<f32>,
    /// For each sequence, a name for [`update_priorities`](crate::ReplayBuffer::update_priorities).
    pub handles: Vec<u64>,
    /// The most rows that are known to fit in memory.
    checked_rows: u128,
}

impl Sequences {
    /// An empty batch, which grows to fit each draw and keeps its memory.
    /// For a [`View`](crate::View), `obs` is its preparer's layout.
    pub fn new(obs: &Layout, actions: &Layout) -> Self {
        Self {
            padded_length: 0,
            obs: Batch::new(obs, 0),
            actions: Batch::new(actions, 0),
            rewards: Vec::new(),
            discounts: Vec::new(),
            next_obs: Batch::new(obs, 0),
            mask: Vec::new(),
            lengths: Vec::new(),
            weights: Vec::new(),
            handles: Vec::new(),
            checked_rows: 0,
        }
    }

    /// Makes this `n` sequences of `length` rows of padding, keeping the weights and handles.
    pub(super) fn pad(&mut self, n: usize, length: usize) -> Result<()> {
        let rows = n as u128 * length as u128;
        if rows > self.checked_rows {
            let bytes = rows.saturating_mul(row_bytes(self.obs.layout(), self.actions.layout()));
            check_memory(bytes, &format!("a batch of {n} sequences of length {length}"))?;
            self.checked_rows = rows;
        }
        for batch in [&mut self.obs, &mut self.actions, &mut self.next_obs] {
            batch.resize(0);
            batch.resize(n * length);
        }
        for column in [&mut self.rewards, &mut self.discounts, &mut self.mask] {
            column.clear();
            column.resize(n * length, 0.0);
        }
        self.padded_length = length;
        self.lengths.resize(n, 0);
        self.weights.resize(n, 0.0);
        self.handles.resize(n, 0);
        Ok(())
    }
}

/// A bound on the memory for one row of either batch.
pub(super) fn row_bytes(obs: &Layout, actions: &Layout) -> u128 {
    (2 * obs.widths().size_in_bytes() + actions.widths().size_in_bytes() + 32) as u128
}
