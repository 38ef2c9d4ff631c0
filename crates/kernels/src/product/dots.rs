//! Products whose result is narrower than a vector.

use fearless_simd::prelude::*;

use super::WORTH_A_THREAD;
use crate::divide;
use crate::vector::{LANES, Vector, with_simd};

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
    let len = out.len();
    // These multiplications are several times as slow as a tile's.
    let pieces = len.saturating_mul(depth) / (WORTH_A_THREAD / 4);
    if pieces < 2 {
        return by_rows(left, right, depth, bias, out);
    }
    divide(out, len, 4 * columns, pieces, |first, out| {
        let rows = first / columns..(first + out.len()) / columns;
        by_rows(&left[rows.start * depth..rows.end * depth], right, depth, bias, out);
    });
}

fn by_rows(left: &[f32], right: &[f32], depth: usize, bias: Option<&[f32]>, out: &mut [f32]) {
    let columns = right.len() / depth;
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
