use burn::tensor::Tensor;
use tolman_distributions::{LOG_STD_LIMITS, gaussian_log_density};
use tolman_kernels::{Activation, exp};

use super::autodiff::{Input, record};
use crate::host::Host;

pub(crate) fn squashed_gaussian(head: Tensor<2>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
    let [rows, width] = draws.dims();
    let (low, high) = LOG_STD_LIMITS;
    let head = Input::new(head);
    let draws = Host::of(draws);
    let heads = || head.values.chunks_exact(2 * width).map(|row| row.split_at(width));
    let mut stds = Vec::with_capacity(rows * width);
    heads().for_each(|(_, free)| stds.extend(free.iter().map(|free| free.clamp(low, high))));
    exp(&mut stds);

    let mut actions = Vec::with_capacity(rows * width);
    let mut log_probs = vec![0.0; rows];
    // For each element, its action and, unless its log deviation was limited, its offset σ · ε.
    let mut elements = Vec::with_capacity(rows * width);
    let mut noise = draws.iter().zip(stds);
    for ((means, free), log_prob) in heads().zip(&mut log_probs) {
        for ((mean, &free), (&draw, std)) in means.iter().zip(free).zip(&mut noise) {
            let log_std = free.clamp(low, high);
            let offset = std * draw;
            *log_prob += gaussian_log_density(draw, log_std);
            actions.push(mean + offset);
            elements.push((0.0, (log_std == free).then_some(offset)));
        }
    }
    for (log_prob, slope) in log_probs.iter_mut().zip(log_tanh_slopes(&actions, width)) {
        *log_prob -= slope;
    }
    Activation::Tanh.apply(&mut actions);
    elements.iter_mut().zip(&actions).for_each(|(element, &action)| element.0 = action);

    // `slopes` gives an element's slope by the value before tanh, and directly by its log deviation.
    let gradient_of_head =
        move |elements: &[(f32, Option<f32>)], slopes: &dyn Fn(usize, f32) -> (f32, f32)| {
            let mut gradient = vec![0.0; 2 * elements.len()];
            for (row, (gradient, elements)) in
                gradient.chunks_exact_mut(2 * width).zip(elements.chunks_exact(width)).enumerate()
            {
                for (column, &(action, offset)) in elements.iter().enumerate() {
                    let (by_value, by_log_std) = slopes(row * width + column, action);
                    gradient[column] = by_value;
                    gradient[width + column] =
                        offset.map_or(0.0, |offset| by_value * offset + by_log_std);
                }
            }
            vec![gradient]
        };
    let copy = elements.clone();
    let actions = record([&head], actions, [rows, width], move |g| {
        gradient_of_head(&copy, &|index, action| (g[index] * (1.0 - action * action), 0.0))
    });
    let log_probs = record([&head], log_probs, [rows, 1], move |g| {
        gradient_of_head(&elements, &|index, action| {
            (2.0 * action * g[index / width], -g[index / width])
        })
    });
    (actions, log_probs)
}

/// Each row's sum of ln(1 − tanh² x), which is 2 (ln 2 − |x| − ln(1 + e^(−2|x|))). Logarithms are
/// slow, so one is taken of many factors' product.
fn log_tanh_slopes(values: &[f32], width: usize) -> Vec<f32> {
    let mut tails: Vec<f32> = values.iter().map(|x| -2.0 * x.abs()).collect();
    exp(&mut tails);
    let of_row = |(values, tails): (&[f32], &[f32])| {
        let product = |tails: &[f32]| tails.iter().map(|tail| 0.5 + 0.5 * tail).product::<f32>();
        // No factor is below a half, so 64 of them cannot underflow.
        let logs = tails.chunks(64).map(|tails| product(tails).ln());
        -2.0 * values.iter().map(|x| x.abs()).chain(logs).sum::<f32>()
    };
    values.chunks_exact(width).zip(tails.chunks_exact(width)).map(of_row).collect()
}
