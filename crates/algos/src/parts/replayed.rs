use tolman_buffers::{Samples, Traces};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Input, Network, Observations, Packing, column, matrix, select_rows};
use tolman_spaces::transform::to_unit;
use tolman_spaces::{Batch, Rng};

use super::Loader;

/// A replayed minibatch, as tensors.
///
/// Networks run on it through its own methods, so that an update need not know whether they have
/// memory. If they do, each passes through whole sequences from zeros and a burn-in, as in R2D2
/// (Kapturowski and others, 2019).
#[derive(Debug)]
#[non_exhaustive]
pub struct Replayed<'a> {
    /// A choice's index from 0, or continuous elements on the scale where their bounds are ±1.
    pub actions: Tensor<2>,
    /// The discounted sum of each row's k rewards.
    pub rewards: Tensor<2>,
    /// γᵏ, or 0 after termination.
    pub discounts: Tensor<2>,
    /// What makes up for each row's priority.
    pub weights: Tensor<2>,
    pub(crate) seen: Seen<'a>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "an update has one, on its stack")]
pub(crate) enum Seen<'a> {
    Steps {
        obs: Observations,
        next_obs: Observations,
    },
    /// The lead-in is absent if every trace begins with its episode.
    Traces {
        traces: &'a Traces,
        lead_in: Option<Box<(Observations, Packing)>>,
        obs: Observations,
        packing: Packing,
    },
}

impl<'a> Replayed<'a> {
    /// Sends a minibatch, with its traces if it has any, to the device.
    pub fn new(samples: &Samples, traces: Option<&'a Traces>, loader: &Loader) -> Self {
        let seen = match traces {
            None => Seen::Steps {
                obs: loader.observations(&samples.obs),
                next_obs: loader.observations(&samples.next_obs),
            },
            Some(traces) => Seen::Traces {
                lead_in: (traces.lead_in.rows() > 0).then(|| {
                    Box::new((
                        loader.observations(&traces.lead_in),
                        Packing::new(&traces.lead_in_lengths),
                    ))
                }),
                obs: loader.observations(&traces.obs),
                packing: Packing::new(&traces.lengths),
                traces,
            },
        };
        Self {
            actions: actions(&samples.actions, &loader.device),
            rewards: column(samples.rewards.clone(), &loader.device),
            discounts: column(samples.discounts.clone(), &loader.device),
            weights: column(samples.weights.clone(), &loader.device),
            seen,
        }
    }

    /// A network's output in training, at each row's observation.
    pub fn forward(&self, network: &mut Network) -> Tensor<2> {
        let (input, rows) = self.input(network, false);
        rows.into_iter().fold(network.forward(input), select_rows)
    }

    /// The same with its weights held constant.
    pub fn infer(&self, network: &Network) -> Tensor<2> {
        let (input, rows) = self.input(network, false);
        rows.into_iter().fold(network.infer(input), select_rows)
    }

    /// That at the observation which each row's return bootstraps from.
    pub fn infer_next(&self, network: &Network) -> Tensor<2> {
        let (input, rows) = self.input(network, true);
        rows.into_iter().fold(network.infer(input), select_rows)
    }

    /// What a network runs on, and which rows of its output count if not all do.
    fn input(&self, network: &Network, is_next: bool) -> (Input<'_>, Option<&[usize]>) {
        match &self.seen {
            Seen::Steps { obs, next_obs } => (if is_next { next_obs } else { obs }.into(), None),
            Seen::Traces { traces, lead_in, obs, packing } => {
                let mut input = Input::from(obs);
                let width = network.graph().memory_width();
                if width > 0 {
                    let mut first = Tensor::zeros([traces.lengths.len(), width], network.device());
                    if let Some((obs, packing)) = lead_in.as_deref() {
                        first = network.remember(Input::from(obs).in_sequences(packing, first)).1;
                    }
                    input = input.in_sequences(packing, first);
                }
                (input, Some(if is_next { &traces.next_rows } else { &traces.rows }))
            }
        }
    }

    /// Each row's reward plus its discounted `future`, which may have several columns.
    pub fn bootstrap(&self, future: Tensor<2>) -> Tensor<2> {
        future * self.discounts.clone() + self.rewards.clone()
    }
}

pub(crate) fn actions(actions: &Batch, device: &Device) -> Tensor<2> {
    let mut elements = Vec::new();
    for action in (0..actions.rows()).map(|row| actions.row(row)) {
        for (leaf, index) in actions.layout().elements() {
            let value = action.element(leaf, index);
            let bounds = leaf.bounds(index);
            let is_choice = leaf.choices(index).is_some();
            elements.push(if is_choice { value - bounds.0 } else { to_unit(value, bounds) } as f32);
        }
    }
    let width = elements.len() / actions.rows();
    matrix(elements, width, device)
}

/// A matrix of standard normal draws.
pub fn normal_draws([rows, columns]: [usize; 2], rng: &mut Rng, device: &Device) -> Tensor<2> {
    matrix((0..rows * columns).map(|_| rng.normal() as f32).collect(), columns, device)
}
