use fearless_simd::prelude::*;

use crate::divide;
use crate::vector::{LANES, Vector, with_simd};

/// The elements that repay another thread.
const WORTH_A_THREAD: usize = 1 << 14;

/// Writes the transpose of a row-major matrix that has `columns` columns.
pub fn transpose(matrix: &[f32], columns: usize, out: &mut [f32]) {
    let rows = matrix.len() / columns;
    assert!(rows * columns == matrix.len() && out.len() == matrix.len());
    if rows == 1 || columns == 1 {
        return out.copy_from_slice(matrix);
    }
    if rows >= LANES && columns >= LANES {
        // A piece must not be narrower than a block.
        let pieces = if columns.is_multiple_of(LANES) { matrix.len() / WORTH_A_THREAD } else { 1 };
        return divide(out, matrix.len(), LANES * rows, pieces, |first, out| {
            with_simd!(simd => by_blocks(simd, &matrix[first / rows..], rows, columns, out));
        });
    }
    for (column, line) in out.chunks_exact_mut(rows.max(1)).enumerate() {
        for (element, row) in line.iter_mut().zip(matrix.chunks_exact(columns)) {
            *element = row[column];
        }
    }
}

/// Takes as many of the first columns as fill `out`.
#[inline(always)]
fn by_blocks<S: Simd>(simd: S, matrix: &[f32], rows: usize, columns: usize, out: &mut [f32]) {
    let width = out.len() / rows;
    // The last block of a ragged edge overlaps the one before it.
    let starts = |size: usize| (0..size).step_by(LANES).map(move |start| start.min(size - LANES));
    for top in starts(rows) {
        for left in starts(width) {
            let mut block = [Vector::splat(simd, 0.0); LANES];
            for (i, line) in block.iter_mut().enumerate() {
                *line = Vector::from_slice(simd, &matrix[(top + i) * columns + left..][..LANES]);
            }
            // Four perfect shuffles swap the four bits of the row with those of the column.
            block = shuffle(shuffle(shuffle(shuffle(block))));
            for (i, line) in block.iter().enumerate() {
                line.store_slice(&mut out[(left + i) * rows + top..][..LANES]);
            }
        }
    }
}

#[inline(always)]
fn shuffle<S: Simd>(block: [Vector<S>; LANES]) -> [Vector<S>; LANES] {
    let mut out = block;
    for i in 0..LANES / 2 {
        (out[2 * i], out[2 * i + 1]) = block[i].interleave(block[i + LANES / 2]);
    }
    out
}
