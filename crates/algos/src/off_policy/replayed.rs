use tolman_buffers::Samples;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Observations, column, matrix};
use tolman_spaces::Rng;
use tolman_spaces::transform::to_unit;

use crate::inputs::Encoding;

/// A replayed minibatch, as tensors.
pub(crate) struct Replayed {
    pub obs: Observations,
    pub next_obs: Observations,
    pub steps: Transitions,
}

/// All of a minibatch but its observations.
pub(crate) struct Transitions {
    /// A choice's index from 0, or continuous elements on the scale where their bounds are ±1.
    pub actions: Tensor<2>,
    pub rewards: Tensor<2>,
    /// γᵏ, or 0 after termination.
    pub discounts: Tensor<2>,
    pub weights: Tensor<2>,
}

impl Replayed {
    pub fn new(samples: &Samples, encoding: &Encoding) -> Self {
        Self {
            obs: encoding.observations(&samples.obs),
            next_obs: encoding.observations(&samples.next_obs),
            steps: Transitions::new(samples, &encoding.device),
        }
    }
}

impl Transitions {
    /// Each row's reward plus its discounted `future`, which may have several columns.
    pub fn bootstrap(&self, future: Tensor<2>) -> Tensor<2> {
        future * self.discounts.clone() + self.rewards.clone()
    }

    pub fn new(samples: &Samples, device: &Device) -> Self {
        let actions = &samples.actions;
        let mut elements = Vec::new();
        for action in (0..actions.rows()).map(|row| actions.row(row)) {
            for (leaf, index) in actions.layout().elements() {
                let (value, bounds) = (action.element(leaf, index), leaf.bounds(index));
                elements.push(if leaf.choices(index).is_some() {
                    value - bounds.0
                } else {
                    to_unit(value, bounds)
                } as f32);
            }
        }
        let width = elements.len() / actions.rows();
        Self {
            actions: matrix(elements, width, device),
            rewards: column(samples.rewards.clone(), device),
            discounts: column(samples.discounts.clone(), device),
            weights: column(samples.weights.clone(), device),
        }
    }
}

/// A matrix of standard normal draws.
pub(crate) fn normal_draws(
    [rows, columns]: [usize; 2],
    rng: &mut Rng,
    device: &Device,
) -> Tensor<2> {
    matrix((0..rows * columns).map(|_| rng.normal() as f32).collect(), columns, device)
}
