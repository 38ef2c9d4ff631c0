//! Matrix products. In each, an element of the result is summed in an order that depends only on
//! the inner size, never on how many rows there are.

mod blocks;
mod dots;
mod left;
mod tiles;
mod unit;

use std::ops::Range;

pub(crate) use dots::multiply_by_transpose;
use left::Strided;
pub(crate) use left::{Axis, Left, Listed};
use tiles::Product;
pub use unit::instructions;

use crate::vector::LANES;
use crate::{Activation, divide, sized};

/// The multiplications that repay another thread.
const WORTH_A_THREAD: usize = 1 << 18;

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
    /// The same for some elements of the result.
    fn within(self, elements: Range<usize>) -> Self {
        match self {
            Self::UndoRelu(outputs) => Self::UndoRelu(&outputs[elements]),
            other => other,
        }
    }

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

/// The same for any number of columns. Those that fill no whole vectors are padded in `scratch`.
pub(crate) fn multiply_any<A: Axis>(
    left: Left<A>,
    right: &[f32],
    columns: usize,
    onto: Onto,
    out: &mut [f32],
    scratch: &mut Vec<f32>,
) {
    if columns.is_multiple_of(LANES) || (columns > LANES && !matches!(onto, Onto::Itself)) {
        return multiply(left, right, columns, onto, out);
    }
    let wide = columns.next_multiple_of(LANES);
    let [of_right, of_out] = [right.len(), out.len()].map(|len| len / columns * wide);
    let (padded, product) = sized(scratch, of_right + of_out).split_at_mut(of_right);
    padded.fill(0.0);
    for (to, from) in padded.chunks_exact_mut(wide).zip(right.chunks_exact(columns)) {
        to[..columns].copy_from_slice(from);
    }
    multiply(left, padded, wide, Onto::Zero, product);
    for (out, own) in out.chunks_exact_mut(columns).zip(product.chunks_exact(wide)) {
        match onto {
            Onto::Zero => out.fill(0.0),
            Onto::Bias(bias) => out.copy_from_slice(bias),
            Onto::Itself => {}
        }
        out.iter_mut().zip(own).for_each(|(out, own)| *out += own);
    }
}

/// The same as [`multiply`] to the bit, and faster if `right` is too large to stay in the cache, or there are
/// threads to share the rows.
#[inline]
pub(crate) fn multiply_large(
    left: Left<Strided>,
    right: &[f32],
    columns: usize,
    (onto, then): (Onto, Then),
    out: &mut [f32],
) {
    let len = out.len();
    assert_eq!(Some(len), left.rows().len().checked_mul(columns));
    let depth = left.depth().len();
    let pieces = len.saturating_mul(depth) / WORTH_A_THREAD;
    // Four rows are the fewest that make a fast tile.
    divide(out, len, 4 * columns, pieces, |first, out| {
        let left = match out.len() == len {
            true => left,
            false => left.within(first / columns..(first + out.len()) / columns, 0..depth),
        };
        let then = then.within(first..first + out.len());
        let product = Product { left, right, columns, onto, then, out, out_stride: columns };
        if product.repays_blocks() { product.by_blocks() } else { product.compute() }
    });
}
