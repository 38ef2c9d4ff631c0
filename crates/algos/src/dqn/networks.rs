use std::sync::Arc;

use tolman_buffers::Samples;
use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Optimized, OptimizerSpec, Target, matrix, read, state};
use tolman_policy::{Accelerator, Head, NetworkSpec, Op};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Model, Result, Setup};

use super::{Estimates, QNetwork};
use crate::FineTuning;
use crate::curiosity::Distillation;
use crate::fine_tuning::Anchor;
use crate::parts::{Loader, Replayed, both_penalties};

/// A Q-network with its target. Between uses, its weights carry no noise.
pub(crate) struct Networks {
    pub online: Optimized<QNetwork>,
    pub target: Target<QNetwork>,
    pub anchor: Option<Anchor<QNetwork>>,
    pub curiosity: Option<Distillation>,
    pub estimates: Estimates,
    pub choices: Distribution,
    pub loader: Loader,
}
state!(Networks {
    online: "q_net",
    target: "q_net_target",
    anchor: "clone",
    curiosity: "curiosity"
});

impl Networks {
    pub fn new(
        network: QNetwork,
        estimates: Estimates,
        optimizer: OptimizerSpec,
        loader: Loader,
        fine_tuning: &Option<FineTuning>,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let head = Head::Values { support: estimates.support, epsilon: 0.0 };
        Ok(Self {
            anchor: Anchor::new(fine_tuning, &network)?,
            curiosity: None,
            target: Target::of(&network),
            online: Optimized::new(network, optimizer),
            choices: head.distribution(setup.actions)?,
            estimates,
            loader,
        })
    }

    /// What any action masks add to the present and the next values.
    pub fn masks(&self, batch: &Samples) -> [Option<Tensor<2>>; 2] {
        both_penalties(&self.choices, batch, &self.loader.device)
    }

    /// Each row's loss, and the [arranged](Estimates::arrange) outputs that it comes from.
    pub fn losses(
        &mut self,
        batch: &Replayed<'_>,
        next_masks: Option<Tensor<2>>,
        double_q: bool,
    ) -> (Tensor<2>, Tensor<3>) {
        let Self { online, target, estimates, .. } = self;
        let next = estimates.arrange(target.infer_next(batch));
        let chooser =
            if double_q { estimates.arrange(online.infer_next(batch)) } else { next.clone() };
        let values = next_masks.into_iter().fold(estimates.values(chooser), Tensor::add);
        let next = estimates.pick(next, values.argmax(1));

        let outputs = estimates.arrange(online.forward(batch));
        let taken = estimates.pick(outputs.clone(), batch.actions.clone().int());
        (estimates.losses((taken, &online.fractions), next, batch), outputs)
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let graph = self.online.acting_graph().expect("it was checked");
        let Estimates { support, actions, .. } = self.estimates;
        let outputs = actions * support.map_or(1, |support| support.atoms);
        let folded = graph.with_op(graph.last(), Op::Dense { outputs }).expect("it is no larger");
        NetworkSpec::new(folded, Head::Values { support, epsilon: 0.0 }, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        Anchor::acting(&self.anchor, &self.online).append_weights(weights);
        // The last layer's weights and bias are rows of outputs, and `fold` is linear.
        let [inputs, outputs] = self.online.last_layer();
        let last_layer = weights.split_off(weights.len() - (inputs + 1) * outputs);
        let last_layer = matrix(last_layer, outputs, &Device::flex());
        weights.extend_from_slice(&read(&self.estimates.fold(last_layer)));
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let outputs = self.online.infer_first(&self.loader.observations(prepared));
        values.extend_from_slice(&read(&self.estimates.values(self.estimates.arrange(outputs))));
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
