//! Optimizer steps as single passes over slices, with PyTorch's formulas.

use fearless_simd::prelude::*;

use crate::vector::{LANES, Vector, load_padded, with_simd, zip_lanes};

/// The sum of the squares of the values.
pub fn sum_of_squares(values: &[f32]) -> f32 {
    with_simd!(simd => {
        let mut sum = Vector::splat(simd, 0.0);
        for chunk in values.chunks(LANES) {
            let x = load_padded(simd, chunk);
            sum = x.mul_add(x, sum);
        }
        sum.reduce_sum()
    })
}

/// The moments of a unit that gets no gradient decay into subnormal numbers, on which some CPUs
/// are a hundred times slower.
#[inline(always)]
fn flush_tiny<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.abs().simd_lt(1e-30).select(Vector::splat(x.simd, 0.0), x)
}

/// The constants of one step of Adam (Kingma and Ba, 2015).
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    /// Multiplies the gradient first, to clip it.
    pub gradient_scale: f32,
    /// Adds this much of each parameter to its gradient.
    pub weight_decay: f32,
    /// Multiplies each parameter before the step, which is AdamW's weight decay.
    pub shrink: f32,
    /// 1 − β₁.
    pub mean_rate: f32,
    /// 1 − β₂.
    pub square_rate: f32,
    /// The learning rate over 1 − β₁ᵗ.
    pub step_size: f32,
    /// One over the root of 1 − β₂ᵗ.
    pub root_correction: f32,
    /// Added to the root of the mean square.
    pub epsilon: f32,
}

impl AdamStep {
    /// Updates the parameters and the running mean and mean square of their gradient.
    pub fn apply(
        self,
        parameters: &mut [f32],
        mean: &mut [f32],
        square: &mut [f32],
        gradient: &[f32],
    ) {
        let state = [parameters, mean, square];
        with_simd!(simd => zip_lanes(simd, state, [gradient], #[inline(always)] |[p, m, v], [g]| {
            let g = p.mul_add(self.weight_decay, g * self.gradient_scale);
            let m = flush_tiny((g - m).mul_add(self.mean_rate, m));
            let v = flush_tiny(g.mul_sub(g, v).mul_add(self.square_rate, v));
            let root = v.sqrt().mul_add(self.root_correction, self.epsilon);
            [(m / root).mul_add(-self.step_size, p * self.shrink), m, v]
        }));
    }
}

/// The constants of one step of RMSprop, without momentum.
#[derive(Clone, Copy, Debug)]
pub struct RmsPropStep {
    /// Multiplies the gradient first, to clip it.
    pub gradient_scale: f32,
    /// Adds this much of each parameter to its gradient.
    pub weight_decay: f32,
    /// 1 − α.
    pub square_rate: f32,
    /// The learning rate.
    pub step_size: f32,
    /// Added to the mean square under the root, as TensorFlow does.
    pub inner_epsilon: f32,
    /// Added to the root, as PyTorch does.
    pub outer_epsilon: f32,
}

impl RmsPropStep {
    /// Updates the parameters and the running mean square of their gradient.
    pub fn apply(self, parameters: &mut [f32], square: &mut [f32], gradient: &[f32]) {
        let state = [parameters, square];
        with_simd!(simd => zip_lanes(simd, state, [gradient], #[inline(always)] |[p, v], [g]| {
            let g = p.mul_add(self.weight_decay, g * self.gradient_scale);
            let v = flush_tiny(g.mul_sub(g, v).mul_add(self.square_rate, v));
            let root = (v + self.inner_epsilon).sqrt() + self.outer_epsilon;
            [(g / root).mul_add(-self.step_size, p), v]
        }));
    }
}

/// Moves `target` the share `tau` of the way to `source`. A share of 1 copies it exactly.
pub fn blend(target: &mut [f32], source: &[f32], tau: f32) {
    with_simd!(simd => zip_lanes(simd, [target], [source], #[inline(always)] |[t], [s]| {
        [s.mul_add(tau, t * (1.0 - tau))]
    }));
}
