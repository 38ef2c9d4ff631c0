//! Conjugate gradients (Hestenes and Stiefel, 1952).

/// The squared residual below which a solution is good enough.
const TOLERANCE: f64 = 1e-10;

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Approaches the x for which A x = `target`, from 0, given the product with a positive matrix A.
pub(super) fn solve(
    mut product: impl FnMut(&[f64]) -> Vec<f64>,
    target: &[f64],
    steps: usize,
) -> Vec<f64> {
    let mut solution = vec![0.0; target.len()];
    let mut residual = target.to_vec();
    let mut direction = target.to_vec();
    let mut error = dot(&residual, &residual);
    for _ in 0..steps {
        if error < TOLERANCE {
            break;
        }
        let image = product(&direction);
        let length = error / dot(&direction, &image);
        // Without damping, A can be flat along a direction.
        if !(length.is_finite() && length > 0.0) {
            break;
        }
        solution.iter_mut().zip(&direction).for_each(|(x, along)| *x += length * along);
        residual.iter_mut().zip(&image).for_each(|(x, along)| *x -= length * along);
        let before = std::mem::replace(&mut error, dot(&residual, &residual));
        direction.iter_mut().zip(&residual).for_each(|(x, new)| *x = new + error / before * *x);
    }
    solution
}
