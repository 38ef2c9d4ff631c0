//! Differentiable forms of the distributions, in plain burn operations that run on any device.
//!
//! Each returns one number per row, as a column.

use std::f32::consts::LN_2;
use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::{log_sigmoid, log_softmax, sigmoid};

use crate::density::HALF_LN_TAU;
use crate::distribution::{Kind, Part};
use crate::sde::EPSILON;
use crate::{Distribution, Sde};

/// The parameters of a [`Distribution`] for a batch of observations.
#[derive(Clone, Debug)]
pub struct Rows {
    /// The logits and means, a row per observation.
    pub head: Tensor<2>,
    /// The Gaussians' log standard deviations: a row per observation, or one for all. Needed
    /// exactly when there are Gaussians.
    pub log_std: Option<Tensor<2>>,
}

impl Rows {
    fn head_of(&self, part: &Part) -> Tensor<2> {
        columns(&self.head, &part.head)
    }

    fn log_std_of(&self, part: &Part) -> Tensor<2> {
        let log_std = self.log_std.as_ref().expect("a Gaussian needs a log standard deviation");
        columns(log_std, &part.log_std).expand([self.head.dims()[0], part.log_std.len()])
    }
}

fn columns(tensor: &Tensor<2>, range: &Range<usize>) -> Tensor<2> {
    tensor.clone().narrow(1, range.start, range.len())
}

fn sum_parts(distribution: &Distribution, terms: impl Fn(&Part) -> Tensor<2>) -> Tensor<2> {
    let sums = distribution.parts.iter().map(|part| terms(part).sum_dim(1));
    sums.reduce(Tensor::add).expect("a space has at least one element")
}

/// ln(1 − tanh² x), element by element, in a form that stays exact where tanh rounds to ±1.
pub fn log_tanh_slope(x: Tensor<2>) -> Tensor<2> {
    (log_sigmoid(x.clone() * 2.0) - x + LN_2) * 2.0
}

/// The log-density of Gaussians at `z` standard deviations from their means, element by element.
pub fn gaussian_log_density(z: Tensor<2>, log_std: Tensor<2>) -> Tensor<2> {
    z.square() * -0.5 - log_std - HALF_LN_TAU
}

/// The log-probability of each row's sample.
pub fn log_prob(distribution: &Distribution, rows: &Rows, samples: &Tensor<2>) -> Tensor<2> {
    sum_parts(distribution, |part| {
        let head = rows.head_of(part);
        let sample = columns(samples, &part.sample);
        match part.kind {
            Kind::Categorical => log_softmax(head, 1).gather(1, sample.int()),
            Kind::Bernoulli => log_sigmoid(head * (sample * 2.0 - 1.0)),
            Kind::Gaussian => {
                let log_std = rows.log_std_of(part);
                let z = (sample.clone() - head) * log_std.clone().neg().exp();
                let density = gaussian_log_density(z, log_std);
                if distribution.squash { density - log_tanh_slope(sample) } else { density }
            }
        }
    })
}

/// Each row's entropy, unless the distribution is squashed.
pub fn entropy(distribution: &Distribution, rows: &Rows) -> Option<Tensor<2>> {
    let terms = |part: &Part| match part.kind {
        Kind::Categorical => {
            let log_probs = log_softmax(rows.head_of(part), 1);
            -(log_probs.clone().exp() * log_probs)
        }
        Kind::Bernoulli => {
            let logits = rows.head_of(part);
            -(log_sigmoid(-logits.clone()) + sigmoid(logits.clone()) * logits)
        }
        Kind::Gaussian => rows.log_std_of(part) + (0.5 + HALF_LN_TAU),
    };
    (!distribution.squash).then(|| sum_parts(distribution, terms))
}

/// Each row's KL(p ‖ q).
pub fn kl(distribution: &Distribution, p: &Rows, q: &Rows) -> Tensor<2> {
    sum_parts(distribution, |part| {
        let a = p.head_of(part);
        let b = q.head_of(part);
        match part.kind {
            Kind::Categorical => {
                let log_probs = log_softmax(a, 1);
                log_probs.clone().exp() * (log_probs - log_softmax(b, 1))
            }
            Kind::Bernoulli => {
                sigmoid(a.clone()) * (a.clone() - b.clone()) + log_sigmoid(-a) - log_sigmoid(-b)
            }
            Kind::Gaussian => {
                let log_ratio = p.log_std_of(part) - q.log_std_of(part);
                let z = (a - b) * q.log_std_of(part).neg().exp();
                ((log_ratio.clone() * 2.0).exp() + z.square() - 1.0) * 0.5 - log_ratio
            }
        }
    })
}

/// Each row's Fisher matrix, in its logits, means and log standard deviations, times a `change` of
/// those. The result has a log standard deviation for each row.
pub fn fisher_product(distribution: &Distribution, rows: &Rows, change: &Rows) -> Rows {
    let of_head = |part: &Part| {
        let head = rows.head_of(part);
        let change = change.head_of(part);
        match part.kind {
            Kind::Categorical => {
                let probs = log_softmax(head, 1).exp();
                let mean = (probs.clone() * change.clone()).sum_dim(1);
                probs * (change - mean)
            }
            Kind::Bernoulli => sigmoid(head.clone()) * sigmoid(-head) * change,
            Kind::Gaussian => (rows.log_std_of(part) * -2.0).exp() * change,
        }
    };
    let shape = [rows.head.dims()[0], distribution.gaussians()];
    Rows {
        head: Tensor::cat(distribution.parts.iter().map(of_head).collect(), 1),
        log_std: change.log_std.clone().map(|change| change.expand(shape) * 2.0),
    }
}

/// gSDE for a batch: the spreads of its matrix, and the features that the matrix multiplies.
#[derive(Clone, Debug)]
pub struct SdeRows {
    sde: Sde,
    features: Tensor<2>,
    spreads: Tensor<2>,
}

impl SdeRows {
    /// From the features and the flat [`Sde::parameters`].
    pub fn new(sde: &Sde, features: Tensor<2>, parameters: Tensor<1>, gaussians: usize) -> Self {
        let width = features.dims()[1];
        let log = parameters.reshape([width, sde.parameters(1, gaussians)]);
        let spreads = if sde.use_expln {
            let gentle = (log.clone().clamp_min(0.0) + EPSILON).log1p() + 1.0;
            log.clone().clamp_max(1.0).exp().mask_where(log.greater_scalar(0.0), gentle)
        } else {
            log.exp()
        };
        Self {
            sde: *sde,
            features: if sde.learn_features { features } else { features.detach() },
            spreads: if sde.full_std { spreads } else { spreads.expand([width, gaussians]) },
        }
    }

    /// The log standard deviation of each Gaussian in each row.
    pub fn log_std(&self) -> Tensor<2> {
        self.variance().log() * 0.5
    }

    fn variance(&self) -> Tensor<2> {
        self.features.clone().square().matmul(self.spreads.clone().square()) + EPSILON
    }

    /// The directional derivative of [`log_std`](Self::log_std), for a natural gradient.
    /// `parameters` is the direction in which the noise's parameters change, and `features` the one
    /// in which the features do. The latter counts only if the features pass a gradient.
    pub fn log_std_change(&self, parameters: Tensor<1>, features: Option<Tensor<2>>) -> Tensor<2> {
        let own = self.features.clone();
        let spreads = self.spreads.clone();
        let [width, gaussians] = spreads.dims();
        let slopes = match self.sde.use_expln {
            // Above 1 a spread is 1 + ln(1 + x), whose slope is exp(1 − spread).
            true => (spreads.clone())
                .mask_where(spreads.clone().greater_scalar(1.0), (-spreads.clone() + 1.0).exp()),
            false => spreads.clone(),
        };
        let of_spreads = slopes * parameters.reshape([width, self.sde.parameters(1, gaussians)]);
        let direct = own.clone().square().matmul(spreads.clone() * of_spreads);
        let features = features.filter(|_| self.sde.learn_features);
        let passed = features.map(|change| (own * change).matmul(spreads.square()));
        passed.into_iter().fold(direct, Tensor::add) / self.variance()
    }

    /// Each row's noise under one matrix, given as standard normal draws.
    pub fn noise(&self, draws: Tensor<2>) -> Tensor<2> {
        self.features.clone().matmul(self.spreads.clone() * draws)
    }
}
