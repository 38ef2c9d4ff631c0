use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::matrix;
use tolman_spaces::Batch;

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
