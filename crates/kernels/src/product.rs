//! Matrix products. In each, an element of the result is summed in an order that depends only on
//! the inner size, never on how many rows there are.

use std::hint::black_box;

use fearless_simd::prelude::*;

use crate::activation::{Activation, relu, undo_relu};
use crate::left::{Axis, Left, Strided};
use crate::vector::{LANES, Vector, with_simd};

/// A right factor of this many elements is worth taking in blocks.
const LARGE: usize = 1 << 15;
/// Fewer rows than this do not repay copying it.
const FEWEST_ROWS: usize = 12;
/// The elements of such a block, which fits the nearest cache.
const BLOCK: usize = 6144;

/// What a product is added to.
#[derive(Clone, Copy)]
pub(crate) enum Onto<'a> {
    Zero,
    /// One row, for every row.
    Bias(&'a [f32]),
    /// What the result's memory holds. Its columns must fill whole vectors.
    Itself,
}

/// What becomes of a product before it is stored, which saves a pass over it.
#[derive(Clone, Copy)]
pub(crate) enum Then<'a> {
    Store,
    Relu,
    /// It is a gradient, and passes back through the ReLU that had these outputs.
    UndoRelu(&'a [f32]),
}

impl Then<'_> {
    /// Does it in a pass of its own.
    pub fn apply(self, out: &mut [f32]) {
        match self {
            Self::Store => {}
            Self::Relu => Activation::Relu.apply(out),
            Self::UndoRelu(outputs) => Activation::Relu.backward(outputs, out),
        }
    }
}

/// `out = onto + left · right`, where `right` and `out` are row-major with `columns` columns.
pub(crate) fn multiply<A: Axis>(
    left: Left<A>,
    right: &[f32],
    columns: usize,
    onto: Onto,
    out: &mut [f32],
) {
    assert_eq!(Some(out.len()), left.rows().len().checked_mul(columns));
    Product { left, right, columns, onto, then: Then::Store, out, out_stride: columns }.compute();
}

/// The same to the bit, and faster if `right` is too large to stay in the cache.
#[inline]
pub(crate) fn multiply_large(
    left: Left<Strided>,
    right: &[f32],
    columns: usize,
    (onto, then): (Onto, Then),
    out: &mut [f32],
) {
    assert_eq!(Some(out.len()), left.rows().len().checked_mul(columns));
    let product = Product { left, right, columns, onto, then, out, out_stride: columns };
    let is_large = right.len() >= LARGE && left.rows().len() >= FEWEST_ROWS;
    if is_large && columns.is_multiple_of(LANES) { product.by_blocks() } else { product.compute() }
}

impl Product<'_, Strided> {
    /// Copies each block of `right` first, since rows that lie a power of two apart evict each other.
    #[inline(never)]
    fn by_blocks(self) {
        #[repr(align(64))]
        struct Block([f32; BLOCK]);

        let Self { left, right, columns, onto, then, out, out_stride } = self;
        assert_eq!(Some(right.len()), left.depth().len().checked_mul(columns));
        let widest = with_simd!(simd => panel_vectors(simd)) * LANES;
        let mut copy = Block([0.0; BLOCK]);
        let depth = BLOCK / widest;
        for (index, band) in right.chunks(depth * columns).enumerate() {
            let is_last = (index + 1) * depth >= left.depth().len();
            let left = left.within_depth(index * depth, band.len() / columns);
            for first in (0..columns).step_by(widest) {
                let width = widest.min(columns - first);
                let block = &mut copy.0[..left.depth().len() * width];
                for (to, row) in block.chunks_exact_mut(width).zip(band.chunks_exact(columns)) {
                    let from = row[first..].as_chunks::<LANES>().0;
                    to.as_chunks_mut().0.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
                }
                let onto = match onto {
                    _ if index > 0 => Onto::Itself,
                    Onto::Bias(bias) => Onto::Bias(&bias[first..first + width]),
                    other => other,
                };
                let then = match then {
                    _ if !is_last => Then::Store,
                    Then::UndoRelu(outputs) => Then::UndoRelu(&outputs[first..]),
                    other => other,
                };
                let out = &mut out[first..];
                Product { left, right: block, columns: width, onto, then, out, out_stride }
                    .compute();
            }
        }
    }
}

/// Six rows of four vectors fill AVX-512's registers; six rows of one fill the others'.
#[inline(always)]
fn panel_vectors<S: Simd>(_: S) -> usize {
    if S::f32s::LEN == LANES { 4 } else { 1 }
}

struct Product<'a, A> {
    left: Left<'a, A>,
    right: &'a [f32],
    columns: usize,
    onto: Onto<'a>,
    then: Then<'a>,
    out: &'a mut [f32],
    /// How far apart the rows of `out` lie.
    out_stride: usize,
}

impl<A: Axis> Product<'_, A> {
    /// Checks the sizes that the tiles rely on, and computes them all.
    #[inline]
    fn compute(mut self) {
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
        with_simd!(simd => self.by_panels(simd));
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
    fn by_panels<S: Simd>(&mut self, simd: S) {
        let widest = if self.left.rows().len() == 1 { 4 } else { panel_vectors(simd) };
        let mut first = 0;
        while first < self.columns {
            let vectors = (self.columns - first).div_ceil(LANES).min(widest);
            match vectors {
                1 => self.panel::<S, 1>(simd, first),
                2 => self.panel::<S, 2>(simd, first),
                3 => self.panel::<S, 3>(simd, first),
                _ => self.panel::<S, 4>(simd, first),
            }
            first += vectors * LANES;
        }
    }

    /// Computes `V` vectors of columns, from `first` on, in every row.
    #[inline(always)]
    fn panel<S: Simd, const V: usize>(&mut self, simd: S, first: usize) {
        // A ragged edge is covered by a vector that overlaps the one before it.
        let starts: [usize; V] =
            std::array::from_fn(|v| (first + v * LANES).min(self.columns - LANES));
        let mut row = 0;
        let rows = self.left.rows().len();
        while row < rows {
            // A tile of one or two rows waits on its own sums, so seven or eight split evenly.
            row += match rows - row {
                6 | 9.. => self.tile::<S, 6, V>(simd, row, starts),
                4.. => self.tile::<S, 4, V>(simd, row, starts),
                3 => self.tile::<S, 3, V>(simd, row, starts),
                2 => self.tile::<S, 2, V>(simd, row, starts),
                _ => self.tile::<S, 1, V>(simd, row, starts),
            };
        }
    }

    /// Computes `R` rows of a panel in registers, and returns `R`.
    #[inline(always)]
    #[allow(unsafe_code, reason = "bounds checks in the inner loop would halve its speed")]
    fn tile<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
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

        let mut line = [Vector::splat(simd, 0.0); V];
        if let Onto::Bias(bias) = self.onto {
            for v in 0..V {
                line[v] = Vector::from_slice(simd, &bias[starts[v]..][..LANES]);
            }
        }
        let mut sums = [line; R];
        if let Onto::Itself = self.onto {
            for (r, sums) in sums.iter_mut().enumerate() {
                for v in 0..V {
                    let start = (top + r) * self.out_stride + starts[v];
                    sums[v] = Vector::from_slice(simd, &self.out[start..][..LANES]);
                }
            }
        }
        for (k, offset) in self.left.depth().offsets().enumerate() {
            for v in 0..V {
                let start = k * self.columns + starts[v];
                // SAFETY: `right` has a row for each k, and the vector ends within row k.
                line[v] = Vector::from_slice(simd, unsafe {
                    self.right.get_unchecked(start..start + LANES)
                });
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: `Left` makes the sum of a row's and a depth's offset an index of its data.
                let factor = unsafe { *row.add(offset) };
                for v in 0..V {
                    sums[v] = line[v].mul_add(factor, sums[v]);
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
                        value.store_slice(unsafe { out.get_unchecked_mut($place) });
                    }
                }
            };
        }
        match self.then {
            Then::Store => store!(|sum, place| sum),
            Then::Relu => store!(|sum, place| relu(sum)),
            Then::UndoRelu(outputs) => store!(|sum, place| {
                // SAFETY: `compute` checked that these are as long as `out`.
                undo_relu(
                    Vector::from_slice(simd, unsafe { outputs.get_unchecked(place.clone()) }),
                    sum,
                )
            }),
        }
        R
    }
}

/// `out = left · rightᵀ + bias` for row-major factors of `depth` columns, as dot products.
/// This suits a result too narrow to fill a vector.
pub(crate) fn multiply_by_transpose(
    left: &[f32],
    right: &[f32],
    depth: usize,
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    let columns = right.len() / depth;
    assert!(right.len() == columns * depth && left.len() * columns == out.len() * depth);
    with_simd!(simd => {
        for (column, line) in right.chunks_exact(depth).enumerate() {
            let bias = bias.map_or(0.0, |bias| bias[column]);
            let mut row = 0;
            let groups = left.chunks_exact(4 * depth);
            let rest = groups.remainder();
            for rows in groups {
                for sum in dots::<_, 4>(simd, rows, line) {
                    (out[row * columns + column], row) = (sum + bias, row + 1);
                }
            }
            for (row, one) in (row..).zip(rest.chunks_exact(depth)) {
                out[row * columns + column] = dots::<_, 1>(simd, one, line)[0] + bias;
            }
        }
    });
}

/// Each of `R` rows times `line`. Taking several at once hides the latency of their sums.
#[inline(always)]
fn dots<S: Simd, const R: usize>(simd: S, rows: &[f32], line: &[f32]) -> [f32; R] {
    let depth = line.len();
    let (whole, tail) = line.as_chunks::<LANES>();
    let mut sums = [Vector::splat(simd, 0.0); R];
    let mut totals = [0.0; R];
    let mut parts = [(whole, tail); R];
    for r in 0..R {
        parts[r] = rows[r * depth..][..depth].as_chunks();
    }
    for (k, factor) in whole.iter().enumerate() {
        let factor = Vector::load_array_ref(simd, factor);
        for r in 0..R {
            sums[r] = Vector::load_array_ref(simd, &parts[r].0[k]).mul_add(factor, sums[r]);
        }
    }
    for r in 0..R {
        totals[r] =
            parts[r].1.iter().zip(tail).fold(sums[r].reduce_sum(), |sum, (a, b)| sum + a * b);
    }
    totals
}
