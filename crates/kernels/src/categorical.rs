//! Distributions over evenly spaced returns (Bellemare, Dabney and Munos, 2017).

use crate::exp;
use crate::vector::{sum_of, with_simd};

/// Turns each row of logits into probabilities, in place. Returns, for each, its expected return
/// and the logarithm of the sum of its exponentials.
pub fn weigh_returns(logits: &mut [f32], returns: &[f32]) -> Vec<[f32; 2]> {
    let width = returns.len();
    let mut results = vec![[0.0; 2]; logits.len() / width];
    with_simd!(_simd => for (row, [_, log_total]) in logits.chunks_exact_mut(width).zip(&mut results) {
        // Unlike floats, integers may be compared in any order, and so in lanes.
        let ordered = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
        let largest = row.iter().fold(i32::MIN, |most, x| most.max(ordered(x.to_bits() as i32)));
        *log_total = f32::from_bits(ordered(largest) as u32);
        row.iter_mut().for_each(|x| *x -= *log_total);
    });
    exp(logits);
    with_simd!(_simd => for (row, [mean, log_total]) in logits.chunks_exact_mut(width).zip(&mut results) {
        let total = sum_of(row, row, |x, _| x);
        let share = total.recip();
        row.iter_mut().for_each(|x| *x *= share);
        *mean = sum_of(row, returns, |probability, value| probability * value);
        *log_total += total.ln();
    });
    results
}

/// Adds each probability to the two atoms nearest to its place, which is `first` for the first and
/// grows by `stride`. Places count in atoms, and are held within the ends. There must be two atoms.
pub fn project(probabilities: &[f32], first: f32, stride: f32, onto: &mut [f32]) {
    let last = onto.len() - 1;
    for (atom, probability) in probabilities.iter().enumerate() {
        let place = (first + stride * atom as f32).clamp(0.0, last as f32);
        let below = (place as u32 as usize).min(last - 1);
        let upper_share = probability * (place - below as u32 as f32);
        onto[below] += probability - upper_share;
        onto[below + 1] += upper_share;
    }
}

/// The sum of the products of two rows.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    with_simd!(_simd => sum_of(a, b, |a, b| a * b))
}
