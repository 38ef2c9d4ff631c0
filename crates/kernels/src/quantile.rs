use fearless_simd::prelude::*;

use crate::vector::{Vector, limit, with_simd, zip_lanes};

/// For each predicted quantile, the sum over `targets` of the quantile Huber loss (Dabney and
/// others, 2018), and that sum's slope. `fractions` says which quantile each prediction is.
pub fn quantile_huber(
    predictions: &[f32],
    fractions: &[f32],
    targets: &[f32],
    losses: &mut [f32],
    slopes: &mut [f32],
) {
    let read = [predictions, fractions];
    with_simd!(simd => zip_lanes(simd, [losses, slopes], read, #[inline(always)] |_, [prediction, fraction]| {
        let zero = Vector::splat(simd, 0.0);
        let mut loss = zero;
        let mut slope = zero;
        let rest = -fraction + 1.0;
        for &target in targets {
            let excess = prediction - target;
            let clipped = limit(excess, -1.0, 1.0);
            let pull = excess.simd_gt(zero).select(rest, fraction) * clipped;
            loss = pull.mul_add(clipped.mul_add(-0.5, excess), loss);
            slope += pull;
        }
        [loss, slope]
    }));
}
