//! Matrix products. In each, an element of the result is summed in an order that depends only on
//! the inner size, never on how many rows there are.

use fearless_simd::prelude::*;

use crate::left::{Axis, Left, Strided};
use crate::vector::{LANES, Vector, load_padded, with_simd};

/// A right factor of this many elements is worth taking in blocks.
const LARGE: usize = 1 << 17;
/// The rows and columns of such a block, which fits the nearest cache.
const BLOCK: (usize, usize) = (96, 4 * LANES);

/// What a product is added to.
#[derive(Clone, Copy)]
pub(crate) enum Onto<'a> {
    Zero,
    /// One row, for every row.
    Bias(&'a [f32]),
    /// What the result's memory holds. Its columns must fill whole vectors.
    Itself,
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
    Product { left, right, columns, onto, out, out_stride: columns }.compute();
}

/// The same to the bit, and faster if `right` is too large to stay in the cache.
#[inline]
pub(crate) fn multiply_large(
    left: Left<Strided>,
    right: &[f32],
    columns: usize,
    onto: Onto,
    out: &mut [f32],
) {
    if right.len() >= LARGE && columns.is_multiple_of(LANES) && !out.is_empty() {
        return multiply_by_blocks(left, right, columns, onto, out);
    }
    multiply(left, right, columns, onto, out);
}

/// Copies each block of `right` first, since rows that lie a power of two apart evict each other.
#[inline(never)]
fn multiply_by_blocks(
    left: Left<Strided>,
    right: &[f32],
    columns: usize,
    onto: Onto,
    out: &mut [f32],
) {
    assert_eq!(Some(right.len()), left.depth().len().checked_mul(columns));
    assert_eq!(Some(out.len()), left.rows().len().checked_mul(columns));
    let mut copy = [0.0; BLOCK.0 * BLOCK.1];
    for (index, band) in right.chunks(BLOCK.0 * columns).enumerate() {
        let left = left.within_depth(index * BLOCK.0, band.len() / columns);
        for first in (0..columns).step_by(BLOCK.1) {
            let width = BLOCK.1.min(columns - first);
            let block = &mut copy[..left.depth().len() * width];
            for (to, row) in block.chunks_exact_mut(width).zip(band.chunks_exact(columns)) {
                to.copy_from_slice(&row[first..first + width]);
            }
            let onto = match onto {
                _ if index > 0 => Onto::Itself,
                Onto::Bias(bias) => Onto::Bias(&bias[first..first + width]),
                other => other,
            };
            let out = &mut out[first..];
            Product { left, right: block, columns: width, onto, out, out_stride: columns }
                .compute();
        }
    }
}

struct Product<'a, A> {
    left: Left<'a, A>,
    right: &'a [f32],
    columns: usize,
    onto: Onto<'a>,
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
        if self.columns < LANES {
            return self.element_by_element();
        }
        with_simd!(simd => self.by_panels(simd));
    }

    fn element_by_element(&mut self) {
        let rows = self.left.rows().offsets(0);
        for (row, out) in rows.zip(self.out.chunks_mut(self.out_stride)) {
            for (column, out) in out[..self.columns].iter_mut().enumerate() {
                let mut sum = if let Onto::Bias(bias) = self.onto { bias[column] } else { 0.0 };
                let depth = self.left.depth().offsets(0);
                for (k, right) in depth.zip(self.right.chunks_exact(self.columns)) {
                    sum += self.left.data()[row + k] * right[column];
                }
                *out = sum;
            }
        }
    }

    #[inline(always)]
    fn by_panels<S: Simd>(&mut self, simd: S) {
        // Six rows of four vectors fill AVX-512's registers; six rows of one fill the others'.
        let widest = if S::f32s::LEN == LANES || self.left.rows().len() == 1 { 4 } else { 1 };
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
        let (mut row, rows) = (0, self.left.rows().len());
        while row < rows {
            row += match rows - row {
                6.. => self.tile::<S, 6, V>(simd, row, starts),
                4.. => self.tile::<S, 4, V>(simd, row, starts),
                2.. => self.tile::<S, 2, V>(simd, row, starts),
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
        let (data, mut rows) = (self.left.data(), [0; R]);
        assert!(top + R <= self.left.rows().len());
        assert!(starts.iter().all(|start| start + LANES <= self.columns));
        rows.iter_mut().zip(self.left.rows().offsets(top)).for_each(|(row, at)| *row = at);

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
        for (k, offset) in self.left.depth().offsets(0).enumerate() {
            for v in 0..V {
                let start = k * self.columns + starts[v];
                // SAFETY: `right` has a row for each k, and the vector ends within row k.
                line[v] = Vector::from_slice(simd, unsafe {
                    self.right.get_unchecked(start..start + LANES)
                });
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: `Left` makes the sum of a row's and a depth's offset an index of `data`.
                let factor = unsafe { *data.get_unchecked(row + offset) };
                for v in 0..V {
                    sums[v] = line[v].mul_add(factor, sums[v]);
                }
            }
        }
        for (r, sums) in sums.iter().enumerate() {
            for v in 0..V {
                let start = (top + r) * self.out_stride + starts[v];
                // SAFETY: `compute` checked that `out` has every row, and the vector ends within one.
                sums[v].store_slice(unsafe { self.out.get_unchecked_mut(start..start + LANES) });
            }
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
        for (row, out) in left.chunks_exact(depth).zip(out.chunks_exact_mut(columns)) {
            for (column, (line, out)) in right.chunks_exact(depth).zip(out).enumerate() {
                *out = dot(simd, row, line) + bias.map_or(0.0, |bias| bias[column]);
            }
        }
    });
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sum = Vector::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum = load_padded(simd, a).mul_add(load_padded(simd, b), sum);
    }
    a_tail.iter().zip(b_tail).fold(sum.reduce_sum(), |sum, (a, b)| sum + a * b)
}
