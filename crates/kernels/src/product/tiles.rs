//! A product in tiles whose sums stay in registers.

use std::hint::black_box;

#[cfg(target_arch = "x86_64")]
use super::unit::Avx512;
use super::unit::{Portable, Unit};
use super::{Axis, Left, Onto, Then};
use crate::vector::{LANES, with_simd};

pub(super) struct Product<'a, A> {
    pub left: Left<'a, A>,
    pub right: &'a [f32],
    pub columns: usize,
    pub onto: Onto<'a>,
    pub then: Then<'a>,
    pub out: &'a mut [f32],
    /// How far apart the rows of `out` lie.
    pub out_stride: usize,
}

impl<A: Axis> Product<'_, A> {
    /// Checks the sizes that the tiles rely on, and computes them all.
    #[inline]
    pub fn compute(mut self) {
        let Some(last_row) = self.left.rows().len().checked_sub(1) else { return };
        assert_eq!(Some(self.right.len()), self.left.depth().len().checked_mul(self.columns));
        let end = last_row.saturating_mul(self.out_stride).saturating_add(self.columns);
        assert!(end <= self.out.len());
        match self.onto {
            Onto::Zero => {}
            Onto::Bias(bias) => assert_eq!(bias.len(), self.columns),
            // Vectors that overlap would add twice.
            Onto::Itself => assert!(self.columns.is_multiple_of(LANES)),
        }
        if let Then::UndoRelu(outputs) = self.then {
            assert_eq!(outputs.len(), self.out.len());
        }
        if self.columns < LANES {
            self.element_by_element();
            return self.then.apply(self.out);
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(unit) = Avx512::detect() {
            return unit.run(
                #[inline(always)]
                || self.by_panels(unit),
            );
        }
        with_simd!(simd => self.by_panels(Portable(simd)));
    }

    fn element_by_element(&mut self) {
        let rows = self.left.rows().offsets();
        for (row, out) in rows.zip(self.out.chunks_mut(self.out_stride)) {
            for (column, out) in out[..self.columns].iter_mut().enumerate() {
                let mut sum = if let Onto::Bias(bias) = self.onto { bias[column] } else { 0.0 };
                let depth = self.left.depth().offsets();
                for (k, right) in depth.zip(self.right.chunks_exact(self.columns)) {
                    sum += self.left.data()[row + k] * right[column];
                }
                *out = sum;
            }
        }
    }

    #[inline(always)]
    fn by_panels<U: Unit>(&mut self, unit: U) {
        let widest = if self.left.rows().len() == 1 { 4 } else { U::PANEL };
        let mut first = 0;
        while first < self.columns {
            let vectors = (self.columns - first).div_ceil(LANES).min(widest);
            match vectors {
                1 => self.panel::<U, 1>(unit, first),
                2 => self.panel::<U, 2>(unit, first),
                3 => self.panel::<U, 3>(unit, first),
                _ => self.panel::<U, 4>(unit, first),
            }
            first += vectors * LANES;
        }
    }

    /// Computes `V` vectors of columns, from `first` on, in every row.
    #[inline(always)]
    fn panel<U: Unit, const V: usize>(&mut self, unit: U, first: usize) {
        // A ragged edge is covered by a vector that overlaps the one before it.
        let starts: [usize; V] =
            std::array::from_fn(|v| (first + v * LANES).min(self.columns - LANES));
        // Only a single row has so wide a panel. Saying so saves compiling the other tiles.
        if const { V > U::PANEL } {
            self.tile::<U, 1, V>(unit, 0, starts);
            return;
        }
        let mut row = 0;
        let rows = self.left.rows().len();
        while row < rows {
            // A tile of one or two rows waits on its own sums, so seven or eight split evenly.
            row += match rows - row {
                6 | 9.. => self.tile::<U, 6, V>(unit, row, starts),
                4.. => self.tile::<U, 4, V>(unit, row, starts),
                3 => self.tile::<U, 3, V>(unit, row, starts),
                2 => self.tile::<U, 2, V>(unit, row, starts),
                _ => self.tile::<U, 1, V>(unit, row, starts),
            };
        }
    }

    /// Computes `R` rows of a panel in registers, and returns `R`.
    #[inline(always)]
    #[allow(unsafe_code, reason = "bounds checks in the inner loop would halve its speed")]
    fn tile<U: Unit, const R: usize, const V: usize>(
        &mut self,
        unit: U,
        top: usize,
        starts: [usize; V],
    ) -> usize {
        let mut rows = [self.left.data().as_ptr(); R];
        assert!(top + R <= self.left.rows().len());
        assert!(starts.iter().all(|start| start + LANES <= self.columns));
        for (r, row) in rows.iter_mut().enumerate() {
            // A compiler that sees where these come from works each out again in the inner loop.
            *row = black_box(row.wrapping_add(self.left.rows().offset(top + r)));
        }

        let mut line = [unit.zero(); V];
        if let Onto::Bias(bias) = self.onto {
            for v in 0..V {
                line[v] = unit.load(&bias[starts[v]..][..LANES]);
            }
        }
        let mut sums = [line; R];
        if let Onto::Itself = self.onto {
            for (r, sums) in sums.iter_mut().enumerate() {
                for v in 0..V {
                    let start = (top + r) * self.out_stride + starts[v];
                    sums[v] = unit.load(&self.out[start..][..LANES]);
                }
            }
        }
        for (k, offset) in self.left.depth().offsets().enumerate() {
            for v in 0..V {
                let start = k * self.columns + starts[v];
                // SAFETY: `right` has a row for each k, and the vector ends within row k.
                line[v] = unit.load(unsafe { self.right.get_unchecked(start..start + LANES) });
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: `Left` makes the sum of a row's and a depth's offset an index of its data.
                let factor = unsafe { *row.add(offset) };
                for v in 0..V {
                    sums[v] = unit.mul_add(line[v], factor, sums[v]);
                }
            }
        }
        let out = &mut *self.out;
        let stride = self.out_stride;
        macro_rules! store {
            (|$sum:ident, $place:ident| $value:expr) => {
                for r in 0..R {
                    for v in 0..V {
                        let start = (top + r) * stride + starts[v];
                        let $sum = sums[r][v];
                        let $place = start..start + LANES;
                        let value = $value;
                        // SAFETY: `compute` checked that `out` has every row, and the vector ends
                        // within one.
                        unit.store(value, unsafe { out.get_unchecked_mut($place) });
                    }
                }
            };
        }
        match self.then {
            Then::Store => store!(|sum, place| sum),
            Then::Relu => store!(|sum, place| unit.relu(sum)),
            Then::UndoRelu(outputs) => store!(|sum, place| {
                // SAFETY: `compute` checked that these are as long as `out`.
                unit.undo_relu(unit.load(unsafe { outputs.get_unchecked(place.clone()) }), sum)
            }),
        }
        R
    }
}
