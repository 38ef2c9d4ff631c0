use serde::{Deserialize, Serialize};

use crate::vector::with_simd;

/// A function of each number, for arithmetic between layers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Function {
    /// x · `scale` + `shift`.
    Affine {
        /// The factor.
        scale: f32,
        /// What is then added.
        shift: f32,
    },
    /// x, held within two bounds.
    Clamp {
        /// The least result.
        low: f32,
        /// The greatest result.
        high: f32,
    },
    /// x to this power.
    Power(f32),
    /// 1 if x is above this, and else 0.
    Above(f32),
    /// x without its fraction.
    Truncate,
    /// The size of x.
    Abs,
    /// eˣ.
    Exp,
    /// The natural logarithm.
    Log,
    /// ln(1 + eˣ).
    Softplus,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
}

impl Function {
    /// Whether its constants are finite, and any bounds in order.
    pub fn is_sound(self) -> bool {
        match self {
            Self::Affine { scale, shift } => scale.is_finite() && shift.is_finite(),
            Self::Clamp { low, high } => low.is_finite() && high.is_finite() && low <= high,
            Self::Power(constant) | Self::Above(constant) => constant.is_finite(),
            _ => true,
        }
    }

    /// Applies it in place. Panics unless it [is sound](Self::is_sound).
    pub fn apply(self, values: &mut [f32]) {
        // A loop for each kind, so that the simple ones are vectorised.
        macro_rules! each {
            (|$x:ident| $value:expr) => {
                for value in values {
                    let $x = *value;
                    *value = $value;
                }
            };
        }
        with_simd!(_simd => match self {
            Self::Affine { scale, shift } => each!(|x| x * scale + shift),
            Self::Clamp { low, high } => each!(|x| x.clamp(low, high)),
            Self::Power(2.0) => each!(|x| x * x),
            Self::Power(0.5) => each!(|x| x.sqrt()),
            Self::Power(-1.0) => each!(|x| x.recip()),
            Self::Power(exponent) => each!(|x| x.powf(exponent)),
            Self::Above(threshold) => each!(|x| f32::from(x > threshold)),
            Self::Truncate => each!(|x| x.trunc()),
            Self::Abs => each!(|x| x.abs()),
            Self::Exp => crate::exp(values),
            Self::Log => each!(|x| x.ln()),
            Self::Softplus => each!(|x| x.max(0.0) + (-x.abs()).exp().ln_1p()),
            Self::Sin => each!(|x| x.sin()),
            Self::Cos => each!(|x| x.cos()),
        });
    }

    /// Turns the gradient of its outputs into that of its inputs `x`, in place.
    pub fn backward(self, x: &[f32], gradient: &mut [f32]) {
        assert_eq!(x.len(), gradient.len());
        macro_rules! times {
            (|$x:pat_param| $slope:expr) => {
                gradient.iter_mut().zip(x).for_each(|(g, &$x)| *g *= $slope)
            };
        }
        with_simd!(_simd => match self {
            Self::Affine { scale, .. } => times!(|_| scale),
            Self::Clamp { low, high } => times!(|x| f32::from(low <= x && x <= high)),
            Self::Power(0.0) | Self::Above(_) | Self::Truncate => gradient.fill(0.0),
            Self::Power(2.0) => times!(|x| 2.0 * x),
            // As for a norm in PyTorch, the root of 0 passes nothing on.
            Self::Power(0.5) => times!(|x| if x == 0.0 { 0.0 } else { 0.5 / x.sqrt() }),
            Self::Power(exponent) => times!(|x| exponent * x.powf(exponent - 1.0)),
            Self::Abs => times!(|x| f32::from(x > 0.0) - f32::from(x < 0.0)),
            Self::Exp => times!(|x| x.exp()),
            Self::Log => times!(|x| x.recip()),
            Self::Softplus => times!(|x| (1.0 + (-x).exp()).recip()),
            Self::Sin => times!(|x| x.cos()),
            Self::Cos => times!(|x| -x.sin()),
        });
    }
}
