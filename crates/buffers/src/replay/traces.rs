//! Runs of steps with all that a recurrent network needs to see around them.

use tolman_spaces::{Batch, Layout, check_memory};

use super::config::check_count;
use super::gather::{Gather, check_layouts, summed_steps};
use super::samples::row_bytes;
use super::{ReplayBuffer, Samples, View, handle, locate};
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
        check_count("sequence_length", traces.length)?;
        for obs in [[&steps.obs, &steps.next_obs], [&traces.lead_in, &traces.obs]] {
            check_layouts(
                &self.config,
                &self.rings[0],
                Some(view),
                [obs[0], &steps.actions, obs[1]],
            )?;
        }
        self.draw(beta, &mut traces.handles, &mut traces.weights)?;

        steps.handles.clear();
        steps.weights.clear();
        let Traces { lead_in, lead_in_lengths, obs, lengths, rows, next_rows, .. } = traces;
        [lead_in_lengths, lengths, rows, next_rows].into_iter().for_each(Vec::clear);
        [lead_in, obs].into_iter().for_each(|batch| batch.resize(0));
        for (first, &weight) in traces.handles.iter_mut().zip(&traces.weights) {
            let (ring, start) = locate(&self.rings, *first);
            let episode = ring.episode_of(start);
            let length = traces.length.min(episode.len());
            // A run that would hang over an end is pushed in, so that the first and last steps
            // are drawn as often as those in the middle of a long episode.
            let skipped = self.rng.below(episode.len() + length - 1).saturating_sub(length - 1);
            let skipped = skipped.min(episode.len() - length);
            *first += handle(&self.rings, 0, skipped as u64);
            steps
                .handles
                .extend((0..length as u64).map(|step| *first + handle(&self.rings, 0, step)));
            steps.weights.resize(steps.handles.len(), weight);

            let first = start + skipped as u64;
            let offset = traces.obs.rows();
            let row = |step: u64| offset + (step - first) as usize;
            let run = first..first + length as u64;
            let next = |step| summed_steps(&self.config, episode, step).end;
            traces.rows.extend(run.clone().map(row));
            traces.next_rows.extend(run.clone().map(next).map(row));
            let lead_in = skipped.min(traces.burn_in);
            let end = row(next(run.end - 1)) + 1;
            traces.lead_in_lengths.push(lead_in);
            traces.lead_in.resize(traces.lead_in.rows() + lead_in);
            traces.lengths.push(end - offset);
            traces.obs.resize(end);
        }

        steps.resize(steps.handles.len());
        let (columns, handles) = steps.split();
        let mut gather = Gather::new(&self.config, Some(view), &mut self.scratch, columns);
        for (row, &handle) in handles.iter().enumerate() {
            let (ring, step) = locate(&self.rings, handle);
            gather.row(row, ring, step, None)?;
        }
        let mut lead_in_rows = 0..;
        let mut rows = 0..;
        for (index, &handle) in traces.handles.iter().enumerate() {
            let (ring, first) = locate(&self.rings, handle);
            let episode = ring.episode_of(first);
            for (step, row) in
                (first - traces.lead_in_lengths[index] as u64..first).zip(&mut lead_in_rows)
            {
                gather.observation(ring, episode, step, &mut traces.lead_in, row)?;
            }
            for (step, row) in (first..first + traces.lengths[index] as u64).zip(&mut rows) {
                gather.observation(ring, episode, step, &mut traces.obs, row)?;
            }
        }
        Ok(())
    }
}
