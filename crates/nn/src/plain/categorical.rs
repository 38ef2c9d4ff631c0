//! Distributions over returns, of which a row may hold several side by side.

use burn::tensor::activation::{log_softmax, softmax};
use burn::tensor::{IndexingUpdateOp, Tensor};
use tolman_policy::Support;

use crate::matrix;

/// Rows × sets × atoms.
fn sets(logits: Tensor<2>, atoms: usize) -> Tensor<3> {
    let [rows, width] = logits.dims();
    logits.reshape([rows, width / atoms, atoms])
}

/// The support's returns as one row, on the device of `like`.
fn returns(support: Support, like: &Tensor<2>) -> Tensor<2> {
    matrix(support.returns().collect(), support.atoms, &like.device())
}

/// See [`ops::expectations`](crate::ops::expectations).
pub fn expectations(logits: Tensor<2>, support: Support) -> Tensor<2> {
    let returns = returns(support, &logits).unsqueeze::<3>();
    (softmax(sets(logits, support.atoms), 2) * returns).sum_dim(2).squeeze_dim(2)
}

/// See [`ops::cross_entropy`](crate::ops::cross_entropy).
pub fn cross_entropy(logits: Tensor<2>, targets: &Tensor<2>) -> Tensor<2> {
    let logs = log_softmax(sets(logits, targets.dims()[1]), 2);
    (logs * -targets.clone().unsqueeze_dim(1)).flatten::<2>(1, 2).sum_dim(1)
}

/// See [`ops::categorical_targets`](crate::ops::categorical_targets).
pub fn categorical_targets(
    logits: &Tensor<2>,
    rewards: &Tensor<2>,
    discounts: &Tensor<2>,
    support: Support,
) -> Tensor<2> {
    let (rows, atoms) = (logits.dims()[0], support.atoms);
    let logits = logits.clone().without_autodiff();
    let moved = returns(support, &logits) * discounts.clone() + rewards.clone();
    let least = expectations(logits.clone(), support).argmin(1);
    let least = least.reshape([rows, 1, 1]).expand([rows, 1, atoms]);
    let shares = softmax(sets(logits, atoms).gather(1, least).reshape([rows, atoms]), 1);

    let last = (atoms - 1) as f32;
    let place = ((moved - support.low) / support.spacing()).clamp(0.0, last);
    let below = place.clone().floor().clamp_max(last - 1.0);
    let upper_share = shares.clone() * (place - below.clone());
    let below = below.int();
    (shares.zeros_like())
        .scatter(1, below.clone(), shares - upper_share.clone(), IndexingUpdateOp::Add)
        .scatter(1, below + 1, upper_share, IndexingUpdateOp::Add)
}
