use serde::{Deserialize, Serialize};
use tolman_nn::burn::tensor::activation::{log_softmax, softmax};
use tolman_nn::burn::tensor::{IndexingUpdateOp, Int, Tensor};
use tolman_nn::{matrix, ops};
use tolman_policy::Support;

use crate::off_policy::quantile_fractions;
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
            Some(support) => {
                let returns = returns(support, &arranged).unsqueeze::<3>();
                (softmax(arranged, 2) * returns).sum_dim(2)
            }
            None => arranged.mean_dim(2),
        }
        .squeeze_dim(2)
    }

    /// The atoms of one action in each row.
    pub fn pick(&self, arranged: Tensor<3>, actions: Tensor<2, Int>) -> Tensor<2> {
        let rows = actions.dims()[0];
        arranged
            .gather(1, actions.reshape([rows, 1, 1]).expand([rows, 1, self.atoms]))
            .reshape([rows, self.atoms])
    }

    /// Each row's loss, from the atoms of the action that was taken and of the best next one.
    pub fn losses(&self, taken: Tensor<2>, next: Tensor<2>, batch: &Replayed<'_>) -> Tensor<2> {
        match (self.support, self.head) {
            (Some(support), _) => {
                let shifted = batch.bootstrap(returns(support, &next));
                (log_softmax(taken, 1) * -project(softmax(next, 1), shifted, support)).sum_dim(1)
            }
            (None, ValueHead::Quantile) => {
                ops::quantile_huber(taken, &quantile_fractions(self.atoms), &batch.bootstrap(next))
            }
            (None, _) => ops::huber(taken, &batch.bootstrap(next), 1.0),
        }
    }

    /// What acting needs of the outputs, as a linear map: the value of each action, or for a
    /// categorical head its logits. Applied to the last layer's weights, it gives a plain network.
    pub fn fold(&self, outputs: Tensor<2>) -> Tensor<2> {
        let arranged = self.arrange(outputs);
        if self.support.is_some() { arranged.flatten(1, 2) } else { self.values(arranged) }
    }
}

/// The support's returns as one row, on the device of `like`.
fn returns<const D: usize>(support: Support, like: &Tensor<D>) -> Tensor<2> {
    matrix(support.returns().collect(), support.atoms, &like.device())
}

/// Shares the probability of each of `returns` between the two nearest atoms of the support.
fn project(probabilities: Tensor<2>, returns: Tensor<2>, support: Support) -> Tensor<2> {
    let last = (support.atoms - 1) as f32;
    let position = ((returns - support.low) / support.spacing()).clamp(0.0, last);
    let below = position.clone().floor().clamp_max(last - 1.0);
    let upper_share = probabilities.clone() * (position - below.clone());
    let below = below.int();
    (probabilities.zeros_like())
        .scatter(1, below.clone(), probabilities - upper_share.clone(), IndexingUpdateOp::Add)
        .scatter(1, below + 1, upper_share, IndexingUpdateOp::Add)
}

#[cfg(test)]
mod tests {
    use tolman_nn::burn::tensor::Device;
    use tolman_nn::read;

    use super::*;

    #[test]
    fn projection_splits_mass_between_neighbours_and_keeps_it_at_the_ends() {
        let row = |values: [f32; 4]| matrix(values.to_vec(), 4, &Device::flex());
        let support = Support { atoms: 4, low: -2.0, high: 4.0 };
        let probabilities = row([0.125, 0.25, 0.5, 0.125]);
        assert_eq!(
            *read(&project(probabilities, row([-9.0, 0.0, 0.5, 4.0]), support)),
            [0.125, 0.625, 0.125, 0.125]
        );
    }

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
