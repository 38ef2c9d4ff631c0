use tolman_distributions::Distribution;
use tolman_distributions::tensor::{self, SdeRows};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    Observations, Optimizer, OptimizerSpec, Outputs, Parameter, Rows, add_result_to_mean, ops,
};
use tolman_policy::{Head, NetworkSpec};
use tolman_spaces::Rng;
use tolman_store::{Reader, Writer};
use tolman_train::{Means, Result};

use crate::off_policy::{Network, normal_draws};
use crate::sde::mean_std;

/// A squashed Gaussian policy whose samples pass gradient to its weights, with its optimizer.
pub(crate) struct SoftActor {
    pub network: Network,
    /// gSDE's parameters, if it is on.
    pub log_std: Option<Parameter>,
    optimizer: Optimizer,
    head: Head,
    distribution: Distribution,
}

fn parameters<'a>(
    network: &'a mut Network,
    log_std: &'a mut Option<Parameter>,
) -> Vec<&'a mut Parameter> {
    network.parameters_mut().chain(log_std).collect()
}

impl SoftActor {
    pub fn new(
        mut network: Network,
        head: Head,
        distribution: Distribution,
        log_std_init: f32,
        optimizer: OptimizerSpec,
        device: &Device,
    ) -> Self {
        let count = head.parameters(network.stack.spec().latent(), distribution.gaussians());
        let mut log_std = (count > 0).then(|| Parameter::new(vec![log_std_init; count], device));
        let optimizer = Optimizer::new(optimizer, &parameters(&mut network, &mut log_std));
        Self { network, log_std, optimizer, head, distribution }
    }

    /// Standard normal draws for two batches of `rows`. With gSDE, both are one noise matrix.
    pub fn draws(&self, rows: usize, rng: &mut Rng, device: &Device) -> [Tensor<2>; 2] {
        let gaussians = self.distribution.gaussians();
        if self.log_std.is_none() {
            return [(); 2].map(|()| normal_draws([rows, gaussians], rng, device));
        }
        let matrix = normal_draws([self.network.stack.spec().latent(), gaussians], rng, device);
        [matrix.clone(), matrix]
    }

    /// Actions in `[-1, 1]` and their log-probabilities, through which the weights get a gradient.
    pub fn forward(&mut self, obs: &Observations, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let outputs = self.network.forward(obs);
        self.sample(outputs, Parameter::tracked, draws)
    }

    /// The same, outside the graph.
    pub fn infer(&self, obs: &Observations, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        self.sample(self.network.infer(obs), Parameter::frozen, draws)
    }

    /// The most likely actions.
    pub fn mode(&self, obs: &Observations) -> Tensor<2> {
        self.limit(self.network.infer(obs).head).narrow(1, 0, self.distribution.gaussians()).tanh()
    }

    fn sample(
        &self,
        outputs: Outputs,
        values: fn(&Parameter) -> Tensor<1>,
        draws: &Tensor<2>,
    ) -> (Tensor<2>, Tensor<2>) {
        let (Some(sde), Some(log_std), Some(latent)) =
            (self.head.sde(), &self.log_std, outputs.latent)
        else {
            return ops::squashed_gaussian(outputs.head, draws);
        };
        let sde = SdeRows::new(&sde, latent, values(log_std), self.distribution.gaussians());
        let rows = Rows { head: self.limit(outputs.head), log_std: Some(sde.log_std()) };
        let samples = rows.head.clone() + sde.noise(draws.clone());
        (samples.clone().tanh(), tensor::log_prob(&self.distribution, &rows, &samples))
    }

    fn limit(&self, means: Tensor<2>) -> Tensor<2> {
        match self.head {
            Head::Sde { clip_mean: Some(limit), .. } => means.clamp(-limit, limit),
            _ => means,
        }
    }

    pub fn descend(&mut self, loss: Tensor<1>, learning_rate: f64) -> Result<()> {
        let parameters = &mut parameters(&mut self.network, &mut self.log_std);
        self.optimizer.step(loss, parameters, learning_rate, f64::INFINITY)
    }

    pub fn report(&self, means: &mut Means) {
        if let Some(log_std) = self.log_std.as_ref().map(Parameter::frozen) {
            add_result_to_mean(means, "train/std", &log_std.device(), move || {
                mean_std(&log_std).into()
            });
        }
    }

    pub fn network_spec(&self, scale_images: bool) -> NetworkSpec {
        self.network.trunk.describe(self.network.stack.spec().clone(), self.head, scale_images)
    }

    pub fn weights(&self, weights: &mut Vec<f32>) {
        self.network.plain_weights(weights);
        self.log_std.iter().for_each(|log_std| weights.extend_from_slice(&log_std.values()));
    }

    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.network.write(file)?;
        self.log_std.iter().try_for_each(|log_std| log_std.write(file))?;
        self.optimizer.write(file)
    }

    pub fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.network.read(file)?;
        self.log_std.iter_mut().try_for_each(|log_std| log_std.read(file))?;
        self.optimizer.read(file)
    }
}
