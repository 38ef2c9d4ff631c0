use burn::tensor::{Device, Tensor};

use super::graph::{Input, record};
use crate::host::{Host, vector};
use crate::ops::Mean;

/// A mean, and the slope of each of its terms by its element of the input.
struct Sloped {
    input: Input,
    mean: f32,
    slopes: Vec<f32>,
}

impl Sloped {
    fn new(mean: Mean<'_>) -> Self {
        match mean {
            Mean::Negated(values) => Self::of(Input::new(values), |_, value| (-value, -1.0)),
            Mean::Weighted(values, weights) => {
                let weights = &*Host::of(weights);
                Self::of(Input::new(values), |index, x| (x * weights[index], weights[index]))
            }
            Mean::SquaredError(predictions, targets) => {
                let targets = &*Host::of(targets);
                Self::of(Input::new(predictions), |index, prediction| {
                    let error = prediction - targets[index];
                    (error * error, 2.0 * error)
                })
            }
            Mean::ClippedSurrogate { log_probs, old_log_probs, advantages, clip_range } => {
                let (log_probs, old) = (Input::new(log_probs), Host::of(old_log_probs));
                let mut ratios: Vec<f32> =
                    log_probs.values.iter().zip(&*old).map(|(new, old)| new - old).collect();
                tolman_kernels::exp(&mut ratios);
                let advantages = &*Host::of(advantages);
                Self::of(log_probs, |index, _| {
                    let (ratio, advantage) = (ratios[index], advantages[index]);
                    let free = advantage * ratio;
                    let clipped = advantage * ratio.clamp(1.0 - clip_range, 1.0 + clip_range);
                    if clipped < free { (-clipped, 0.0) } else { (-free, -free) }
                })
            }
        }
    }

    /// `term` gives each element's value and slope.
    fn of(input: Input, term: impl Fn(usize, f32) -> (f32, f32)) -> Self {
        let mut sum = 0.0;
        let slope = |(index, &x): (usize, &f32)| {
            let (value, slope) = term(index, x);
            sum += value;
            slope
        };
        let slopes: Vec<f32> = input.values.iter().enumerate().map(slope).collect();
        Self { input, mean: sum / slopes.len() as f32, slopes }
    }
}

fn sum_of<const N: usize>(terms: [(f32, Sloped); N]) -> Tensor<1> {
    let sum = terms.iter().map(|(weight, term)| weight * term.mean).sum();
    let (inputs, slopes): (_, Vec<_>) =
        terms.into_iter().map(|(weight, term)| (term.input, (weight, term.slopes))).unzip();
    record(inputs, vec![sum], [1], move |gradient| {
        let scaled = |(weight, mut slopes): (f32, Vec<f32>)| {
            let factor = weight * gradient[0] / slopes.len() as f32;
            slopes.iter_mut().for_each(|slope| *slope *= factor);
            slopes
        };
        slopes.into_iter().map(scaled).collect()
    })
}

pub(crate) fn mean(mean: Mean<'_>) -> Tensor<1> {
    sum_of([(1.0, Sloped::new(mean))])
}

pub(crate) fn weighted_sum(terms: [(f32, Mean<'_>); 3]) -> (Tensor<1>, Tensor<1>) {
    let terms = terms.map(|(weight, mean)| (weight, Sloped::new(mean)));
    let means = vector(terms.iter().map(|(_, term)| term.mean).collect(), &Device::flex());
    (sum_of(terms), means)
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
