//! Handing out transitions, episodes and sequences.

use std::hint::black_box;

use super::config::{check_count, refuse};
use super::gather::{Columns, Gather, check_layouts};
use super::ring::Ring;
use super::{ReplayBuffer, ReplayKind, Samples, Sequences, View, locate};
use crate::{Error, Result};

/// Few enough rows to stay in the nearest cache until they are copied.
const PREFETCHED_ROWS: usize = 32;

impl ReplayBuffer {
    /// Room for batches of `rows` raw transitions. Like a `Vec`, this fails hard if memory runs
    /// out; [`Samples::new`] returns an error instead.
    pub fn samples(&self, rows: usize) -> Samples {
        Samples::zeros(self.observation_layout(), self.action_layout(), rows)
    }

    /// Fills `out` with raw transitions, drawn with replacement.
    ///
    /// `beta`, from 0 to 1, is how fully the weights undo the bias of priorities. The episodic
    /// kinds draw an episode, then any of its steps.
    pub fn sample(&mut self, beta: f64, out: &mut Samples) -> Result<()> {
        self.fill_samples(beta, None, out)
    }

    /// [`sample`](Self::sample), as seen through a view.
    pub fn sample_with(&mut self, beta: f64, view: View<'_>, out: &mut Samples) -> Result<()> {
        self.fill_samples(beta, Some(view), out)
    }

    /// Fills `out` with `n` whole episodes, padded to the longest. For the episodic kinds.
    pub fn sample_episodes(&mut self, n: usize, beta: f64, out: &mut Sequences) -> Result<()> {
        self.fill_sequences(n, None, beta, None, out)
    }

    /// [`sample_episodes`](Self::sample_episodes), as seen through a view.
    pub fn sample_episodes_with(
        &mut self,
        n: usize,
        beta: f64,
        view: View<'_>,
        out: &mut Sequences,
    ) -> Result<()> {
        self.fill_sequences(n, None, beta, Some(view), out)
    }

    /// Fills `out` with `n` runs of `length` steps. For the episodic kinds.
    ///
    /// Each comes from a whole episode, and starts anywhere that leaves room for all its steps.
    /// A shorter episode is given in full, and padded.
    pub fn sample_sequences(
        &mut self,
        n: usize,
        length: usize,
        beta: f64,
        out: &mut Sequences,
    ) -> Result<()> {
        self.fill_sequences(n, Some(length), beta, None, out)
    }

    /// [`sample_sequences`](Self::sample_sequences), as seen through a view.
    pub fn sample_sequences_with(
        &mut self,
        n: usize,
        length: usize,
        beta: f64,
        view: View<'_>,
        out: &mut Sequences,
    ) -> Result<()> {
        self.fill_sequences(n, Some(length), beta, Some(view), out)
    }

    fn fill_samples(&mut self, beta: f64, view: Option<View<'_>>, out: &mut Samples) -> Result<()> {
        out.check_rows()?;
        check_layouts(&self.config, &self.rings[0], view, [&out.obs, &out.actions, &out.next_obs])?;
        let kind = self.config.kind;
        if kind == ReplayKind::Hindsight && self.hindsight.is_none() {
            return Err(Error::Setting("a hindsight buffer needs `set_goal` to sample".into()));
        }
        self.draw(beta, &mut out.handles, &mut out.weights)?;
        if kind.is_episodic() {
            out.handles.iter_mut().for_each(|handle| self.move_into_episode(handle, 1));
        }

        let (columns, handles) = out.split();
        let steps = handles.iter().map(|&handle| locate(&self.rings, handle));
        let mut goals = match &mut self.hindsight {
            Some(hindsight) => Some(hindsight.draw(&self.config, steps.clone(), &mut self.rng)?),
            None => None,
        };
        let mut gather = Gather::new(&self.config, view, &mut self.scratch, columns);
        for (row, (ring, step)) in steps.enumerate() {
            if row % PREFETCHED_ROWS == 0 {
                prefetch(&self.rings, &handles[row..]);
            }
            gather.row(row, ring, step, goals.as_mut().and_then(Iterator::next).flatten())?;
        }
        Ok(())
    }

    /// Without a `length`, draws whole episodes.
    fn fill_sequences(
        &mut self,
        n: usize,
        length: Option<usize>,
        beta: f64,
        view: Option<View<'_>>,
        out: &mut Sequences,
    ) -> Result<()> {
        self.expect_episodic()?;
        check_count("the number of sequences", n)?;
        check_count("the sequence length", length.unwrap_or(1))?;
        check_layouts(&self.config, &self.rings[0], view, [&out.obs, &out.actions, &out.next_obs])?;
        out.pad(n, 1)?;
        self.draw(beta, &mut out.handles, &mut out.weights)?;
        for (handle, steps) in out.handles.iter_mut().zip(&mut out.lengths) {
            let (ring, start) = locate(&self.rings, *handle);
            *steps = ring.episode_of(start).len().min(length.unwrap_or(usize::MAX));
            self.move_into_episode(handle, *steps);
        }
        let length = length.or(out.lengths.iter().copied().max()).unwrap_or(1);
        out.pad(n, length)?;

        let Sequences { obs, actions, rewards, discounts, next_obs, .. } = out;
        let columns = Columns { obs, actions, rewards, discounts, next_obs };
        let mut gather = Gather::new(&self.config, view, &mut self.scratch, columns);
        for (index, (&handle, &steps)) in out.handles.iter().zip(&out.lengths).enumerate() {
            let (ring, first) = locate(&self.rings, handle);
            for (row, step) in (index * length..).zip(first..).take(steps) {
                out.mask[row] = 1.0;
                gather.row(row, ring, step, None)?;
            }
        }
        Ok(())
    }

    pub(super) fn expect_episodic(&self) -> Result<()> {
        if self.config.kind.is_episodic() {
            return Ok(());
        }
        let allowed = "episodic or prioritized-episodic for episodes and sequences";
        Err(refuse("kind", self.config.kind, allowed))
    }

    /// Moves the handle of an episode's first step to a random start for `steps` of its steps.
    fn move_into_episode(&mut self, handle: &mut u64, steps: usize) {
        let (ring, start) = locate(&self.rings, *handle);
        let skipped = self.rng.below(ring.episode_of(start).len() - steps + 1);
        *handle += super::handle(&self.rings, 0, skipped as u64);
    }
}

/// Reads a little of each of the first steps. In loops this short the cache misses of many steps
/// overlap, which they cannot while whole rows are being copied.
fn prefetch(rings: &[Ring], handles: &[u64]) {
    let mut places = [(&rings[0], 0); PREFETCHED_ROWS];
    for (place, &handle) in places.iter_mut().zip(handles) {
        let (ring, step) = locate(rings, handle);
        *place = (ring, ring.slot(step));
    }
    for (ring, slot) in places {
        black_box((ring.rewards[slot], ring.episode_numbers[slot]));
    }
    let [obs, action] =
        [&rings[0].obs, &rings[0].actions].map(|rows| rows.layout().widths().floats);
    let rows = places.map(|(ring, slot)| &ring.actions.planes().floats[slot * action..]);
    rows.iter().for_each(|row| _ = black_box(row.first().copied()));
    // A cache line holds 16 numbers. The next observation mostly lies in the next slot.
    let rows = places.map(|(ring, slot)| &ring.obs.planes().floats[slot * obs..]);
    for index in (0..(2 * obs).min(128)).step_by(16) {
        rows.iter().for_each(|row| _ = black_box(row.get(index).copied()));
    }
}
