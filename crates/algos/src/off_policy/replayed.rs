use tolman_buffers::Samples;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{column, matrix};
use tolman_spaces::transform::{features, to_unit};
use tolman_spaces::{Batch, Rng};

/// A replayed minibatch, as tensors.
pub(crate) struct Replayed {
    pub obs: Tensor<2>,
    /// A choice's index from 0, or continuous elements on the scale where their bounds are ±1.
    pub actions: Tensor<2>,
    pub rewards: Tensor<2>,
    /// γᵏ, or 0 after termination.
    pub discounts: Tensor<2>,
    pub next_obs: Tensor<2>,
    /// With action masks, what those of `next_obs` add to the value of each action.
    pub next_penalties: Option<Tensor<2>>,
    pub weights: Tensor<2>,
}

impl Replayed {
    /// Each row's reward plus its discounted `future`, which may have several columns.
    pub fn bootstrap(&self, future: Tensor<2>) -> Tensor<2> {
        future * self.discounts.clone() + self.rewards.clone()
    }
}

/// How batches become tensors.
#[derive(Clone)]
pub(crate) struct Encoding {
    pub scale_images: bool,
    pub device: Device,
}

impl Encoding {
    pub fn new(scale_images: bool) -> Self {
        Self { scale_images, device: Device::flex() }
    }

    pub fn observations(&self, prepared: &Batch) -> Tensor<2> {
        let values =
            features(prepared, 0..prepared.rows(), self.scale_images, &mut Vec::new()).to_vec();
        let width = values.len() / prepared.rows().max(1);
        matrix(values, width.max(1), &self.device)
    }

    pub fn minibatch(&self, samples: &Samples) -> Replayed {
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
        Replayed {
            obs: self.observations(&samples.obs),
            actions: matrix(elements, width, &self.device),
            rewards: column(samples.rewards.clone(), &self.device),
            discounts: column(samples.discounts.clone(), &self.device),
            next_obs: self.observations(&samples.next_obs),
            next_penalties: None,
            weights: column(samples.weights.clone(), &self.device),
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
