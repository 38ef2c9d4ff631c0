//! Distributions over returns, of which a row may hold several side by side.

use burn::tensor::{Device, Tensor};
use tolman_kernels::{dot, project, weigh_returns};
use tolman_policy::Support;

use super::autodiff::{Input, record, record_rows};
use crate::host::Host;
use crate::matrix;

pub(crate) fn expectations(logits: Tensor<2>, support: Support) -> Tensor<2> {
    let [rows, width] = logits.dims();
    let logits = Input::new(logits);
    let returns = Vec::from_iter(support.returns());
    let mut shares = logits.values.to_vec();
    let means = Vec::from_iter(weigh_returns(&mut shares, &returns).iter().map(|[mean, _]| *mean));
    record([&logits], means.clone(), [rows, width / support.atoms], move |gradient| {
        for ((set, mean), slope) in shares.chunks_exact_mut(returns.len()).zip(means).zip(gradient)
        {
            set.iter_mut()
                .zip(&returns)
                .for_each(|(share, value)| *share *= slope * (value - mean));
        }
        vec![shares]
    })
}

pub(crate) fn cross_entropy(logits: Tensor<2>, targets: &Tensor<2>) -> Tensor<2> {
    let [rows, width] = logits.dims();
    let atoms = targets.dims()[1];
    let logits = Input::new(logits);
    let targets = Host::of(targets);
    let ones = vec![1.0; atoms];
    let mut slopes = logits.values.to_vec();
    let totals = weigh_returns(&mut slopes, &ones);
    let mut losses = vec![0.0; rows];
    let sets = logits.values.chunks_exact(atoms).zip(slopes.chunks_exact_mut(atoms)).zip(totals);
    for (index, ((logits, slopes), [_, log_total])) in sets.enumerate() {
        let row = index / (width / atoms);
        let target = &targets[row * atoms..][..atoms];
        let mass = dot(target, &ones);
        losses[row] += mass * log_total - dot(target, logits);
        slopes.iter_mut().zip(target).for_each(|(share, target)| *share = *share * mass - target);
    }
    record_rows(logits, losses, slopes, width)
}

pub(crate) fn categorical_targets(
    logits: &Tensor<2>,
    rewards: &Tensor<2>,
    discounts: &Tensor<2>,
    support: Support,
) -> Tensor<2> {
    let [rows, width] = logits.dims();
    let Support { atoms, low, .. } = support;
    let [rewards, discounts] = [rewards, discounts].map(Host::of);
    let mut shares = Host::of(logits).to_vec();
    let means = weigh_returns(&mut shares, &Vec::from_iter(support.returns()));
    let mut targets = vec![0.0; rows * atoms];
    let sets = width / atoms;
    for (row, target) in targets.chunks_exact_mut(atoms).enumerate() {
        let lesser = |a: usize, b: usize| if means[b][0] < means[a][0] { b } else { a };
        let least = (row * sets + 1..(row + 1) * sets).fold(row * sets, lesser);
        let first = (rewards[row] + discounts[row] * low - low) / support.spacing();
        project(&shares[least * atoms..][..atoms], first, discounts[row], target);
    }
    matrix(targets, atoms, &Device::flex())
}
