//! An acting network on a device.

use std::sync::Arc;

use burn::tensor::{Device, Tensor};
use tolman_policy::{Accelerator, NetworkSpec};
use tolman_spaces::Batch;

use crate::host::vector;
use crate::ops::{Ran, Weights};
use crate::{Input, Network, Observations, Packing, Result, matrix, read_into};

/// What runs an acting network on a device, once it is given weights.
pub fn accelerator(spec: NetworkSpec, device: &Device) -> Result<Arc<dyn Accelerator>> {
    let mut network = Network::without_weights(spec.graph, device);
    network.show_latent()?;
    let weights = network.parameter.frozen();
    Ok(Arc::new(OnDevice { network: network.into(), weights, scale_images: spec.scale_images }))
}

#[derive(Clone, Debug)]
struct OnDevice {
    network: Arc<Network>,
    weights: Tensor<1>,
    scale_images: bool,
}

impl Accelerator for OnDevice {
    fn with_weights(&self, weights: &[f32]) -> Arc<dyn Accelerator> {
        Arc::new(Self { weights: vector(weights.to_vec(), self.network.device()), ..self.clone() })
    }

    fn forward(&self, prepared: &Batch, states: Vec<f32>, results: &mut Vec<f32>) {
        let device = self.network.device();
        let width = self.network.graph().memory_width();
        let observations = Observations::new(prepared, self.scale_images, device);
        let packing = Packing::new(&vec![1; prepared.rows()]);
        let mut input = Input::from(&observations);
        if width > 0 {
            input = input.in_sequences(&packing, matrix(states, width, device));
        }
        let weights = Weights::new(self.weights.clone());
        let Ran { output, memory, .. } = self.network.run(vec![weights], input, width > 0);
        let (outputs, latents) = self.network.split(output);
        read_into(results, [latents, Some(outputs), memory].into_iter().flatten());
    }
}
