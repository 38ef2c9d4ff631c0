use burn::tensor::Tensor;
use tolman_policy::{Graph, Renorm, Step};

use crate::network::batch_norms;

/// The means and the variances of a batch norm, or its scales and its shifts.
fn halves(all: &Tensor<1>, first: usize, step: &Step) -> [Tensor<1>; 2] {
    [first, first + step.channels()].map(|at| all.clone().narrow(0, at, step.channels()))
}

/// See [`ops::fold_statistics`](crate::ops::fold_statistics).
pub fn fold_statistics(weights: &mut Tensor<1>, statistics: &Tensor<1>, graph: &Graph) {
    for step in batch_norms(graph) {
        let [scale, shift] = halves(weights, step.parameters.start, step);
        let [mean, variance] = halves(statistics, step.statistics.start, step);
        let factor = scale / (variance + step.epsilon()).sqrt();
        let folded = Tensor::cat(vec![factor.clone(), shift - mean * factor], 0);
        weights.inplace(|all| all.slice_assign([step.parameters.clone()], folded));
    }
}

/// Standardises each column as a batch norm does in training, and gives its mean and its biased
/// variance as constants.
pub(super) fn standardize(
    x: Tensor<2>,
    step: &Step,
    (statistics, batches): &(Tensor<1>, u64),
) -> (Tensor<2>, [Tensor<2>; 2]) {
    let rows = x.dims()[0] as f32;
    let mean = x.clone().mean_dim(0);
    let mut centred = x - mean.clone();
    let mut variance = centred.clone().square().mean_dim(0);
    let moments = [mean, variance.clone()].map(Tensor::without_autodiff);
    if step.renorm.is_some() {
        variance = variance * (rows / (rows - 1.0).max(1.0));
    }
    if step.renorm.is_some_and(|renorm| renorm.corrects(*batches)) {
        let [usual_mean, usual_variance] =
            halves(statistics, step.statistics.start, step).map(Tensor::unsqueeze::<2>);
        let usual = (usual_variance + step.epsilon()).sqrt();
        let stretch = (variance.clone().without_autodiff() + step.epsilon()).sqrt() / usual.clone();
        let stretch = stretch.clamp(Renorm::MAX_STRETCH.recip(), Renorm::MAX_STRETCH);
        let shift = ((moments[0].clone() - usual_mean) / usual)
            .clamp(-Renorm::MAX_SHIFT, Renorm::MAX_SHIFT);
        centred = centred + (variance.clone() + Renorm::TINY).sqrt() * (shift / stretch.clone());
        variance = variance / stretch.square();
    }
    (centred / (variance + step.epsilon()).sqrt(), moments)
}
