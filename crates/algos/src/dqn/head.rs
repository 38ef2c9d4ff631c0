use serde::{Deserialize, Serialize};
use tolman_nn::burn::tensor::{Int, Tensor};
use tolman_nn::ops;
use tolman_policy::Support;

use crate::parts::Replayed;

/// What a Q-network predicts of each action's return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ValueHead {
    /// Its mean.
    Scalar,
    /// The probabilities of evenly spaced returns, as in C51 (Bellemare, Dabney and Munos, 2017).
    Categorical,
    /// Its quantiles, as in QR-DQN (Dabney and others, 2018).
    Quantile,
    /// Any quantile that it is asked for, as in IQN (Dabney, Ostrovski, Silver and Munos, 2018).
    Implicit,
}

impl ValueHead {
    /// A row's priority from its loss: the size of the error for a mean, else the loss itself.
    pub(super) fn error_size(self, loss: f32) -> f32 {
        match self {
            Self::Scalar if loss <= 0.5 => (2.0 * loss).sqrt(),
            Self::Scalar => loss + 0.5,
            _ => loss,
        }
    }
}

/// The meaning of a Q-network's outputs: `atoms` numbers for each action, which with `dueling`
/// are advantages and follow those of the state's value.
#[derive(Clone, Copy)]
pub(crate) struct Estimates {
    pub head: ValueHead,
    pub support: Option<Support>,
    pub actions: usize,
    pub atoms: usize,
    pub dueling: bool,
}

impl Estimates {
    /// The mean return of each of so many actions.
    pub fn scalar(actions: usize) -> Self {
        Self { head: ValueHead::Scalar, support: None, actions, atoms: 1, dueling: false }
    }

    pub fn is_implicit(&self) -> bool {
        self.head == ValueHead::Implicit
    }

    pub fn outputs(&self) -> usize {
        (self.actions + usize::from(self.dueling)).saturating_mul(self.atoms)
    }

    /// A network's outputs as rows × actions × atoms.
    pub fn arrange(&self, outputs: Tensor<2>) -> Tensor<3> {
        let rows = outputs.dims()[0];
        let parts = outputs.reshape([rows, self.outputs() / self.atoms, self.atoms]);
        if !self.dueling {
            return parts;
        }
        let advantages = parts.clone().narrow(1, 1, self.actions);
        advantages.clone() + (parts.narrow(1, 0, 1) - advantages.mean_dim(1))
    }

    /// Each action's expected return.
    pub fn values(&self, arranged: Tensor<3>) -> Tensor<2> {
        match self.support {
            Some(support) => ops::expectations(arranged.flatten(1, 2), support),
            None => arranged.mean_dim(2).squeeze_dim(2),
        }
    }

    /// The atoms of one action in each row.
    pub fn pick(&self, arranged: Tensor<3>, actions: Tensor<2, Int>) -> Tensor<2> {
        let rows = actions.dims()[0];
        arranged
            .gather(1, actions.reshape([rows, 1, 1]).expand([rows, 1, self.atoms]))
            .reshape([rows, self.atoms])
    }

    /// Each row's loss, from the atoms of the action that was taken and of the best next one. If
    /// the former are quantiles, `fractions` says which.
    pub fn losses(
        &self,
        (taken, fractions): (Tensor<2>, &[f32]),
        next: Tensor<2>,
        batch: &Replayed<'_>,
    ) -> Tensor<2> {
        match (self.support, self.head) {
            (Some(support), _) => {
                let targets =
                    ops::categorical_targets(&next, &batch.rewards, &batch.discounts, support);
                ops::cross_entropy(taken, &targets)
            }
            (None, ValueHead::Quantile | ValueHead::Implicit) => {
                ops::quantile_huber(taken, fractions, &batch.bootstrap(next))
            }
            (None, _) => ops::huber(taken, &batch.bootstrap(next), 1.0),
        }
    }

    /// What acting needs of the outputs, as a linear map: the value of each action, or for a
    /// categorical head its logits. Applied to the last layer's weights, it gives a plain network.
    pub fn fold(&self, outputs: Tensor<2>) -> Tensor<2> {
        let atoms = if self.is_implicit() { 1 } else { self.atoms };
        let arranged = Self { atoms, ..*self }.arrange(outputs);
        if self.support.is_some() { arranged.flatten(1, 2) } else { self.values(arranged) }
    }
}

#[cfg(test)]
mod tests {
    use tolman_nn::burn::tensor::Device;
    use tolman_nn::{matrix, read};

    use super::*;

    #[test]
    fn dueling_adds_centred_advantages_to_the_value() {
        let estimates = Estimates {
            head: ValueHead::Quantile,
            support: None,
            actions: 2,
            atoms: 2,
            dueling: true,
        };
        let outputs = matrix(vec![10.0, 20.0, 1.0, 0.0, 3.0, 8.0], 6, &Device::flex());
        assert_eq!(*read(&estimates.arrange(outputs.clone())), [9.0, 16.0, 11.0, 24.0]);
        assert_eq!(*read(&estimates.fold(outputs)), [12.5, 17.5]);
    }

    #[test]
    fn a_scalar_heads_priority_is_the_size_of_its_error() {
        assert_eq!([0.125, 2.5].map(|huber| ValueHead::Scalar.error_size(huber)), [0.5, 3.0]);
    }
}
