//! What critics predict, and how their overestimation is countered.

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::ops;
use tolman_policy::Support;

use crate::off_policy::quantile_fractions;
use crate::parts::Replayed;

/// Log-probabilities, and the factor with which they are taken from values.
pub(crate) type Penalty = (Tensor<2>, f32);

/// A way to estimate returns with several critics.
#[derive(Clone, Copy)]
pub(crate) enum Estimator {
    /// SAC and TD3: each critic predicts the mean, and the least of them counts.
    Least,
    /// TQC: each predicts quantiles, and the targets drop the highest of them all.
    Truncated { quantiles: usize, dropped_per_critic: usize },
    /// XQC: each weighs some returns, and the one with the least mean counts.
    Categorical(Support),
}

impl Estimator {
    /// How many numbers each critic puts out.
    pub fn outputs(self) -> usize {
        match self {
            Self::Least => 1,
            Self::Truncated { quantiles, .. } => quantiles,
            Self::Categorical(support) => support.atoms,
        }
    }

    /// Pessimistic targets, from the critics' outputs at the next observations. The penalty is part
    /// of the future, so the discount covers it.
    pub fn targets(self, next: Tensor<2>, penalty: Penalty, batch: &Replayed<'_>) -> Tensor<2> {
        match self {
            Self::Least => batch.bootstrap(self.soft_values(next, penalty)),
            Self::Truncated { quantiles, dropped_per_critic } => {
                let kept = next.dims()[1] / quantiles * (quantiles - dropped_per_critic);
                batch.bootstrap(ops::sorted(next).narrow(1, 0, kept) - penalty.0 * penalty.1)
            }
            Self::Categorical(support) => {
                let rewards = batch.bootstrap(penalty.0 * -penalty.1);
                ops::categorical_targets(&next, &rewards, &batch.discounts, support)
            }
        }
    }

    /// The value that the actor climbs.
    pub fn soft_values(self, outputs: Tensor<2>, (log_probs, alpha): Penalty) -> Tensor<2> {
        let values = match self {
            Self::Least => outputs,
            Self::Truncated { .. } => outputs.mean_dim(1),
            Self::Categorical(support) => ops::expectations(outputs, support),
        };
        ops::soft_minimum(values, log_probs, alpha)
    }

    /// The critics' loss on each row.
    pub fn losses(self, outputs: Tensor<2>, targets: &Tensor<2>) -> Tensor<2> {
        match self {
            Self::Least => ops::huber(outputs, targets, f32::INFINITY),
            Self::Truncated { quantiles, .. } => {
                let fractions = quantile_fractions(quantiles).repeat(outputs.dims()[1] / quantiles);
                ops::quantile_huber(outputs, &fractions, targets) / fractions.len() as f32
            }
            Self::Categorical(_) => ops::cross_entropy(outputs, targets),
        }
    }

    /// A row's priority: for means, the root mean square of the errors, and else the loss itself.
    pub fn priority(self, loss: f32, n_critics: usize) -> f32 {
        match self {
            Self::Least => (2.0 * loss / n_critics as f32).sqrt(),
            Self::Truncated { .. } | Self::Categorical(_) => loss,
        }
    }
}
