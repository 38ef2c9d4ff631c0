use tolman_distributions::Distribution;
use tolman_distributions::tensor::{self, SdeRows};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Network, Observations, Parameter, Rows, ops, read_into, state};
use tolman_policy::{Head, NetworkSpec};
use tolman_spaces::Rng;
use tolman_train::{Means, Result};

use crate::parts::{Replayed, log_exp, normal_draws};

/// A squashed Gaussian policy whose samples pass gradient to its weights.
#[derive(Clone)]
pub(super) struct SoftActor {
    network: Network,
    /// gSDE's parameters, if it is on.
    log_std: Option<Parameter>,
    head: Head,
    distribution: Distribution,
}
state!(SoftActor { network: "actor", log_std: "log_std" });

impl SoftActor {
    pub fn new(
        mut network: Network,
        head: Head,
        distribution: Distribution,
        log_std_init: f32,
    ) -> Result<Self> {
        let count = head.parameters(network.graph().latent(), distribution.gaussians());
        let log_std =
            (count > 0).then(|| Parameter::new(vec![log_std_init; count], network.device()));
        if head.sde().is_some() {
            network.show_latent()?;
        }
        Ok(Self { network, log_std, head, distribution })
    }

    /// Standard normal draws for two batches of `rows`. With gSDE, both are one noise matrix.
    pub fn draws(&self, rows: usize, rng: &mut Rng) -> [Tensor<2>; 2] {
        let gaussians = self.distribution.gaussians();
        let device = self.network.device();
        if self.log_std.is_none() {
            return [(); 2].map(|()| normal_draws([rows, gaussians], rng, device));
        }
        let matrix = normal_draws([self.network.graph().latent(), gaussians], rng, device);
        [matrix.clone(), matrix]
    }

    /// Actions in `[-1, 1]` and their log-probabilities, through which the weights get a gradient.
    pub fn forward(&mut self, batch: &Replayed<'_>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let result = batch.forward(&mut self.network);
        self.sample(result, Parameter::tracked, draws)
    }

    /// The same outside the graph.
    pub fn infer(&self, batch: &Replayed<'_>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        self.sample(batch.infer(&self.network), Parameter::frozen, draws)
    }

    /// That at the next observations.
    pub fn infer_next(&self, batch: &Replayed<'_>, draws: &Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        self.sample(batch.infer_next(&self.network), Parameter::frozen, draws)
    }

    /// The most likely actions.
    pub fn mode(&self, obs: &Observations) -> Tensor<2> {
        self.limit(self.network.infer(obs).narrow(1, 0, self.distribution.gaussians())).tanh()
    }

    fn sample(
        &self,
        result: Tensor<2>,
        values: fn(&Parameter) -> Tensor<1>,
        draws: &Tensor<2>,
    ) -> (Tensor<2>, Tensor<2>) {
        let (head, latent) = self.network.split(result);
        let (Some(sde), Some(log_std), Some(latent)) = (self.head.sde(), &self.log_std, latent)
        else {
            return ops::squashed_gaussian(head, draws);
        };
        let sde = SdeRows::new(&sde, latent, values(log_std), self.distribution.gaussians());
        let rows = Rows { head: self.limit(head), log_std: Some(sde.log_std()) };
        let samples = rows.head.clone() + sde.noise(draws.clone());
        (samples.clone().tanh(), tensor::log_prob(&self.distribution, &rows, &samples))
    }

    fn limit(&self, means: Tensor<2>) -> Tensor<2> {
        match self.head {
            Head::Sde { clip_mean: Some(limit), .. } => means.clamp(-limit, limit),
            _ => means,
        }
    }

    pub fn report(&self, means: &mut Means) {
        self.log_std.iter().for_each(|log_std| log_exp(means, "train/std", log_std.frozen()));
    }

    pub fn network_spec(&self, scale_images: bool) -> NetworkSpec {
        NetworkSpec::new(self.network.graph().clone(), self.head, scale_images)
    }

    pub fn append_weights(&self, weights: &mut Vec<f32>) {
        let log_std = self.log_std.as_ref().map(Parameter::frozen);
        read_into(weights, [self.network.weights()].into_iter().chain(log_std));
    }
}
