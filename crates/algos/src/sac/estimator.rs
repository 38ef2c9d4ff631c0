//! What SAC's critics predict, which is all that tells TQC from SAC.

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::ops;

use crate::off_policy::{error_size, quantile_fractions};

/// Log-probabilities, and the factor with which they are taken from values.
type Penalty = (Tensor<2>, f32);

/// A way to estimate returns with several critics, and to counter their overestimation.
pub(super) trait Estimator: Send {
    /// How many numbers each critic puts out.
    fn outputs(&self) -> usize;

    /// Pessimistic soft values for the targets, from the target critics' outputs.
    fn soft_targets(&self, outputs: Tensor<2>, penalty: Penalty) -> Tensor<2>;

    /// The soft value that the actor climbs.
    fn soft_values(&self, outputs: Tensor<2>, penalty: Penalty) -> Tensor<2>;

    /// The critics' loss on each row.
    fn losses(&self, outputs: Tensor<2>, targets: &Tensor<2>) -> Tensor<2>;

    /// A row's priority, from its loss.
    fn priority(&self, loss: f32) -> f32;
}

/// SAC: each critic predicts the mean, and the least of them counts.
pub(super) struct Least {
    pub n_critics: usize,
}

impl Estimator for Least {
    fn outputs(&self) -> usize {
        1
    }

    fn soft_targets(&self, outputs: Tensor<2>, penalty: Penalty) -> Tensor<2> {
        self.soft_values(outputs, penalty)
    }

    fn soft_values(&self, outputs: Tensor<2>, (log_probs, alpha): Penalty) -> Tensor<2> {
        ops::soft_minimum(outputs, log_probs, alpha)
    }

    fn losses(&self, outputs: Tensor<2>, targets: &Tensor<2>) -> Tensor<2> {
        ops::huber(outputs, targets, f32::INFINITY)
    }

    fn priority(&self, loss: f32) -> f32 {
        error_size(loss, self.n_critics)
    }
}

/// TQC: each critic predicts quantiles, and the targets drop the highest of them all.
pub(super) struct Truncated {
    pub n_critics: usize,
    pub quantiles: usize,
    pub dropped_per_critic: usize,
}

impl Estimator for Truncated {
    fn outputs(&self) -> usize {
        self.quantiles
    }

    fn soft_targets(&self, outputs: Tensor<2>, (log_probs, alpha): Penalty) -> Tensor<2> {
        let kept = (self.quantiles - self.dropped_per_critic) * self.n_critics;
        ops::sorted(outputs).narrow(1, 0, kept) - log_probs * alpha
    }

    fn soft_values(&self, outputs: Tensor<2>, (log_probs, alpha): Penalty) -> Tensor<2> {
        ops::soft_minimum(outputs.mean_dim(1), log_probs, alpha)
    }

    fn losses(&self, outputs: Tensor<2>, targets: &Tensor<2>) -> Tensor<2> {
        let fractions = quantile_fractions(self.quantiles).repeat(self.n_critics);
        ops::quantile_huber(outputs, &fractions, targets) / fractions.len() as f32
    }

    fn priority(&self, loss: f32) -> f32 {
        loss
    }
}
