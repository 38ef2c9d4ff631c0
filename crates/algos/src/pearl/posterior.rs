//! What some steps say of their task: a Gaussian over latents.

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::burn::tensor::activation::softplus;

/// Keeps one step from claiming to be certain.
const LEAST_VARIANCE: f32 = 1e-4;

/// A diagonal Gaussian for each of several tasks, a row each.
pub(super) struct Posterior {
    pub mean: Tensor<2>,
    pub variance: Tensor<2>,
}

impl Posterior {
    /// The product of a Gaussian for each step. A row of `factors` has a step's means and then its
    /// variances before softplus, and the steps of each of the `tasks` lie together.
    pub fn of(factors: Tensor<2>, tasks: usize) -> Self {
        let [rows, width] = factors.dims();
        let length = width / 2;
        let factors = factors.reshape([tasks, rows / tasks, width]);
        let variances = softplus(factors.clone().narrow(2, length, length), 1.0) + LEAST_VARIANCE;
        let precisions = variances.recip();
        let variance = precisions.clone().sum_dim(1).recip();
        let mean = (factors.narrow(2, 0, length) * precisions).sum_dim(1) * variance.clone();
        Self { mean: mean.reshape([tasks, length]), variance: variance.reshape([tasks, length]) }
    }

    /// The latents that standard normal draws stand for.
    pub fn latents(&self, draws: Tensor<2>) -> Tensor<2> {
        self.mean.clone() + self.variance.clone().sqrt() * draws
    }

    /// Each task's KL divergence from the prior, a standard normal.
    pub fn divergences(&self) -> Tensor<2> {
        let Self { mean, variance } = self;
        (variance.clone() + mean.clone().square() - variance.clone().log() - 1.0).sum_dim(1) * 0.5
    }
}

#[cfg(test)]
mod tests {
    use tolman_nn::burn::tensor::Device;
    use tolman_nn::{matrix, read};

    use super::*;

    /// N(0, 1) · N(4, 3) is in proportion to N(1, 0.75), and N(2, 1)² to N(2, 0.5).
    #[test]
    fn it_is_the_product_of_its_steps_gaussians() {
        let [one, three] = [1f32, 3.0].map(|variance| variance.exp_m1().ln());
        let factors = matrix(vec![0.0, one, 4.0, three, 2.0, one, 2.0, one], 2, &Device::flex());
        let posterior = Posterior::of(factors, 2);
        let kl = |mean: f32, variance: f32| 0.5 * (variance + mean * mean - variance.ln() - 1.0);
        for (found, expected) in [
            (posterior.mean.clone(), [1.0, 2.0]),
            (posterior.variance.clone(), [0.75, 0.5]),
            (posterior.divergences(), [kl(1.0, 0.75), kl(2.0, 0.5)]),
        ] {
            let found = read(&found).to_vec();
            assert!((0..2).all(|task| (found[task] - expected[task]).abs() < 1e-3), "{found:?}");
        }
    }
}
