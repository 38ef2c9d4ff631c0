use tolman_spaces::{Batch, Ending, Layout, Plane, Value};

use super::config::refuse;
use crate::{Error, Result};

/// One step of one environment.
#[derive(Clone, Copy, Debug)]
pub struct Transition<'a> {
    /// What was seen.
    pub obs: Value<'a>,
    /// What was done.
    pub action: Value<'a>,
    /// The reward for it.
    pub reward: f32,
    /// What was seen next. At an episode's end this is its last observation, not the next reset's.
    pub next_obs: Value<'a>,
    /// How the episode ended, if it did.
    pub ending: Option<Ending>,
}

impl Transition<'_> {
    pub(super) fn check(&self, obs: &Layout, actions: &Layout) -> Result<()> {
        check_value("obs", self.obs, obs)?;
        check_value("action", self.action, actions)?;
        check_value("next_obs", self.next_obs, obs)?;
        check_reward(self.reward)
    }
}

pub(super) fn check_reward(reward: f32) -> Result<()> {
    if reward.is_finite() { Ok(()) } else { Err(refuse("reward", reward, "a finite number")) }
}

/// Refuses what could not be learned from. A Box's bounds are not enforced: many tasks overstep them.
pub(super) fn check_value(field: &str, value: Value<'_>, layout: &Layout) -> Result<()> {
    layout.check_same(value.layout(), field)?;
    let planes = value.planes();
    // Without an early exit this loop is vectorised; the slow search runs only to name the fault.
    if !planes.floats.iter().fold(true, |finite, x| finite & x.is_finite()) {
        let found = Value::new(layout, planes)?.check_finite();
        return found.map_err(|error| Error::Setting(format!("{field}: {error}")));
    }
    for leaf in layout.leaves().iter().filter(|leaf| leaf.plane == Plane::Ints) {
        for (index, &choice) in planes.ints[leaf.range.clone()].iter().enumerate() {
            let Some((first, count)) = leaf.choices(index) else { break };
            let last = first + count as i64 - 1;
            if !(first..=last).contains(&choice) {
                let dot = if leaf.path.is_empty() { "" } else { "." };
                let element = format!("element {index} of {field}{dot}{}", leaf.path);
                return Err(refuse(&element, choice, format!("from {first} to {last}")));
            }
        }
    }
    Ok(())
}

/// Whether two values of one layout are equal.
pub(super) fn equal(a: Value<'_>, b: Value<'_>) -> bool {
    let a = a.planes();
    let b = b.planes();
    a.floats.iter().zip(b.floats).fold(true, |equal, (a, b)| equal & (a == b))
        && (a.bytes.is_empty() || a.bytes == b.bytes)
        && (a.ints.is_empty() || a.ints == b.ints)
}

/// Copies a whole value to a row of the same widths.
#[inline]
pub(super) fn put(batch: &mut Batch, row: usize, value: Value<'_>) {
    #[inline]
    fn copy<T: Copy>(to: &mut [T], from: &[T]) {
        // Most planes are empty or hold one number, which is not worth a call to `memcpy`.
        match from {
            [] => {}
            [only] => to[0] = *only,
            _ => to.copy_from_slice(from),
        }
    }
    let to = batch.row_mut(row).into_planes();
    let from = value.planes();
    copy(to.floats, from.floats);
    copy(to.bytes, from.bytes);
    copy(to.ints, from.ints);
}
