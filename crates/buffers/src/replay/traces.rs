//! Runs of steps with all that a recurrent network needs to see around them.

use std::ops::Range;

use tolman_spaces::{Batch, Layout, Rng, check_memory};

use super::config::check_count;
use super::gather::{Gather, Scratch, check_layouts, summed_steps};
use super::ring::Ring;
use super::samples::row_bytes;
use super::{ReplayBuffer, ReplayConfig, Samples, View, handle, locate};
use crate::Result;

/// The observations that a recurrent network passes through to learn from runs of steps.
///
/// Each trace is a lead-in, which only warms the network's memory up, then the observations of its
/// steps and those after them that their returns bootstrap from. Traces follow each other, unpadded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traces {
    /// The most steps that a trace learns from.
    pub length: usize,
    /// The most observations in a lead-in. It is shorter only if it begins with its episode.
    pub burn_in: usize,
    /// The lead-ins.
    pub lead_in: Batch,
    /// How many rows of `lead_in` each trace has.
    pub lead_in_lengths: Vec<usize>,
    /// What follows the lead-ins.
    pub obs: Batch,
    /// How many rows of `obs` each trace has.
    pub lengths: Vec<usize>,
    /// For each step, the row of `obs` that it answered.
    pub rows: Vec<usize>,
    /// For each step, the row of `obs` that its return bootstraps from.
    pub next_rows: Vec<usize>,
    handles: Vec<u64>,
    weights: Vec<f32>,
}

impl Traces {
    /// Room for `count` traces. `obs` is the layout of a [`View`]'s preparer.
    pub fn new(obs: &Layout, count: usize, length: usize, burn_in: usize) -> Result<Self> {
        check_count("the number of sequences", count)?;
        check_count("sequence_length", length)?;
        let rows = (count as u128).saturating_mul(2 * length as u128 + burn_in as u128);
        check_memory(
            rows.saturating_mul(row_bytes(obs, obs)),
            &format!("{count} sequences of sequence_length {length} and burn_in {burn_in}"),
        )?;
        Ok(Self {
            length,
            burn_in,
            lead_in: Batch::new(obs, 0),
            lead_in_lengths: Vec::new(),
            obs: Batch::new(obs, 0),
            lengths: Vec::new(),
            rows: Vec::new(),
            next_rows: Vec::new(),
            handles: vec![0; count],
            weights: vec![0.0; count],
        })
    }

    /// Drops every trace, and keeps the memory.
    pub fn clear(&mut self) {
        let Self { lead_in, lead_in_lengths, obs, lengths, rows, next_rows, .. } = self;
        [lead_in_lengths, lengths, rows, next_rows].into_iter().for_each(Vec::clear);
        [lead_in, obs].into_iter().for_each(|batch| batch.resize(0));
    }
}

impl ReplayBuffer {
    /// Draws runs of steps from whole episodes, for the episodic kinds. `steps` is resized to hold
    /// them all, and `traces` is filled with the observations in and around them.
    pub fn sample_traces(
        &mut self,
        beta: f64,
        view: View<'_>,
        steps: &mut Samples,
        traces: &mut Traces,
    ) -> Result<()> {
        self.expect_episodic()?;
        self.check_traces(view, steps, traces)?;
        self.draw(beta, &mut traces.handles, &mut traces.weights)?;

        steps.resize(0);
        traces.clear();
        for index in 0..traces.handles.len() {
            let (first, weight) = (traces.handles[index], traces.weights[index]);
            let source = Source { config: &self.config, rings: &self.rings, view };
            source.add_trace((first, weight), &mut self.rng, &mut self.scratch, steps, traces)?;
        }
        Ok(())
    }

    /// Like [`sample_traces`](Self::sample_traces), but takes the latest `traces.length` steps of each
    /// environment, whether or not their episodes have ended.
    pub fn latest_traces(
        &mut self,
        view: View<'_>,
        steps: &mut Samples,
        traces: &mut Traces,
    ) -> Result<()> {
        self.check_traces(view, steps, traces)?;
        steps.resize(0);
        traces.clear();
        let source = Source { config: &self.config, rings: &self.rings, view };
        for (env, ring) in self.rings.iter().enumerate() {
            let first = ring.added.saturating_sub(traces.length as u64);
            for episode in ring.episodes.iter().rev().take_while(|episode| episode.end > first) {
                let run = ring.live_part(episode).start.max(first)..episode.end;
                source.add_run((env, run), 1.0, &mut self.scratch, steps, traces)?;
            }
        }
        Ok(())
    }

    fn check_traces(&self, view: View<'_>, steps: &Samples, traces: &Traces) -> Result<()> {
        check_count("sequence_length", traces.length)?;
        let pairs = [[&steps.obs, &steps.next_obs], [&traces.lead_in, &traces.obs]];
        pairs.into_iter().try_for_each(|[one, other]| {
            check_layouts(&self.config, &self.rings[0], Some(view), [one, &steps.actions, other])
        })
    }
}

/// Stored steps, and how they are handed out.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub config: &'a ReplayConfig,
    pub rings: &'a [Ring],
    pub view: View<'a>,
}

impl Source<'_> {
    /// Appends a run of steps from the episode of the step that `drawn` names.
    pub fn add_trace(
        self,
        (drawn, weight): (u64, f32),
        rng: &mut Rng,
        scratch: &mut Scratch,
        steps: &mut Samples,
        traces: &mut Traces,
    ) -> Result<()> {
        let (ring, within) = locate(self.rings, drawn);
        let episode = ring.episode_of(within);
        let length = traces.length.min(episode.len());
        // A run that would hang over an end is pushed in, so that the first and last steps
        // are drawn as often as those in the middle of a long episode.
        let skipped = rng.below(episode.len() + length - 1).saturating_sub(length - 1);
        let skipped = skipped.min(episode.len() - length);
        let first = episode.start + skipped as u64;
        let env = (drawn - handle(self.rings, 0, within)) as usize;
        self.add_run((env, first..first + length as u64), weight, scratch, steps, traces)
    }

    /// Appends some live steps of one episode of an environment.
    fn add_run(
        self,
        (env, run): (usize, Range<u64>),
        weight: f32,
        scratch: &mut Scratch,
        steps: &mut Samples,
        traces: &mut Traces,
    ) -> Result<()> {
        let Self { config, rings, view } = self;
        let (ring, first, length) = (&rings[env], run.start, (run.end - run.start) as usize);
        let episode = ring.episode_of(first);
        let offset = traces.obs.rows();
        let row = |step: u64| offset + (step - first) as usize;
        let next = |step| summed_steps(config, episode, step).end;
        traces.rows.extend(run.clone().map(row));
        traces.next_rows.extend(run.clone().map(next).map(row));
        let earliest = first.saturating_sub(traces.burn_in as u64);
        let lead_in = earliest.max(ring.live_part(episode).start)..first;
        let seen = first..next(run.end - 1) + 1;

        let start = steps.handles.len();
        steps.resize(start + length);
        steps.weights[start..].fill(weight);
        for (own, step) in steps.handles[start..].iter_mut().zip(run.clone()) {
            *own = handle(rings, env, step);
        }
        let mut gather = Gather::new(config, Some(view), scratch, steps.split().0);
        (start..).zip(run).try_for_each(|(row, step)| gather.row(row, ring, step, None))?;
        for (part, batch, lengths) in [
            (lead_in, &mut traces.lead_in, &mut traces.lead_in_lengths),
            (seen, &mut traces.obs, &mut traces.lengths),
        ] {
            let (start, length) = (batch.rows(), (part.end - part.start) as usize);
            lengths.push(length);
            batch.resize(start + length);
            for (row, step) in (start..).zip(part) {
                gather.observation(ring, episode, step, batch, row)?;
            }
        }
        Ok(())
    }
}
