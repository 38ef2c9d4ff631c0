use burn::tensor::Tensor;

use super::graph::{Input, record};
use crate::host::Host;

/// The mean over the input of `term`, which gives each element's value and slope.
fn mean_of(input: Input, term: impl Fn(usize, f32) -> (f32, f32)) -> Tensor<1> {
    let (count, mut sum) = (input.values.len() as f32, 0.0);
    let slope = |(index, &x): (usize, &f32)| {
        let (value, slope) = term(index, x);
        sum += value;
        slope
    };
    let mut slopes: Vec<f32> = input.values.iter().enumerate().map(slope).collect();
    record(vec![input], vec![sum / count], [1], move |gradient| {
        let weight = gradient[0] / count;
        slopes.iter_mut().for_each(|slope| *slope *= weight);
        vec![slopes]
    })
}

pub(crate) fn mean_squared_error(predictions: Tensor<2>, targets: &Tensor<2>) -> Tensor<1> {
    let targets = &*Host::of(targets);
    mean_of(Input::new(predictions), |index, prediction| {
        let error = prediction - targets[index];
        (error * error, 2.0 * error)
    })
}

pub(crate) fn weighted_mean(values: Tensor<2>, weights: &Tensor<2>) -> Tensor<1> {
    let weights = &*Host::of(weights);
    mean_of(Input::new(values), |index, value| (value * weights[index], weights[index]))
}

pub(crate) fn negated_mean(values: Tensor<2>) -> Tensor<1> {
    mean_of(Input::new(values), |_, value| (-value, -1.0))
}

pub(crate) fn soft_minimum(values: Tensor<2>, log_probs: Tensor<2>, temperature: f32) -> Tensor<2> {
    let [rows, width] = values.dims();
    let (values, log_probs) = (Input::new(values), Input::new(log_probs));
    let (all, bonuses) = (&*values.values, &*log_probs.values);
    assert_eq!(bonuses.len(), rows);
    // A NaN counts as the least, so that it is not lost.
    let lesser = |a: usize, b: usize| if all[b] < all[a] || all[b].is_nan() { b } else { a };
    let least = |row: usize| (row * width + 1..(row + 1) * width).fold(row * width, lesser);
    let places: Vec<_> = (0..rows).map(least).collect();
    let soft = places.iter().zip(bonuses).map(|(&place, x)| all[place] - temperature * x).collect();
    record(vec![values, log_probs], soft, [rows, 1], move |gradient| {
        let mut of_values = vec![0.0; rows * width];
        places.iter().zip(gradient).for_each(|(&place, &slope)| of_values[place] = slope);
        vec![of_values, gradient.iter().map(|slope| -temperature * slope).collect()]
    })
}

pub(crate) fn clipped_surrogate(
    log_probs: Tensor<2>,
    old_log_probs: &Tensor<2>,
    advantages: &Tensor<2>,
    clip_range: f32,
) -> Tensor<1> {
    let (log_probs, old, advantages) =
        (Input::new(log_probs), Host::of(old_log_probs), &*Host::of(advantages));
    let mut ratios: Vec<f32> =
        log_probs.values.iter().zip(&*old).map(|(new, old)| new - old).collect();
    tolman_kernels::exp(&mut ratios);
    mean_of(log_probs, |index, _| {
        let (ratio, advantage) = (ratios[index], advantages[index]);
        let (free, clipped) =
            (advantage * ratio, advantage * ratio.clamp(1.0 - clip_range, 1.0 + clip_range));
        if clipped < free { (-clipped, 0.0) } else { (-free, -free) }
    })
}

pub(crate) fn weighted_sum(terms: [(f32, Tensor<1>); 3]) -> Tensor<1> {
    let (weights, inputs): (Vec<f32>, Vec<Input>) =
        terms.into_iter().map(|(weight, term)| (weight, Input::new(term))).unzip();
    let sum = weights.iter().zip(&inputs).map(|(weight, input)| weight * input.values[0]).sum();
    record(inputs, vec![sum], [1], move |gradient| {
        weights.iter().map(|weight| vec![weight * gradient[0]]).collect()
    })
}
