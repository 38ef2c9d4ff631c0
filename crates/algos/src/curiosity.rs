//! Random network distillation (Burda and others, 2019): a bonus for observations on which one
//! network has not yet learned to copy another, whose weights are random and fixed.

use tolman_buffers::Rollout;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    Init, Network, Observations, Optimized, OptimizerSpec, Parameter, Rowwise, Target, read_into,
    state,
};
use tolman_policy::{Activation, MlpSpec};
use tolman_spaces::{Rng, Stream};
use tolman_train::{Means, Result, Setup, check};

use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Loader, log_loss};
use crate::settings::settings;

/// The most standard deviations of an input, as in the paper, and of an error.
const LIMIT: f32 = 5.0;
/// About how many of the latest errors set the bonuses' scale. The first are thousands of times the
/// later ones, and over a whole run would drown them.
const ERROR_ROWS: u64 = 2000;

settings! {
    /// A bonus for observations that are new: a run file's `params.curiosity`. Only learning sees
    /// it, so logged and evaluated returns stay the task's own.
    Curiosity {
        /// The bonus for an error that is one standard deviation above the mean.
        coef: f64 = 0.01,
        /// The widths of both networks' hidden layers.
        net_arch: Vec<usize> = vec![64, 64],
        /// How many numbers the one copies of the other.
        features_dim: usize = 32,
        /// The step size of the one that learns.
        learning_rate: f64 = 1e-3,
    }
}

/// The two networks, and the statistics of their inputs and errors.
#[derive(Debug)]
pub(crate) struct Distillation {
    coef: f64,
    learning_rate: f64,
    target: Target<Network>,
    predictor: Optimized<Network>,
    /// Fixed random layers tell inputs apart only if those are standardised, whatever the policy sees.
    inputs: Moments,
    errors: Moments,
}
state!(Distillation {
    target: "target",
    predictor: "predictor",
    inputs: "inputs",
    errors: "errors"
});

impl Distillation {
    pub fn new(
        settings: &Option<Curiosity>,
        loader: &Loader,
        setup: &Setup<'_>,
    ) -> Result<Option<Self>> {
        let Some(Curiosity { coef, net_arch, features_dim, learning_rate }) = settings.clone()
        else {
            return Ok(None);
        };
        check::non_negative("curiosity.coef", coef)?;
        check::count("curiosity.features_dim", features_dim as u64)?;
        check::non_negative("curiosity.learning_rate", learning_rate)?;
        let width = setup.observations.features();
        let graph: tolman_policy::Graph =
            MlpSpec::new(width, &net_arch, features_dim, Activation::Relu).try_into()?;
        setup.reserve_weights(graph.parameters().saturating_mul(2))?;
        // A stream of its own leaves the policy's first weights as they are without curiosity.
        let mut rng = Rng::stream(setup.seed, Stream::Weights, 1);
        // With biases of 0, they would be linear along each ray, and see nothing new further out.
        let init = Init::Uniform;
        let mut network = || Network::new(graph.clone(), init, &mut rng, &loader.device);
        Ok(Some(Self {
            coef,
            learning_rate,
            target: Target::of(&network()?),
            predictor: Optimized::new(network()?, OptimizerSpec::adam(TORCH_EPSILON)),
            inputs: Moments::new(width, &loader.device),
            errors: Moments::new(1, &loader.device),
        }))
    }

    /// Learns from some observations, and returns the bonus that each had before.
    pub fn learn(&mut self, obs: &Observations, means: &mut Means) -> Result<Tensor<2>> {
        let flat = obs.flat();
        self.inputs.add(flat.clone());
        let inputs = self.inputs.standardized(flat);
        let differences = self.predictor.forward(inputs.clone()) - self.target.infer(inputs);
        let errors = differences.clone().without_autodiff().square().mean_dim(1);
        let loss = Rowwise::new(differences).square().mean();
        log_loss(means, "train/curiosity_loss", &loss);
        self.predictor.descend(loss, self.learning_rate, f64::INFINITY)?;

        self.errors.count = self.errors.count.min(ERROR_ROWS);
        self.errors.add(errors.clone() - errors.clone().mean_dim(0));
        Ok(self.bonuses(errors))
    }

    /// Adds the bonus for each step's observation to its reward, once anything has been learned.
    pub fn reward(&self, rollout: &mut Rollout, loader: &Loader) {
        if self.errors.count == 0 {
            return;
        }
        let rows = Vec::from_iter(rollout.real_rows());
        let errors = loader.pieces(rollout.obs()).map(|obs| {
            let inputs = self.inputs.standardized(obs.flat());
            (self.predictor.infer(inputs.clone()) - self.target.infer(inputs)).square().mean_dim(1)
        });
        let errors = tolman_nn::select_rows(Tensor::cat(errors.collect(), 0), &rows);
        let mut bonuses = Vec::new();
        read_into(&mut bonuses, [self.bonuses(errors)]);
        rows.into_iter().zip(bonuses).for_each(|(row, bonus)| rollout.add_to_reward(row, bonus));
    }

    /// They have mean 0, or else staying alive would pay, and an agent would shun a goal that ends
    /// its episode.
    fn bonuses(&self, errors: Tensor<2>) -> Tensor<2> {
        self.errors.standardized(errors.clone() - errors.mean_dim(0)) * self.coef
    }
}

/// The mean and the variance of each column, over the rows that it counts. They stay on the device.
#[derive(Debug)]
struct Moments {
    mean: Target<Parameter>,
    variance: Target<Parameter>,
    count: u64,
}
state!(Moments { mean: "mean", variance: "var", count: "" });

impl Moments {
    fn new(width: usize, device: &Device) -> Self {
        let zeros = Target::of(&Parameter::new(vec![0.0; width], device));
        Self { mean: zeros.clone(), variance: zeros, count: 0 }
    }

    fn add(&mut self, rows: Tensor<2>) {
        let added = rows.dims()[0] as u64;
        self.count = self.count.saturating_add(added);
        let share = added as f32 / self.count as f32;
        let mean = rows.clone().mean_dim(0);
        let within = (rows - mean.clone()).square().mean_dim(0).flatten::<1>(0, 1);
        let mean = mean.flatten::<1>(0, 1);
        let between = (mean.clone() - self.mean.frozen()).square() * (1.0 - share);
        Parameter::follow(&mut self.variance, &(within + between), share);
        Parameter::follow(&mut self.mean, &mean, share);
    }

    fn standardized(&self, rows: Tensor<2>) -> Tensor<2> {
        let deviation = (self.variance.frozen() + 1e-16).sqrt();
        ((rows - self.mean.frozen().unsqueeze()) / deviation.unsqueeze()).clamp(-LIMIT, LIMIT)
    }
}

#[cfg(test)]
mod tests {
    use tolman_nn::{matrix, read};

    use super::*;

    #[test]
    fn moments_are_those_of_all_rows_together() {
        let device = Device::flex();
        let mut moments = Moments::new(1, &device);
        moments.add(matrix(vec![1.0, 3.0], 1, &device));
        moments.add(matrix(vec![2.0, 6.0, 8.0], 1, &device));
        // The mean is 4, and the squared distances from it are 9, 1, 4, 4 and 16.
        let scores = read(&moments.standardized(matrix(vec![6.0, -100.0], 1, &device))).to_vec();
        assert!((scores[0] - 2.0 / 6.8f32.sqrt()).abs() < 1e-6, "{scores:?}");
        assert_eq!(scores[1], -LIMIT);
    }
}
