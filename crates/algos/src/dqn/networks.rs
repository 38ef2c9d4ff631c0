use std::sync::Arc;

use tolman_buffers::Samples;
use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Network, Optimized, OptimizerSpec, Target, matrix, read, state};
use tolman_policy::{Accelerator, Head, NetworkSpec, Op};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Model, Result, Setup};

use super::head::Estimates;
use crate::FineTuning;
use crate::fine_tuning::Anchor;
use crate::parts::{Loader, Replayed, penalties};

/// A Q-network with its target. Between uses, its weights carry no noise.
pub(crate) struct Networks {
    pub online: Optimized<Network>,
    pub target: Target<Network>,
    pub anchor: Option<Anchor<Network>>,
    pub estimates: Estimates,
    pub choices: Distribution,
    pub loader: Loader,
}
state!(Networks { online: "q_net", target: "q_net_target", anchor: "clone" });

impl Networks {
    pub fn new(
        network: Network,
        estimates: Estimates,
        optimizer: OptimizerSpec,
        loader: Loader,
        fine_tuning: &Option<FineTuning>,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let head = Head::Values { support: estimates.support, epsilon: 0.0 };
        Ok(Self {
            anchor: Anchor::new(fine_tuning, &network)?,
            target: Target::of(&network),
            online: Optimized::new(network, optimizer),
            choices: head.distribution(setup.actions)?,
            estimates,
            loader,
        })
    }

    /// What any action masks add to the present and the next values.
    pub fn masks(&self, batch: &Samples) -> [Option<Tensor<2>>; 2] {
        [&batch.obs, &batch.next_obs]
            .map(|obs| penalties(&self.choices, obs, 0..obs.rows(), &self.loader.device))
    }

    /// Each row's loss, and the [arranged](Estimates::arrange) outputs that it comes from.
    pub fn losses(
        &mut self,
        batch: &Replayed<'_>,
        next_masks: Option<Tensor<2>>,
        double_q: bool,
    ) -> (Tensor<2>, Tensor<3>) {
        let Self { online, target, estimates, .. } = self;
        let next = estimates.arrange(batch.infer_next(target));
        let chooser =
            if double_q { estimates.arrange(batch.infer_next(online)) } else { next.clone() };
        let values = next_masks.into_iter().fold(estimates.values(chooser), Tensor::add);
        let next = estimates.pick(next, values.argmax(1));

        let outputs = estimates.arrange(batch.forward(online));
        let taken = estimates.pick(outputs.clone(), batch.actions.clone().int());
        (estimates.losses(taken, next, batch), outputs)
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let graph = self.online.graph();
        let Estimates { support, actions, .. } = self.estimates;
        let outputs = actions * support.map_or(1, |support| support.atoms);
        let folded = graph.with_op(graph.last(), Op::Dense { outputs }).expect("it is no larger");
        NetworkSpec::new(folded, Head::Values { support, epsilon: 0.0 }, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        Anchor::acting(&self.anchor, &self.online).append_weights(weights);
        // The last layer's weights and bias are rows of outputs, and `fold` is linear.
        let graph = self.online.graph();
        let last_layer = weights.split_off(weights.len() - (graph.latent() + 1) * graph.outputs());
        let last_layer = matrix(last_layer, graph.outputs(), &Device::flex());
        weights.extend_from_slice(&read(&self.estimates.fold(last_layer)));
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let outputs = self.online.infer(&self.loader.observations(prepared));
        values.extend_from_slice(&read(&self.estimates.values(self.estimates.arrange(outputs))));
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
