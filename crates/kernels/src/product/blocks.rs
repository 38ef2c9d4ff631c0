//! A product whose factors are too large for the caches, in blocks that fit them.
//!
//! Blocks are copied first, since rows that lie a power of two apart evict each other.

use std::cell::RefCell;
use std::ops::Range;

use super::left::Strided;
use super::tiles::Product;
use super::unit::panel_vectors;
use super::{Axis, Onto, Then};
use crate::vector::{LANES, sized, with_simd};

/// The rows and the columns of the result that one block has.
const ROWS: usize = 48;
const COLUMNS: usize = 256;

thread_local! {
    static COPIES: RefCell<[Vec<f32>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

impl Product<'_, Strided> {
    /// Whether `right` is large enough, and used by enough rows, to repay copying it.
    #[inline]
    pub fn repays_blocks(&self) -> bool {
        // A wide panel uses each cache line of `right` longer, so a far cache is near enough.
        let is_from =
            |elements, rows| self.right.len() >= elements && self.left.rows().len() >= rows;
        is_from(1 << 15, 12)
            && (panel_vectors() == 1 || is_from(1 << 18, ROWS))
            && self.columns.is_multiple_of(LANES)
    }

    #[inline(never)]
    pub fn by_blocks(self) {
        COPIES.with_borrow_mut(|[of_left, of_right]| self.with_copies(of_left, of_right));
    }

    fn with_copies(self, of_left: &mut Vec<f32>, of_right: &mut Vec<f32>) {
        let Self { left, right, columns, onto, then, out, out_stride } = self;
        let depth = left.depth().len();
        assert_eq!(Some(right.len()), depth.checked_mul(columns));
        let panel = panel_vectors() * LANES;
        // A narrow panel should stay in the nearest cache. A wide one streams in from the next.
        for band in ranges(0..depth, if panel == LANES { 384 } else { 512 }) {
            for block in ranges(0..columns, COLUMNS) {
                let lines = &right[band.start * columns..band.end * columns];
                let packed = aligned(of_right, band.len() * block.len());
                pack(lines, columns, block.clone(), panel, packed);
                for rows in ranges(0..left.rows().len(), ROWS) {
                    let left = left.within(rows.clone(), band.clone()).packed(of_left);
                    let panels = packed.chunks(band.len() * panel);
                    for (own, right) in ranges(block.clone(), panel).zip(panels) {
                        let corner = rows.start * out_stride + own.start;
                        let columns = own.len();
                        let onto = match onto {
                            _ if band.start > 0 => Onto::Itself,
                            Onto::Bias(bias) => Onto::Bias(&bias[own]),
                            other => other,
                        };
                        let then = if band.end < depth {
                            Then::Store
                        } else {
                            then.within(corner..out.len())
                        };
                        let out = &mut out[corner..];
                        Product { left, right, columns, onto, then, out, out_stride }.compute();
                    }
                }
            }
        }
    }
}

fn ranges(whole: Range<usize>, each: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(each).map(move |start| start..whole.end.min(start + each))
}

/// Working memory in which no vector straddles two cache lines.
fn aligned(scratch: &mut Vec<f32>, len: usize) -> &mut [f32] {
    let room = sized(scratch, len + LANES);
    let skipped = room.as_ptr().align_offset(4 * LANES).min(LANES);
    &mut room[skipped..skipped + len]
}

/// Copies some columns of a matrix, so that each panel's rows follow each other.
fn pack(matrix: &[f32], columns: usize, block: Range<usize>, panel: usize, packed: &mut [f32]) {
    let depth = matrix.len() / columns;
    with_simd!(_simd => for (k, line) in matrix.chunks_exact(columns).enumerate() {
        for (from, to) in line[block.clone()].chunks(panel).zip(packed.chunks_mut(depth * panel)) {
            let to = to[k * from.len()..][..from.len()].as_chunks_mut::<LANES>().0;
            to.iter_mut().zip(from.as_chunks().0).for_each(|(to, from)| *to = *from);
        }
    });
}
