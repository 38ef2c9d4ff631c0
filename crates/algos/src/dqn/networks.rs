use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Optimizer, OptimizerSpec, Packing, matrix, read};
use tolman_policy::{Head, NetworkSpec, Visitor};
use tolman_spaces::Batch;
use tolman_store::{Reader, Writer};
use tolman_train::{DeviceKind, Model, Result};

use super::head::Estimates;
use crate::inputs::Encoding;
use crate::off_policy::Network;

/// A Q-network with its target and its optimizer. Between uses, its weights carry no noise.
pub(crate) struct Networks {
    pub online: Network,
    pub target: Network,
    pub estimates: Estimates,
    pub choices: Distribution,
    pub encoding: Encoding,
    optimizer: Optimizer,
}

impl Networks {
    pub fn new(
        mut online: Network,
        estimates: Estimates,
        choices: Distribution,
        optimizer: OptimizerSpec,
        encoding: Encoding,
    ) -> Self {
        let optimizer = Optimizer::new(optimizer, &online.parameters_mut().collect::<Vec<_>>());
        Self { target: online.clone(), online, estimates, choices, encoding, optimizer }
    }

    pub fn descend(
        &mut self,
        loss: Tensor<1>,
        learning_rate: f64,
        max_grad_norm: f64,
    ) -> Result<()> {
        let parameters = &mut self.online.parameters_mut().collect::<Vec<_>>();
        self.optimizer.step(loss, parameters, learning_rate, max_grad_norm)
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let (mut mlp, Estimates { support, actions, .. }) =
            (self.online.stack.spec().clone(), self.estimates);
        mlp.sizes.pop();
        mlp.sizes.push(actions * support.map_or(1, |support| support.atoms));
        self.online.trunk.describe(
            mlp,
            Head::Values { support, epsilon: 0.0 },
            self.encoding.scale_images,
        )
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.online.plain_weights(weights);
        // The last layer's weights and bias are rows of outputs, and `fold` is linear.
        let spec = self.online.stack.spec();
        let last_layer = weights.split_off(weights.len() - (spec.latent() + 1) * spec.outputs());
        weights.extend_from_slice(&read(&self.estimates.fold(matrix(
            last_layer,
            spec.outputs(),
            &self.encoding.device,
        ))));
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let Network { trunk, stack } = &self.online;
        let mut features = trunk.encoder.infer(&self.encoding.observations(prepared));
        if let Some(memory) = &trunk.memory {
            let zeros = Tensor::zeros(
                [prepared.rows(), memory.spec().memory_width()],
                &self.encoding.device,
            );
            features = memory.infer(features, &Packing::new(&vec![1; prepared.rows()]), &zeros).0;
        }
        let outputs = stack.infer(features).head;
        values.extend_from_slice(&read(&self.estimates.values(self.estimates.arrange(outputs))));
    }

    fn device(&self) -> DeviceKind {
        self.encoding.kind
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) {
        self.online.visit("q_net", visit);
        self.target.visit("q_net_target", visit);
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.online.write(file)?;
        self.target.write(file)?;
        self.optimizer.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.online.read(file)?;
        self.target.read(file)?;
        self.optimizer.read(file)
    }
}
