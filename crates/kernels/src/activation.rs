use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::vector::{Vector, exp_minus_one, exp_of, limit, sigmoid, tanh, with_simd, zip_lanes};

/// The non-linearity between layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// The hyperbolic tangent.
    Tanh,
    /// max(x, 0).
    Relu,
    /// x above 0, and [`LEAK`](Self::LEAK) · x below.
    LeakyRelu,
    /// x above 0, and eˣ − 1 below.
    Elu,
    /// x · σ(x), where σ is the logistic function.
    Silu,
    /// x · Φ(x), where Φ is the standard normal distribution function.
    Gelu,
    /// x · tanh(ln(1 + eˣ)).
    Mish,
    /// The logistic function σ.
    Sigmoid,
}

impl Activation {
    /// The slope of [`LeakyRelu`](Self::LeakyRelu) below 0.
    pub const LEAK: f32 = 0.01;

    /// Whether its slope follows from its output, so that its input need not be kept.
    #[inline]
    pub fn is_monotonic(self) -> bool {
        match self {
            Self::Tanh | Self::Relu | Self::LeakyRelu | Self::Elu | Self::Sigmoid => true,
            Self::Silu | Self::Gelu | Self::Mish => false,
        }
    }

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
            Self::Silu => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| [x * sigmoid(x)]),
            Self::Gelu => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| [x * normal(x).0]),
            Self::Mish => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| [x * mish_gate(x).0]),
            // A gate's quicker form rounds small values to 0, of which a logarithm may be taken.
            Self::Sigmoid => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| {
                [Vector::splat(simd, 1.0) / (exp_of(-x) + 1.0)]
            }),
        });
    }

    /// Turns the gradient of the function's outputs into that of its inputs, in place. `at` is
    /// those outputs if it [is monotonic](Self::is_monotonic), and else those inputs.
    pub fn backward(self, at: &[f32], gradient: &mut [f32]) {
        with_simd!(simd => match self {
            Self::Tanh => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [y]| {
                [g * y.mul_add(-y, 1.0)]
            }),
            Self::Relu => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [y]| {
                [stored_whole(undo_relu(y, g))]
            }),
            Self::LeakyRelu => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [y]| {
                [stored_whole(y.simd_gt(0.0).select(g, g * Self::LEAK))]
            }),
            Self::Elu => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [y]| {
                [stored_whole(y.simd_gt(0.0).select(g, g.mul_add(y, g)))]
            }),
            Self::Silu => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [x]| {
                let gate = sigmoid(x);
                [g * x.mul_add(gate.mul_add(-gate, gate), gate)]
            }),
            Self::Gelu => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [x]| {
                let (gate, slope) = normal(x);
                [g * x.mul_add(slope, gate)]
            }),
            Self::Mish => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [x]| {
                let (gate, slope) = mish_gate(x);
                [g * x.mul_add(slope, gate)]
            }),
            Self::Sigmoid => zip_lanes(simd, [gradient], [at], #[inline(always)] |[g], [y]| {
                [g * y.mul_add(-y, y)]
            }),
        });
    }
}

/// The standard normal distribution function and density. The tail is formula 26.2.17 of
/// Abramowitz and Stegun, whose error is below 7.5e-8.
#[inline(always)]
fn normal<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let density = exp_of(x * x * -0.5) * 0.398_942_3;
    let t = Vector::splat(x.simd, 1.0) / x.abs().mul_add(0.231_641_9, 1.0);
    let mut series = Vector::splat(x.simd, 1.330_274_5);
    for coefficient in [-1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_54] {
        series = series.mul_add(t, coefficient);
    }
    let tail = density * series * t;
    (x.simd_lt(0.0).select(tail, -tail + 1.0), density)
}

/// tanh(ln(1 + eˣ)) and its slope, which are both ratios of polynomials in eˣ.
#[inline(always)]
fn mish_gate<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    // From 20 on the gate is 1, and eˣ to the fourth would soon overflow.
    let e = exp_of(x.simd_gt(20.0).select(Vector::splat(x.simd, 20.0), x));
    let above = e * (e + 2.0);
    let below = above + 2.0;
    let slope = e * (e + 1.0) * 4.0 / (below * below);
    (above / below, x.simd_gt(20.0).select(Vector::splat(x.simd, 0.0), slope))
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
