use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::vector::{Vector, exp_minus_one, limit, tanh, with_simd, zip_lanes};

/// The non-linearity between layers. Each one's slope follows from its output alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// The hyperbolic tangent.
    Tanh,
    /// max(x, 0).
    Relu,
    /// x above 0, and [`LEAK`](Self::LEAK) · x below.
    LeakyRelu,
    /// x above 0, and eˣ − 1 below.
    Elu,
}

impl Activation {
    /// The slope of [`LeakyRelu`](Self::LeakyRelu) below 0.
    pub const LEAK: f32 = 0.01;

    /// Applies the function in place. NaN stays NaN.
    pub fn apply(self, values: &mut [f32]) {
        with_simd!(simd => match self {
            Self::Tanh => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| [tanh(x)]),
            Self::Relu => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| {
                [stored_whole(relu(x))]
            }),
            Self::LeakyRelu => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| {
                [stored_whole(x.simd_lt(0.0).select(x * Self::LEAK, x))]
            }),
            Self::Elu => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| {
                [stored_whole(x.simd_lt(0.0).select(exp_minus_one(limit(x, -40.0, 0.0)), x))]
            }),
        });
    }

    /// Turns the gradient of the function's `outputs` into that of its inputs, in place.
    pub fn backward(self, outputs: &[f32], gradient: &mut [f32]) {
        with_simd!(simd => match self {
            Self::Tanh => zip_lanes(simd, [gradient], [outputs], #[inline(always)] |[g], [y]| {
                [g * y.mul_add(-y, 1.0)]
            }),
            Self::Relu => zip_lanes(simd, [gradient], [outputs], #[inline(always)] |[g], [y]| {
                [stored_whole(undo_relu(y, g))]
            }),
            Self::LeakyRelu => zip_lanes(simd, [gradient], [outputs], #[inline(always)] |[g], [y]| {
                [stored_whole(y.simd_gt(0.0).select(g, g * Self::LEAK))]
            }),
            Self::Elu => zip_lanes(simd, [gradient], [outputs], #[inline(always)] |[g], [y]| {
                [stored_whole(y.simd_gt(0.0).select(g, g.mul_add(y, g)))]
            }),
        });
    }
}

#[inline(always)]
pub(crate) fn relu<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.simd_lt(0.0).select(Vector::splat(x.simd, 0.0), x)
}

#[inline(always)]
pub(crate) fn undo_relu<S: Simd>(output: Vector<S>, gradient: Vector<S>) -> Vector<S> {
    output.simd_gt(0.0).select(gradient, Vector::splat(output.simd, 0.0))
}

/// Keeps the compiler from storing only the lanes that changed, which takes AMD's AVX2 processors
/// ten times as long. It cannot drop this sum, since that turns −0 into 0.
#[inline(always)]
fn stored_whole<S: Simd>(x: Vector<S>) -> Vector<S> {
    x + 0.0
}
