//! Functions of each number.

use tolman_kernels::{Activation, Function};
use tolman_spaces::Plane;

use crate::graph::{Attribute, Graph, Tensor};

pub fn activate(graph: &mut Graph, x: Tensor, activation: Activation) -> Tensor {
    match activation {
        Activation::Tanh => graph.op("Tanh", &[x]),
        Activation::Relu => graph.op("Relu", &[x]),
        Activation::LeakyRelu => {
            graph.op_with("LeakyRelu", &[x], &[("alpha", Attribute::Float(Activation::LEAK))])
        }
        Activation::Sigmoid => graph.op("Sigmoid", &[x]),
        Activation::Elu => graph.op("Elu", &[x]),
        Activation::Silu => {
            let gate = graph.op("Sigmoid", &[x]);
            graph.op("Mul", &[x, gate])
        }
        Activation::Gelu => {
            let scaled = graph.by_column("Mul", x, &[std::f32::consts::FRAC_1_SQRT_2]);
            let erf = graph.op("Erf", &[scaled]);
            let twice = graph.by_column("Add", erf, &[1f32]);
            let gate = graph.by_column("Mul", twice, &[0.5f32]);
            graph.op("Mul", &[x, gate])
        }
        Activation::Mish => {
            let soft = graph.op("Softplus", &[x]);
            let gate = graph.op("Tanh", &[soft]);
            graph.op("Mul", &[x, gate])
        }
    }
}

pub fn apply(graph: &mut Graph, x: Tensor, function: Function) -> Tensor {
    match function {
        Function::Affine { scale, shift } => {
            let scaled = graph.by_column("Mul", x, &[scale]);
            graph.by_column("Add", scaled, &[shift])
        }
        Function::Clamp { low, high } => graph.clamp(x, &[low], &[high]),
        Function::Power(exponent) => graph.by_column("Pow", x, &[exponent]),
        Function::Above(threshold) => {
            let is_above = graph.by_column("Greater", x, &[threshold]);
            graph.cast(is_above, Plane::Floats)
        }
        Function::Truncate => {
            let whole = graph.cast(x, Plane::Ints);
            graph.cast(whole, Plane::Floats)
        }
        Function::Abs => graph.op("Abs", &[x]),
        Function::Exp => graph.op("Exp", &[x]),
        Function::Log => graph.op("Log", &[x]),
        Function::Softplus => graph.op("Softplus", &[x]),
        Function::Sin => graph.op("Sin", &[x]),
        Function::Cos => graph.op("Cos", &[x]),
    }
}
