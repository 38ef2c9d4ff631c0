//! Losses of each row's predictions against that row's targets.

use burn::tensor::Tensor;

use super::autodiff::{Input, record_rows};
use crate::host::Host;

/// A loss for each row. `loss` is given the row's predictions and targets, and fills their slopes.
fn per_row(
    predictions: Tensor<2>,
    targets: &Tensor<2>,
    mut loss: impl FnMut(&[f32], &[f32], &mut [f32]) -> f32,
) -> Tensor<2> {
    let [rows, width] = predictions.dims();
    let target_width = targets.dims()[1];
    let predictions = Input::new(predictions);
    let targets = Host::of(targets);
    let mut slopes = vec![0.0; rows * width];
    let pairs = predictions.values.chunks_exact(width).zip(targets.chunks_exact(target_width));
    let losses = pairs
        .zip(slopes.chunks_exact_mut(width))
        .map(|((own, targets), slopes)| loss(own, targets, slopes))
        .collect();
    record_rows(predictions, losses, slopes, width)
}

pub(crate) fn huber(predictions: Tensor<2>, targets: &Tensor<2>, delta: f32) -> Tensor<2> {
    per_row(predictions, targets, |predictions, target, slopes| {
        let term = |(prediction, slope): (&f32, &mut f32)| {
            let error = prediction - target[0];
            *slope = error.clamp(-delta, delta);
            *slope * (error - 0.5 * *slope)
        };
        predictions.iter().zip(slopes).map(term).sum()
    })
}

pub(crate) fn quantile_huber(
    predictions: Tensor<2>,
    fractions: &[f32],
    targets: &Tensor<2>,
) -> Tensor<2> {
    let mut losses = vec![0.0; fractions.len()];
    per_row(predictions, targets, |predictions, targets, slopes| {
        tolman_kernels::quantile_huber(predictions, fractions, targets, &mut losses, slopes);
        let share = (targets.len() as f32).recip();
        slopes.iter_mut().for_each(|slope| *slope *= share);
        losses.iter().sum::<f32>() * share
    })
}
