use burn::tensor::{Device, Tensor};
use tolman_distributions::tensor::Rows;
use tolman_distributions::{Distribution, Row, Slopes};

use super::autodiff::{Input, record, record_rows};
use crate::host::{Host, column};

pub(crate) fn log_prob(distribution: &Distribution, rows: &Rows, samples: &Tensor<2>) -> Tensor<2> {
    let samples = Host::of(samples);
    let width = distribution.sample_width();
    if is_one_choice(distribution) {
        let samples = &*samples;
        return per_choice(rows, |index, log_probs, probs| {
            let choice = samples[index] as usize;
            probs.iter_mut().for_each(|slope| *slope = -*slope);
            probs[choice] += 1.0;
            log_probs[choice]
        });
    }
    per_row(distribution, rows, |index, row, slopes| {
        distribution.log_prob_with(row, &samples[index * width..][..width], slopes)
    })
}

pub(crate) fn entropy(distribution: &Distribution, rows: &Rows) -> Option<Tensor<2>> {
    if is_one_choice(distribution) {
        return Some(per_choice(rows, |_, log_probs, probs| {
            let entropy = -log_probs.iter().zip(&*probs).map(|(log, p)| p * log).sum::<f32>();
            probs.iter_mut().zip(log_probs).for_each(|(p, log)| *p *= -(log + entropy));
            entropy
        }));
    }
    // Gaussians that share their deviations share their entropy.
    if let Some(log_std) =
        rows.log_std.as_ref().filter(|all| all.dims()[0] == 1 && !all.is_tracked())
        && !rows.head.is_tracked()
        && let [count, width] = rows.head.dims()
        && width == distribution.gaussians()
        && !distribution.is_squashed()
    {
        let row = Row { head: &vec![0.0; width], log_std: &Host::of(log_std) };
        let entropy = distribution.unsquashed_entropy_with(row, None);
        return Some(column(vec![entropy; count], &Device::flex()));
    }
    let of_row = |_, row: Row<'_>, slopes: Option<Slopes<'_>>| {
        distribution.unsquashed_entropy_with(row, slopes)
    };
    (!distribution.is_squashed()).then(|| per_row(distribution, rows, of_row))
}

fn is_one_choice(distribution: &Distribution) -> bool {
    distribution.sample_width() == 1 && distribution.head_width() > 1
}

/// For the commonest action, all exponentials are taken at once. `function` gets a row's
/// log-probabilities and probabilities, and replaces the latter with its slopes by the logits.
fn per_choice(rows: &Rows, function: impl Fn(usize, &[f32], &mut [f32]) -> f32) -> Tensor<2> {
    let width = rows.head.dims()[1];
    let logits = Input::new(rows.head.clone());
    let mut shifted = logits.values.to_vec();
    for row in shifted.chunks_exact_mut(width) {
        let largest = row.iter().fold(f32::MIN, |most, &x| if x > most { x } else { most });
        row.iter_mut().for_each(|x| *x -= largest);
    }
    let mut slopes = shifted.clone();
    tolman_kernels::exp(&mut slopes);
    let of_row = |(index, (logs, odds)): (usize, (&mut [f32], &mut [f32]))| {
        let total: f32 = odds.iter().sum();
        let log_total = total.ln();
        let share = total.recip();
        logs.iter_mut()
            .zip(&mut *odds)
            .for_each(|(log, p)| (*log, *p) = (*log - log_total, *p * share));
        function(index, logs, odds)
    };
    let pairs = shifted.chunks_exact_mut(width).zip(slopes.chunks_exact_mut(width));
    let output = pairs.enumerate().map(of_row).collect();
    record_rows(logits, output, slopes, width)
}

/// A number for each row, whose slopes are worked out along with it.
fn per_row(
    distribution: &Distribution,
    rows: &Rows,
    function: impl Fn(usize, Row<'_>, Option<Slopes<'_>>) -> f32,
) -> Tensor<2> {
    let [count, width] = rows.head.dims();
    let gaussians = distribution.gaussians();
    let inputs: Vec<Input> =
        std::iter::once(&rows.head).chain(&rows.log_std).cloned().map(Input::new).collect();
    let heads = &*inputs[0].values;
    let log_stds = inputs.get(1).map_or(&[][..], |input| &input.values);
    // One row of deviations may serve the whole batch.
    let log_std_len = log_stds.len();
    let log_std_stride = if log_stds.len() == gaussians { 0 } else { gaussians };

    let tracked = inputs.iter().any(Input::is_tracked);
    let slope_rows = if tracked { count } else { 0 };
    let mut by_head = vec![0.0; slope_rows * width];
    let mut by_log_std = vec![0.0; slope_rows * gaussians];
    let of_row = |index: usize| {
        let row = Row {
            head: &heads[index * width..][..width],
            log_std: &log_stds[index * log_std_stride..][..gaussians],
        };
        let slopes = tracked.then(|| Slopes {
            head: &mut by_head[index * width..][..width],
            log_std: &mut by_log_std[index * gaussians..][..gaussians],
        });
        function(index, row, slopes)
    };
    let output = (0..count).map(of_row).collect();

    record(&inputs, output, [count, 1], move |gradient| {
        let mut of_log_std = vec![0.0; log_std_len];
        for (index, (slopes, weight)) in by_head.chunks_exact_mut(width).zip(gradient).enumerate() {
            slopes.iter_mut().for_each(|slope| *slope *= weight);
            for gaussian in 0..gaussians {
                of_log_std[index * log_std_stride + gaussian] +=
                    weight * by_log_std[index * gaussians + gaussian];
            }
        }
        vec![by_head, of_log_std]
    })
}
