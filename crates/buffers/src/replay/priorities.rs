//! Feedback on what was drawn. A *mass* is a priority to the power α.

use super::config::refuse;
use super::tree::SumTree;
use super::{ReplayBuffer, locate};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Priorities {
    /// A leaf for each live step. An episode's mass lies on its first step, and goes with it.
    pub tree: SumTree,
    /// The largest mass so far, which new items get.
    pub largest: f64,
}

impl ReplayBuffer {
    /// Gives sampled items new priorities, such as their absolute TD errors. The buffer applies α.
    ///
    /// Feedback for an item that has been overwritten is dropped. A transition that is named
    /// twice takes the later priority, and an episode takes the largest. An item of priority 0
    /// is never drawn again, unless α is 0. On an error nothing changes.
    pub fn update_priorities(&mut self, handles: &[u64], priorities: &[f32]) -> Result<()> {
        let rings = &self.rings[..];
        let kind = self.config.kind;
        let alpha = self.config.alpha;
        let Some(Priorities { tree, largest }) = &mut self.priorities else {
            return Err(refuse("kind", kind, "prioritized or prioritized-episodic for priorities"));
        };
        if handles.len() != priorities.len() {
            let given = priorities.len();
            let needed = handles.len();
            return Err(Error::Setting(format!("{given} priorities given for {needed} handles")));
        }
        for (index, (&handle, &priority)) in handles.iter().zip(priorities).enumerate() {
            if !(0.0..=f32::MAX).contains(&priority) {
                let field = format!("priority {index}");
                return Err(refuse(&field, priority, "finite and not negative"));
            }
            let (ring, step) = locate(rings, handle);
            if step >= ring.added {
                return Err(refuse(&format!("handle {index}"), handle, "one from this buffer"));
            }
        }

        let live = handles.iter().zip(priorities).filter_map(|(&handle, &priority)| {
            let (ring, step) = locate(rings, handle);
            ring.live().contains(&step).then_some((ring, step, priority))
        });
        let mut mass = |priority: f32| {
            // `abs` turns −0 into 0, which the tree tells apart.
            let mass = f64::from(priority.abs()).powf(alpha);
            *largest = largest.max(mass);
            mass
        };
        if kind.is_episodic() {
            let whole = live.filter_map(|(ring, step, priority)| {
                let episode = ring.episode_of(step);
                ring.is_whole(episode).then(|| (ring.leaf(episode.start), priority))
            });
            tree.set_all(whole.clone().map(|(leaf, _)| (leaf, 0.0)));
            for (leaf, priority) in whole {
                tree.set(leaf, mass(priority).max(tree.masses()[leaf]));
            }
        } else {
            tree.set_all(live.map(|(ring, step, priority)| (ring.leaf(step), mass(priority))));
        }
        Ok(())
    }
}
