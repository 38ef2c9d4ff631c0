//! Functions of each number, as expressions of an element `x`.

use tolman_kernels::{Activation, Function};

use crate::tables::float;

pub fn activate(x: &str, activation: Activation) -> String {
    match activation {
        Activation::Tanh => format!("$_tanh({x})"),
        Activation::Relu => format!("{x} < 0.0f ? 0.0f : {x}"),
        Activation::LeakyRelu => format!("{x} < 0.0f ? {} * {x} : {x}", float(Activation::LEAK)),
        Activation::Elu => format!("{x} < 0.0f ? expm1f({x}) : {x}"),
        Activation::Silu => format!("{x} * $_gate({x})"),
        Activation::Gelu => format!("0.5f * {x} * erfcf(-0.70710678f * {x})"),
        Activation::Mish => format!("{x} * $_tanh($_softplus({x}))"),
        // A gate's quicker form rounds small values to 0, of which a logarithm may be taken.
        Activation::Sigmoid => format!("1.0f / (1.0f + expf(-{x}))"),
    }
}

pub fn apply(x: &str, function: Function) -> String {
    match function {
        Function::Affine { scale, shift } => format!("{x} * {} + {}", float(scale), float(shift)),
        Function::Clamp { low, high } => format!("$_clamp({x}, {}, {})", float(low), float(high)),
        Function::Power(2.0) => format!("{x} * {x}"),
        Function::Power(0.5) => format!("sqrtf({x})"),
        Function::Power(-1.0) => format!("1.0f / {x}"),
        Function::Power(exponent) => format!("powf({x}, {})", float(exponent)),
        Function::Above(threshold) => format!("{x} > {} ? 1.0f : 0.0f", float(threshold)),
        Function::Truncate => format!("truncf({x})"),
        Function::Abs => format!("fabsf({x})"),
        Function::Exp => format!("expf({x})"),
        Function::Log => format!("logf({x})"),
        Function::Softplus => format!("$_softplus({x})"),
        Function::Sin => format!("sinf({x})"),
        Function::Cos => format!("cosf({x})"),
    }
}
