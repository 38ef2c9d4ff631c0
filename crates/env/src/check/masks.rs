//! Checks action masks, and keeps random actions to what they allow.

use tolman_distributions::Distribution;
use tolman_spaces::{ACTION_MASK, Batch, Layout, Leaf, Rng, Space, ValueMut};

use super::player::Event;
use super::report::Fatal;

pub(super) struct Masks {
    leaf: Leaf,
    distribution: Distribution,
}

impl Masks {
    /// `None` if the observations hold no mask.
    pub fn of(observations: &Layout, actions: &Layout) -> Result<Option<Self>, Fatal> {
        let unusable = |reason: String| Fatal {
            problem: format!("`{ACTION_MASK}` is unusable ({reason})"),
            remedy: "Give it an entry for each choice of the action, and two for each bit.",
        };
        let mask = observations.action_mask().map_err(|error| unusable(error.to_string()))?;
        let Some(leaf) = mask.cloned() else { return Ok(None) };
        let distribution =
            Distribution::new(actions, false).map_err(|error| unusable(error.to_string()))?;
        let given = leaf.range.len();
        let needed = distribution.mask_width();
        if given != needed {
            let space = actions.space();
            return Err(unusable(format!("it has {given} entries, but {space} needs {needed}")));
        }
        Ok(Some(Self { leaf, distribution }))
    }

    /// The mask in an event's observation.
    pub fn read(&self, Event { place, obs, step }: &Event) -> Result<Vec<i64>, Fatal> {
        let mut mask = vec![0; self.leaf.range.len()];
        obs.row(0).read_mask(&self.leaf, &mut mask).map_err(|error| Fatal {
            problem: format!("the action mask at {place} is invalid: {error}"),
            remedy: "Write 1 for what is allowed, and 0 for the rest.",
        })?;
        if step.ending.is_none() && !self.distribution.mask_allows_any(&mask) {
            return Err(Fatal {
                problem: format!("the action mask at {place} allows nothing"),
                remedy: "End the episode there, or allow an action that passes.",
            });
        }
        Ok(mask)
    }

    /// Draws the choices and bits of `action` anew, evenly among those that `mask` allows.
    pub fn redraw(&self, mask: &[i64], rng: &mut Rng, mut action: ValueMut<'_>) {
        let distribution = &self.distribution;
        let mut head = vec![0.0; distribution.head_width()];
        let mut sample = vec![0.0; distribution.sample_width()];
        let mut drawn = Batch::new(distribution.layout(), 1);
        distribution.apply_mask(mask, &mut head);
        distribution.sample_with(&head, rng, &mut sample, |_, _| 0.0);
        distribution.to_action(&sample, drawn.row_mut(0));
        for (leaf, index) in distribution.layout().elements() {
            if !matches!(leaf.space, Space::Box(_)) {
                action.set_element(leaf, index, drawn.row(0).element(leaf, index));
            }
        }
    }
}
