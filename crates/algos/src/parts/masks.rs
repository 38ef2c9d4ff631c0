use tolman_buffers::Samples;
use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::activation::log_softmax;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::matrix;
use tolman_spaces::Batch;

/// The [`penalties`] of a minibatch's present and next observations.
pub(crate) fn both_penalties(
    distribution: &Distribution,
    batch: &Samples,
    device: &Device,
) -> [Option<Tensor<2>>; 2] {
    [&batch.obs, &batch.next_obs].map(|obs| penalties(distribution, obs, 0..obs.rows(), device))
}

/// The log-probability of each choice, from its logit and what any mask adds to that.
pub(crate) fn choice_log_probs(logits: Tensor<2>, penalties: &Option<Tensor<2>>) -> Tensor<2> {
    log_softmax(penalties.iter().cloned().fold(logits, Tensor::add), 1)
}

/// What the action masks of some prepared observations add to their logits or action values.
pub fn penalties(
    distribution: &Distribution,
    prepared: &Batch,
    rows: impl ExactSizeIterator<Item = usize>,
    device: &Device,
) -> Option<Tensor<2>> {
    if prepared.layout().widths().ints == 0 {
        return None;
    }
    let width = distribution.head_width();
    let mut penalties = vec![0.0; rows.len() * width];
    for (row, own) in rows.zip(penalties.chunks_exact_mut(width)) {
        let mask = prepared.row(row).planes().ints;
        // Only an episode's last mask can be empty. Lowering every value would round them all
        // to the same, and a target would take the first action.
        if distribution.mask_allows_any(mask) {
            distribution.apply_mask(mask, own);
        }
    }
    Some(matrix(penalties, width, device))
}
