use std::sync::Arc;

use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Device;
use tolman_nn::{Network, Optimized, Target, matrix, read, state};
use tolman_policy::{Accelerator, Head, NetworkSpec, Op};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Model};

use super::head::Estimates;
use crate::parts::Loader;

/// A Q-network with its target. Between uses, its weights carry no noise.
pub(crate) struct Networks {
    pub online: Optimized<Network>,
    pub target: Target<Network>,
    pub estimates: Estimates,
    pub choices: Distribution,
    pub loader: Loader,
}
state!(Networks { online: "q_net", target: "q_net_target" });

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let graph = self.online.graph();
        let Estimates { support, actions, .. } = self.estimates;
        let outputs = actions * support.map_or(1, |support| support.atoms);
        let folded = graph.with_op(graph.last(), Op::Dense { outputs }).expect("it is no larger");
        NetworkSpec::new(folded, Head::Values { support, epsilon: 0.0 }, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.online.append_weights(weights);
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
