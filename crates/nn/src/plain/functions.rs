//! The steps of a graph that are functions of their inputs alone.

use burn::tensor::{Tensor, activation};
use tolman_kernels::{Activation, Function, Products};

pub(super) fn activate(function: Activation, x: Tensor<2>) -> Tensor<2> {
    match function {
        Activation::Tanh => x.tanh(),
        Activation::Relu => activation::relu(x),
        Activation::LeakyRelu => activation::leaky_relu(x, Activation::LEAK.into()),
        Activation::Elu => activation::elu(x, 1.0),
        Activation::Silu => activation::silu(x),
        // On GPUs, burn's own has the slope of the approximation by tanh.
        Activation::Gelu => ((x.clone() * std::f32::consts::FRAC_1_SQRT_2).erf() + 1.0) * x * 0.5,
        Activation::Mish => activation::mish(x),
        Activation::Sigmoid => activation::sigmoid(x),
    }
}

pub(super) fn apply(function: Function, x: Tensor<2>) -> Tensor<2> {
    match function {
        Function::Affine { scale, shift } => x * scale + shift,
        Function::Clamp { low, high } => x.clamp(low, high),
        // The root of 0 passes no gradient on.
        Function::Power(0.5) => {
            let is_zero = x.clone().equal_scalar(0.0);
            x.mask_fill(is_zero.clone(), 1.0).sqrt().mask_fill(is_zero, 0.0)
        }
        Function::Power(exponent) => x.powf_scalar(exponent),
        Function::Above(threshold) => x.without_autodiff().greater_scalar(threshold).float(),
        Function::Truncate => x.without_autodiff().trunc(),
        Function::Abs => x.abs(),
        Function::Exp => x.exp(),
        Function::Log => x.log(),
        Function::Softplus => -activation::log_sigmoid(-x),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
    }
}

/// A row of the table for each index. One that names no row gets NaN.
pub(super) fn embed(table: Tensor<2>, indices: Tensor<2>) -> Tensor<2> {
    let indices = indices.without_autodiff().flatten::<1>(0, 1);
    let rows = indices.clone().floor().clamp(0.0, (table.dims()[0] - 1) as f32);
    let is_bad = indices.not_equal(rows.clone());
    let faults = rows.zeros_like().mask_fill(is_bad, f32::NAN).unsqueeze_dim(1);
    table.select(0, rows.int()) + faults
}

/// The products of the matrices in each row of `a` with those in that row of `b`.
pub(crate) fn products(sizes: Products, a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    let Products { rows, depth, columns } = sizes;
    let [batch, width] = a.dims();
    let count = batch * width / (rows * depth);
    let product = a.reshape([count, rows, depth]).matmul(b.reshape([count, depth, columns]));
    product.reshape([batch, width / depth * columns])
}
