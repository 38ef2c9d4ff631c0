//! The [`ops`](crate::ops) in ordinary burn operations: what other devices run, and the reference
//! that the fused ones are tested against.

mod batch_norm;
mod categorical;
mod functions;
mod network;
mod split;

pub use batch_norm::fold_statistics;
use burn::tensor::{IndexingUpdateOp, Tensor};
pub use categorical::{categorical_targets, cross_entropy, expectations};
pub(crate) use functions::products;
pub use network::{network, unpack};
use tolman_distributions::LOG_STD_LIMITS;
pub use tolman_distributions::tensor::{entropy, log_prob};
use tolman_distributions::tensor::{gaussian_log_density, log_tanh_slope};
use tolman_kernels::{AdamStep, Dense, RmsPropStep};

use crate::{matrix, scalar};

/// See [`ops::side_by_side`](crate::ops::side_by_side).
pub fn side_by_side(left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
    Tensor::cat(vec![left, right], 1)
}

fn huber_of<const D: usize>(errors: Tensor<D>, delta: f32) -> Tensor<D> {
    let clipped = errors.clone().clamp(-delta, delta);
    clipped.clone() * (errors - clipped * 0.5)
}

/// See [`ops::huber`](crate::ops::huber).
pub fn huber(predictions: Tensor<2>, targets: &Tensor<2>, delta: f32) -> Tensor<2> {
    huber_of(predictions - targets.clone(), delta).sum_dim(1)
}

/// See [`ops::quantile_huber`](crate::ops::quantile_huber).
pub fn quantile_huber(predictions: Tensor<2>, fractions: &[f32], targets: &Tensor<2>) -> Tensor<2> {
    let fractions = matrix(fractions.to_vec(), 1, &targets.device()).unsqueeze::<3>();
    let excess = predictions.unsqueeze_dim::<3>(2) - targets.clone().unsqueeze_dim(1);
    let weights = (fractions - excess.clone().without_autodiff().greater_scalar(0.0).float()).abs();
    (huber_of(excess, 1.0) * weights).mean_dim(2).sum_dim(1).squeeze_dim(2)
}

/// See [`ops::squashed_gaussian`](crate::ops::squashed_gaussian).
pub fn squashed_gaussian(head: Tensor<2>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
    let width = draws.dims()[1];
    let log_std = head.clone().narrow(1, width, width).clamp(LOG_STD_LIMITS.0, LOG_STD_LIMITS.1);
    let value = head.narrow(1, 0, width) + log_std.clone().exp() * draws.clone();
    let density = gaussian_log_density(draws.clone(), log_std) - log_tanh_slope(value.clone());
    (value.tanh(), density.sum_dim(1))
}

/// See [`ops::blend`](crate::ops::blend).
pub fn blend(target: &mut Tensor<1>, source: &Tensor<1>, tau: f32) {
    *target = target.clone() * (1.0 - tau) + source.clone() * tau;
}

/// See [`ops::unit_weights`](crate::ops::unit_weights).
pub fn unit_weights(weights: &mut Tensor<1>, layers: &[(usize, Dense)]) {
    for &(first, layer) in layers {
        let own = weights.clone().narrow(0, first, layer.weights());
        let own = own.reshape([layer.inputs, layer.outputs]);
        let lengths = (own.clone().square().sum_dim(0) + Dense::LEAST_SQUARE).sqrt();
        let place = first..first + layer.weights();
        weights.inplace(|all| all.slice_assign([place], (own / lengths).flatten(0, 1)));
    }
}

/// See [`ops::soft_minimum`](crate::ops::soft_minimum).
pub fn soft_minimum(values: Tensor<2>, log_probs: Tensor<2>, temperature: f32) -> Tensor<2> {
    values.min_dim(1) - log_probs * temperature
}

/// See [`ops::sum_of_squares`](crate::ops::sum_of_squares).
pub fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32 {
    scalar(&squares(arrays))
}

pub(crate) fn squares(arrays: &[&Tensor<1>]) -> Tensor<1> {
    let sums = arrays.iter().map(|&values| values.clone().square().sum());
    sums.reduce(Tensor::add).expect("there is an array")
}

/// See [`ops::sorted`](crate::ops::sorted). burn's own sort would read a GPU's values back.
pub fn sorted(values: Tensor<2>) -> Tensor<2> {
    let width = values.dims()[1];
    let own = values.clone().unsqueeze_dim::<3>(2);
    let other = values.clone().unsqueeze_dim::<3>(1);
    // Of equal values, the earlier comes first.
    let pairs = (0..width * width).map(|pair| f32::from(pair % width < pair / width));
    let is_earlier = matrix(pairs.collect(), width, &values.device()).unsqueeze::<3>();
    let gap = own - other;
    let is_before =
        gap.clone().greater_scalar(0.0).float() + gap.equal_scalar(0.0).float() * is_earlier;
    let ranks = is_before.sum_dim(2).squeeze_dim::<2>(2).int();
    values.zeros_like().scatter(1, ranks, values, IndexingUpdateOp::Add)
}

/// See [`ops::adam`](crate::ops::adam).
pub fn adam(step: AdamStep, [parameters, mean, square]: [&mut Tensor<1>; 3], gradient: &Tensor<1>) {
    let gradient = gradient.clone() * step.gradient_scale + parameters.clone() * step.weight_decay;
    *mean = mean.clone() * (1.0 - step.mean_rate) + gradient.clone() * step.mean_rate;
    *square = square.clone() * (1.0 - step.square_rate) + gradient.square() * step.square_rate;
    let root = square.clone().sqrt() * step.root_correction + step.epsilon;
    *parameters = parameters.clone() * step.shrink - mean.clone() / root * step.step_size;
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
