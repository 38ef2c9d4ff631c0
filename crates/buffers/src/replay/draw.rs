//! Choosing which steps or episodes to hand out.

use std::ops::Range;

use super::config::check_fraction;
use super::ring::Ring;
use super::tree::LANES;
use super::{ReplayBuffer, ReplayKind, handle};
use crate::{Error, Result};

impl ReplayBuffer {
    /// Whether there is anything to draw.
    ///
    /// The episodic and hindsight kinds need a whole episode, so this turns false again if an open
    /// episode overwrites the last whole one.
    pub fn can_sample(&self) -> bool {
        match &self.priorities {
            Some(priorities) => priorities.tree.total() > 0.0,
            None => self.has_candidates(),
        }
    }

    fn has_candidates(&self) -> bool {
        self.rings.iter().any(|ring| !candidates(ring, self.config.kind).is_empty())
    }

    /// Draws steps, or for the episodic kinds the first steps of episodes.
    pub(super) fn draw(
        &mut self,
        beta: f64,
        handles: &mut [u64],
        weights: &mut [f32],
    ) -> Result<()> {
        check_fraction("beta", beta)?;
        if !self.can_sample() {
            return Err(Error::TooEarly(self.obstacle()));
        }
        let rings = &self.rings[..];
        let rng = &mut self.rng;
        let kind = self.config.kind;
        let Some(tree) = self.priorities.as_ref().map(|priorities| &priorities.tree) else {
            let mut total = 0;
            for (before, ring) in self.counts.iter_mut().zip(rings) {
                let candidates = candidates(ring, kind);
                *before = total;
                total += (candidates.end - candidates.start) as usize;
            }
            handles.fill_with(|| {
                let index = rng.below(total);
                let env = self.counts.partition_point(|&before| before <= index) - 1;
                let ring = &rings[env];
                let pick = candidates(ring, kind).start + (index - self.counts[env]) as u64;
                let step =
                    if kind.is_episodic() { ring.episodes[pick as usize].start } else { pick };
                handle(rings, env, step)
            });
            weights.fill(1.0);
            return Ok(());
        };

        // Each row draws from its own equal part of the total mass.
        let stratum = tree.total() / handles.len() as f64;
        let least = tree.least();
        let mut prefixes = [0.0; LANES];
        let mut leaves = [0; LANES];
        for first in (0..handles.len()).step_by(LANES) {
            let rows = first..handles.len().min(first + LANES);
            for (prefix, row) in prefixes.iter_mut().zip(rows.clone()) {
                *prefix = (row as f64 + rng.unit()) * stratum;
            }
            tree.find(&mut prefixes[..rows.len()], &mut leaves);
            for (&leaf, row) in leaves.iter().zip(rows) {
                let env = rings.partition_point(|ring| ring.offset <= leaf) - 1;
                handles[row] = handle(rings, env, rings[env].step_at(leaf));
                weights[row] = (least / tree.masses()[leaf]).powf(beta) as f32;
            }
        }
        Ok(())
    }

    /// Why nothing can be drawn.
    #[cold]
    fn obstacle(&self) -> String {
        if self.is_empty() {
            return "the buffer is empty".into();
        }
        if self.has_candidates() {
            return "every priority is 0".into();
        }
        let kind = self.config.kind;
        let len = self.len();
        let share = self.rings[0].capacity;
        let rule = format!("the {kind} buffer draws only from whole episodes");
        if self.rings.iter().all(|ring| ring.live().start == 0) {
            format!("{rule}, and none has ended in the {len} steps so far")
        } else {
            format!("{rule}, and none is left in its room of {share} steps for each environment")
        }
    }
}

/// What may be drawn from a ring: steps, or for the episodic kinds indices of episodes.
#[inline]
fn candidates(ring: &Ring, kind: ReplayKind) -> Range<u64> {
    match kind {
        ReplayKind::Uniform | ReplayKind::Prioritized => ring.live(),
        ReplayKind::Hindsight => ring.whole_steps(),
        ReplayKind::Episodic | ReplayKind::PrioritizedEpisodic => {
            let whole = ring.whole_episodes();
            whole.start as u64..whole.end as u64
        }
    }
}
