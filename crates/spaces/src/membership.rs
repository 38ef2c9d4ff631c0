//! Drawing values from a space, and testing whether a value lies in it.

use crate::{Error, Leaf, Plane, Result, Rng, Space, Value, ValueMut};

impl Value<'_> {
    /// Whether the value lies in its space; if not, the error names the element.
    pub fn check(&self) -> Result<()> {
        self.leaves().iter().try_for_each(|leaf| self.check_leaf(leaf))
    }

    /// Whether no element is NaN or infinite; if one is, the error names it.
    #[inline]
    pub fn check_finite(&self) -> Result<()> {
        for leaf in self.leaves().iter().filter(|leaf| leaf.plane == Plane::Floats) {
            let elements = &self.row.floats[leaf.range.clone()];
            if let Some(index) = elements.iter().position(|x| !x.is_finite()) {
                return Err(self.outside(leaf, index, "a finite number".into()));
            }
        }
        Ok(())
    }

    /// Writes the entries of an [action mask](Leaf::is_action_mask), which must be a leaf of this
    /// value's layout, to `out`. Any entry but 0 and 1 is an error: a mask of logits, in which 0
    /// allows, would be read the wrong way round.
    pub fn read_mask(&self, mask: &Leaf, out: &mut [i64]) -> Result<()> {
        for (index, entry) in (0..mask.range.len()).zip(out) {
            *entry = match self.element(mask, index) {
                0.0 => 0,
                1.0 => 1,
                _ => return Err(self.outside(mask, index, "0 (forbidden) or 1 (allowed)".into())),
            };
        }
        Ok(())
    }

    pub(crate) fn check_leaf(&self, leaf: &Leaf) -> Result<()> {
        for index in 0..leaf.range.len() {
            let (low, high) = leaf.bounds(index);
            if !(low..=high).contains(&self.element(leaf, index)) {
                return Err(self.outside(leaf, index, format!("between {low} and {high}")));
            }
        }
        Ok(())
    }

    /// Whether each element of a MultiBinary is 0 or 1. Any other leaf passes.
    pub(crate) fn check_bits(&self, leaf: &Leaf) -> Result<()> {
        let Space::MultiBinary { .. } = leaf.space else { return Ok(()) };
        match self.row.bytes[leaf.range.clone()].iter().position(|&bit| bit > 1) {
            Some(index) => Err(self.outside(leaf, index, "0 or 1".into())),
            None => Ok(()),
        }
    }

    #[cold]
    fn outside(&self, leaf: &Leaf, index: usize, allowed: String) -> Error {
        Error::Outside { path: leaf.path.clone(), index, value: self.element(leaf, index), allowed }
    }
}

impl ValueMut<'_> {
    /// Draws a value: uniform between finite bounds, exponential from a single bound, and
    /// standard normal without any.
    pub fn sample(&mut self, rng: &mut Rng) {
        for leaf in self.leaves() {
            for index in 0..leaf.range.len() {
                let (low, high) = leaf.bounds(index);
                let value = match (low.is_finite(), high.is_finite()) {
                    _ if leaf.plane != Plane::Floats => rng.integer(low as i64, high as i64) as f64,
                    (true, true) => rng.uniform(low, high),
                    (true, false) => low - (1.0 - rng.unit()).ln(),
                    (false, true) => high + (1.0 - rng.unit()).ln(),
                    (false, false) => rng.normal(),
                };
                self.set_element(leaf, index, value);
            }
        }
    }
}
