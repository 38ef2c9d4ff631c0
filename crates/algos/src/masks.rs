use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::matrix;
use tolman_spaces::Batch;

/// What the action masks of some prepared observations add to their logits or action values.
pub(crate) fn penalties(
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
        distribution.apply_mask(prepared.row(row).planes().ints, own);
    }
    Some(matrix(penalties, width, device))
}
