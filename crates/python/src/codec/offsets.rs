//! Noticing observations that vary by less than `f32` can show, such as a time stamp in seconds.

use std::collections::HashMap;
use std::sync::Mutex;

use tolman::spaces::Leaf;

use crate::model::lock;

/// Smaller errors of rounding are noise, as in a cosine that should be 1.
const NOTABLE_ERROR: f64 = 1e-4;
/// How often an element changes before it is judged.
const CHANGES: u32 = 32;
/// An element that stays within so many neighbouring `f32` values is as good as lost.
const LEVELS: f64 = 4.0;

/// The first values of each element that rounding moves notably, by its leaf's path and its index.
#[derive(Default)]
pub(super) struct Offsets(Mutex<HashMap<String, HashMap<usize, Spread>>>);

struct Spread {
    latest: f64,
    least: f64,
    most: f64,
    changes: u32,
}

impl Offsets {
    /// Takes in a number. Once that shows its element to be lost, returns the element's range.
    #[inline]
    pub fn note(&self, leaf: &Leaf, index: usize, number: f64) -> Option<(f64, f64)> {
        let rounded = number as f32;
        let is_moved = rounded.is_finite() && (number - f64::from(rounded)).abs() > NOTABLE_ERROR;
        is_moved.then(|| self.judge(leaf, index, number))?
    }

    fn judge(&self, leaf: &Leaf, index: usize, number: f64) -> Option<(f64, f64)> {
        let mut all = lock(&self.0);
        let first = Spread { latest: number, least: number, most: number, changes: 0 };
        let seen = all.entry(leaf.path.clone()).or_default().entry(index).or_insert(first);
        if seen.changes < CHANGES && number != seen.latest {
            let least = seen.least.min(number);
            let most = seen.most.max(number);
            *seen = Spread { latest: number, least, most, changes: seen.changes + 1 };
        }
        let size = seen.latest.abs() as f32;
        let is_lost = seen.most - seen.least < LEVELS * f64::from(size.next_up() - size);
        (seen.changes == CHANGES && is_lost).then_some((seen.least, seen.most))
    }
}
