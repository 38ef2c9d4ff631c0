//! What attention is made of: products of two results, and the softmax.

use serde::{Deserialize, Serialize};

use crate::product::{Left, Onto, multiply_any};
use crate::{exp, sized, transpose};

/// The shape of the products of some pairs of row-major matrices, which follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Products {
    /// The rows of each left factor.
    pub rows: usize,
    /// Its columns, and the rows of each right factor.
    pub depth: usize,
    /// The columns of each right factor.
    pub columns: usize,
}

impl Products {
    /// How many numbers a left factor, a right factor and a product have.
    pub fn sizes(self) -> [usize; 3] {
        let Self { rows, depth, columns } = self;
        [(rows, depth), (depth, columns), (rows, columns)].map(|(a, b)| a.saturating_mul(b))
    }

    /// Computes each `y = a · b`.
    pub fn forward(self, a: &[f32], b: &[f32], y: &mut [f32], scratch: &mut Vec<f32>) {
        for (a, b, y) in zip(a, b, y, self.sizes()) {
            multiply_any(Left::of(a, self.depth), b, self.columns, Onto::Zero, y, scratch);
        }
    }

    /// Computes the gradient of `a` from that of `y`.
    pub fn left_gradient(self, b: &[f32], dy: &[f32], da: &mut [f32], scratch: &mut Vec<f32>) {
        let [left, right, product] = self.sizes();
        let mut turned = Vec::new();
        for (b, dy, da) in zip(b, dy, da, [right, product, left]) {
            transpose(b, self.columns, sized(&mut turned, right));
            multiply_any(Left::of(dy, self.columns), &turned, self.depth, Onto::Zero, da, scratch);
        }
    }

    /// Computes the gradient of `b` from that of `y`.
    pub fn right_gradient(self, a: &[f32], dy: &[f32], db: &mut [f32], scratch: &mut Vec<f32>) {
        let [left, right, product] = self.sizes();
        for (a, dy, db) in zip(a, dy, db, [left, product, right]) {
            let a = Left::of(a, self.depth).transposed();
            multiply_any(a, dy, self.columns, Onto::Zero, db, scratch);
        }
    }
}

fn zip<'a>(
    first: &'a [f32],
    second: &'a [f32],
    out: &'a mut [f32],
    sizes: [usize; 3],
) -> impl Iterator<Item = (&'a [f32], &'a [f32], &'a mut [f32])> {
    let count = out.len() / sizes[2];
    assert_eq!([first.len(), second.len(), out.len()], sizes.map(|size| count * size));
    let factors = first.chunks_exact(sizes[0]).zip(second.chunks_exact(sizes[1]));
    factors.zip(out.chunks_exact_mut(sizes[2])).map(|((first, second), out)| (first, second, out))
}

/// Turns each row of `width` numbers into shares that are in proportion to their exponentials.
pub fn softmax(values: &mut [f32], width: usize) {
    for row in values.chunks_exact_mut(width) {
        let largest = row.iter().fold(f32::MIN, |most, &x| if x > most { x } else { most });
        row.iter_mut().for_each(|x| *x -= largest);
    }
    exp(values);
    for row in values.chunks_exact_mut(width) {
        let share = row.iter().sum::<f32>().recip();
        row.iter_mut().for_each(|x| *x *= share);
    }
}

/// Turns the gradient of a softmax's outputs `y` into that of its inputs, in place.
pub fn softmax_backward(y: &[f32], gradient: &mut [f32], width: usize) {
    assert_eq!(y.len(), gradient.len());
    for (y, g) in y.chunks_exact(width).zip(gradient.chunks_exact_mut(width)) {
        let mean: f32 = y.iter().zip(&*g).map(|(y, g)| y * g).sum();
        g.iter_mut().zip(y).for_each(|(g, y)| *g = (*g - mean) * y);
    }
}
