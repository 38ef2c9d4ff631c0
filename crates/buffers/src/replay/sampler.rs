//! Minibatches from a data set.

use std::slice::from_ref;

use tolman_spaces::{Batch, Rng};

use super::config::refuse;
use super::gather::{Gather, Scratch, summed_steps};
use super::traces::Source;
use super::transition::put;
use super::{Dataset, ReplayConfig, Samples, Traces, View};
use crate::Result;

/// Draws from some episodes of a [`Dataset`], with every step as likely as any other. It has no
/// state to save, since its caller brings the random stream.
#[derive(Clone)]
pub struct Sampler {
    data: Dataset,
    config: ReplayConfig,
    /// For each of its episodes, the first step, and how many steps its earlier ones have.
    episodes: Vec<(u64, usize)>,
    steps: usize,
    scratch: Scratch,
}

impl std::fmt::Debug for Sampler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("steps", &self.steps).finish_non_exhaustive()
    }
}

impl Sampler {
    /// For the episodes whose numbers it `takes`, of which there must be one. Of `config`, only
    /// `n_steps` and `gamma` count.
    pub fn new(
        data: &Dataset,
        config: &ReplayConfig,
        takes: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        config.check()?;
        let mut steps = 0;
        let mut episodes = Vec::new();
        for (_, episode) in data.ring().episodes.iter().enumerate().filter(|&(i, _)| takes(i)) {
            episodes.push((episode.start, steps));
            steps += episode.len();
        }
        if steps == 0 {
            return Err(refuse("the number of episodes to draw from", 0, "at least 1"));
        }
        let scratch = Scratch { relabelled: Batch::new(data.observation_layout(), 1), frame: None };
        Ok(Self { data: data.clone(), config: config.clone(), episodes, steps, scratch })
    }

    /// What it draws from.
    pub fn data(&self) -> &Dataset {
        &self.data
    }

    /// How many steps its episodes have.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// Appends `count` steps to `out`, or with `traces` that many runs of steps. The view and the
    /// batches must be for spaces that the data [can serve](Dataset::check_spaces).
    pub fn append(
        &mut self,
        count: usize,
        rng: &mut Rng,
        view: View<'_>,
        out: &mut Samples,
        traces: Option<&mut Traces>,
    ) -> Result<()> {
        let Self { data, config, episodes, steps, scratch } = self;
        let steps = *steps;
        let Some(traces) = traces else {
            return self.append_steps((0..count).map(|_| rng.below(steps)), view, out);
        };
        let source = Source { config, rings: from_ref(data.ring()), view };
        (0..count).try_for_each(|_| {
            let drawn = nth_step(episodes, rng.below(steps));
            source.add_trace((drawn, 1.0), rng, scratch, out, traces)
        })
    }

    /// Appends all of its steps to `out`, in their order.
    pub fn append_all(&mut self, view: View<'_>, out: &mut Samples) -> Result<()> {
        self.append_steps(0..self.steps, view, out)
    }

    fn append_steps(
        &mut self,
        indices: impl ExactSizeIterator<Item = usize>,
        view: View<'_>,
        out: &mut Samples,
    ) -> Result<()> {
        let Self { data, config, episodes, scratch, .. } = self;
        let ring = data.ring();
        let first = out.handles.len();
        out.resize(first + indices.len());
        out.weights[first..].fill(1.0);
        out.handles.splice(first.., indices.map(|index| nth_step(episodes, index)));
        let (columns, handles) = out.split();
        let mut gather = Gather::new(config, Some(view), scratch, columns);
        (first..handles.len()).try_for_each(|row| gather.row(row, ring, handles[row], None))
    }

    /// For steps that it drew, the actions that answered their `next_obs`, and for each a 1, or a 0
    /// if the episode ended there.
    pub fn next_actions(&self, drawn: &Samples) -> (Batch, Vec<f32>) {
        let ring = self.data.ring();
        let mut actions = drawn.actions.clone();
        let is_known = |(row, &step): (usize, &u64)| {
            let episode = ring.episode_of(step);
            let next = summed_steps(&self.config, episode, step).end;
            if next < episode.end {
                put(&mut actions, row, ring.actions.row(ring.slot(next)));
            }
            f32::from(next < episode.end)
        };
        let known = drawn.handles.iter().enumerate().map(is_known).collect();
        (actions, known)
    }
}

/// The step that comes `index`-th among those of a sampler's episodes.
fn nth_step(episodes: &[(u64, usize)], index: usize) -> u64 {
    let (start, before) = episodes[episodes.partition_point(|own| own.1 <= index) - 1];
    start + (index - before) as u64
}
