//! The [`ops`](crate::ops) in ordinary burn operations: what other devices run, and the reference
//! that the fused ones are tested against.

use burn::tensor::{Tensor, activation};
pub use tolman_distributions::tensor::{entropy, log_prob};
use tolman_kernels::{Activation, AdamStep, RmsPropStep};
use tolman_policy::MlpSpec;

/// See [`ops::mlp`](crate::ops::mlp).
pub fn mlp(spec: &MlpSpec, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let mut offset = 0;
    let mut next = |rows: usize, columns: usize| {
        offset += rows * columns;
        parameters
            .clone()
            .narrow(0, offset - rows * columns, rows * columns)
            .reshape([rows, columns])
    };
    spec.layers().fold(input, |x, (layer, activation)| {
        let y = x.matmul(next(layer.inputs, layer.outputs)) + next(1, layer.outputs);
        match activation {
            None => y,
            Some(Activation::Tanh) => y.tanh(),
            Some(Activation::Relu) => activation::relu(y),
            Some(Activation::LeakyRelu) => activation::leaky_relu(y, Activation::LEAK.into()),
            Some(Activation::Elu) => activation::elu(y, 1.0),
        }
    })
}

/// See [`ops::mean_squared_error`](crate::ops::mean_squared_error).
pub fn mean_squared_error(predictions: Tensor<2>, targets: &Tensor<2>) -> Tensor<1> {
    (predictions - targets.clone()).square().mean()
}

/// See [`ops::weighted_mean`](crate::ops::weighted_mean).
pub fn weighted_mean(values: Tensor<2>, weights: &Tensor<2>) -> Tensor<1> {
    (values * weights.clone()).mean()
}

/// See [`ops::clipped_surrogate`](crate::ops::clipped_surrogate).
pub fn clipped_surrogate(
    log_probs: Tensor<2>,
    old_log_probs: &Tensor<2>,
    advantages: &Tensor<2>,
    clip_range: f32,
) -> Tensor<1> {
    let ratio = (log_probs - old_log_probs.clone()).exp();
    let clipped = ratio.clone().clamp(1.0 - clip_range, 1.0 + clip_range);
    -(ratio * advantages.clone()).min_pair(clipped * advantages.clone()).mean()
}

/// See [`ops::weighted_sum`](crate::ops::weighted_sum).
pub fn weighted_sum(terms: [(f32, Tensor<1>); 3]) -> Tensor<1> {
    let [a, b, c] = terms.map(|(weight, term)| term * weight);
    a + b + c
}

/// See [`ops::sum_of_squares`](crate::ops::sum_of_squares).
pub fn sum_of_squares(values: &Tensor<1>) -> f32 {
    values.clone().square().sum().into_scalar()
}

/// See [`ops::adam`](crate::ops::adam).
pub fn adam(step: AdamStep, [parameters, mean, square]: [&mut Tensor<1>; 3], gradient: &Tensor<1>) {
    let gradient = gradient.clone() * step.gradient_scale + parameters.clone() * step.weight_decay;
    *mean = mean.clone() * (1.0 - step.mean_rate) + gradient.clone() * step.mean_rate;
    *square = square.clone() * (1.0 - step.square_rate) + gradient.square() * step.square_rate;
    let root = square.clone().sqrt() * step.root_correction + step.epsilon;
    *parameters = parameters.clone() - mean.clone() / root * step.step_size;
}

/// See [`ops::rms_prop`](crate::ops::rms_prop).
pub fn rms_prop(
    step: RmsPropStep,
    [parameters, square]: [&mut Tensor<1>; 2],
    gradient: &Tensor<1>,
) {
    let gradient = gradient.clone() * step.gradient_scale + parameters.clone() * step.weight_decay;
    *square =
        square.clone() * (1.0 - step.square_rate) + gradient.clone().square() * step.square_rate;
    let root = (square.clone() + step.inner_epsilon).sqrt() + step.outer_epsilon;
    *parameters = parameters.clone() - gradient / root * step.step_size;
}
