//! Log-probability, entropy and KL divergence of one row, on the host.

use std::f32::consts::LN_2;

use crate::distribution::Kind;
use crate::{Distribution, Row, argmax};

/// ½ ln 2π.
pub(crate) const HALF_LN_TAU: f32 = 0.918_938_5;

/// The range within which a log standard deviation that a network puts out is held, as in SB3.
pub const LOG_STD_LIMITS: (f32, f32) = (-20.0, 2.0);

/// Where to write the derivatives of a quantity by each element of a [`Row`]. Each slice must be as
/// long as the row's of the same name.
#[derive(Debug)]
pub struct Slopes<'a> {
    /// By the logits and means.
    pub head: &'a mut [f32],
    /// By the log standard deviations.
    pub log_std: &'a mut [f32],
}

/// ln Σ eˣ, without overflow. Panics on an empty slice.
#[inline]
pub fn log_sum_exp(logits: &[f32]) -> f32 {
    let best = argmax(logits);
    let others = logits.iter().enumerate().filter(|(index, _)| *index != best);
    logits[best] + (1.0 + others.map(|(_, x)| (x - logits[best]).exp()).sum::<f32>()).ln()
}

pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// ln(1 + eˣ), without overflow.
fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// ln(1 − tanh² x), in a form that stays exact where tanh rounds to ±1.
pub fn log_tanh_slope(x: f32) -> f32 {
    2.0 * (LN_2 - x - softplus(-2.0 * x))
}

/// The log-density of a Gaussian at `z` standard deviations from its mean.
#[inline]
pub fn gaussian_log_density(z: f32, log_std: f32) -> f32 {
    -(0.5 * z * z + log_std + HALF_LN_TAU)
}

impl Distribution {
    /// The log-probability of a sample. A squashed element's density is that of its `tanh`, in
    /// `[-1, 1]`, whatever its bounds.
    pub fn log_prob(&self, row: Row<'_>, sample: &[f32]) -> f32 {
        self.log_prob_with(row, sample, None)
    }

    /// The [log-probability](Self::log_prob) of a sample. Its derivatives at that fixed sample are
    /// written to `slopes`, if those are given.
    #[inline]
    pub fn log_prob_with(
        &self,
        row: Row<'_>,
        sample: &[f32],
        mut slopes: Option<Slopes<'_>>,
    ) -> f32 {
        let mut total = 0.0;
        for part in &self.parts {
            let head = &row.head[part.head.clone()];
            let sample = &sample[part.sample.clone()];
            if part.kind == Kind::Categorical {
                let choice = sample[0] as usize;
                let normaliser = log_sum_exp(head);
                total += head[choice] - normaliser;
                if let Some(slopes) = &mut slopes {
                    for (index, slope) in slopes.head[part.head.clone()].iter_mut().enumerate() {
                        *slope = f32::from(index == choice) - (head[index] - normaliser).exp();
                    }
                }
                continue;
            }
            for (index, (&centre, &x)) in head.iter().zip(sample).enumerate() {
                let column = part.head.start + index;
                if part.kind == Kind::Bernoulli {
                    total -= softplus(if x == 0.0 { centre } else { -centre });
                    if let Some(slopes) = &mut slopes {
                        slopes.head[column] = x - sigmoid(centre);
                    }
                    continue;
                }
                let gaussian = part.log_std.start + index;
                let inverse_std = (-row.log_std[gaussian]).exp();
                let z = (x - centre) * inverse_std;
                total += gaussian_log_density(z, row.log_std[gaussian]);
                if self.squash {
                    total -= log_tanh_slope(x);
                }
                if let Some(slopes) = &mut slopes {
                    slopes.head[column] = z * inverse_std;
                    slopes.log_std[gaussian] = z * z - 1.0;
                }
            }
        }
        total
    }

    /// The entropy, unless the distribution is squashed.
    pub fn entropy(&self, row: Row<'_>) -> Option<f32> {
        (!self.squash).then(|| self.unsquashed_entropy_with(row, None))
    }

    /// The entropy before any squashing. Its derivatives are written to `slopes`, if those are
    /// given.
    #[inline]
    pub fn unsquashed_entropy_with(&self, row: Row<'_>, mut slopes: Option<Slopes<'_>>) -> f32 {
        let mut total = 0.0;
        for part in &self.parts {
            let head = &row.head[part.head.clone()];
            match part.kind {
                Kind::Categorical => {
                    let normaliser = log_sum_exp(head);
                    let log_probs = || head.iter().map(|logit| logit - normaliser);
                    let entropy = -log_probs().map(|log| log.exp() * log).sum::<f32>();
                    total += entropy;
                    if let Some(slopes) = &mut slopes {
                        for (slope, log) in
                            slopes.head[part.head.clone()].iter_mut().zip(log_probs())
                        {
                            *slope = -log.exp() * (log + entropy);
                        }
                    }
                }
                Kind::Bernoulli => {
                    for (column, &logit) in part.head.clone().zip(head) {
                        let p = sigmoid(logit);
                        total += softplus(logit) - p * logit;
                        if let Some(slopes) = &mut slopes {
                            slopes.head[column] = -logit * p * (1.0 - p);
                        }
                    }
                }
                Kind::Gaussian => {
                    let log_std = &row.log_std[part.log_std.clone()];
                    total += log_std.iter().map(|log| log + 0.5 + HALF_LN_TAU).sum::<f32>();
                    if let Some(slopes) = &mut slopes {
                        slopes.head[part.head.clone()].fill(0.0);
                        slopes.log_std[part.log_std.clone()].fill(1.0);
                    }
                }
            }
        }
        total
    }

    /// KL(p ‖ q). Squashing does not change it.
    pub fn kl(&self, p: Row<'_>, q: Row<'_>) -> f32 {
        let mut total = 0.0;
        for part in &self.parts {
            let p_head = &p.head[part.head.clone()];
            let q_head = &q.head[part.head.clone()];
            let pairs = p_head.iter().zip(q_head);
            total += match part.kind {
                Kind::Categorical => {
                    let p_total = log_sum_exp(p_head);
                    let q_total = log_sum_exp(q_head);
                    pairs
                        .map(|(a, b)| (a - p_total).exp() * (a - p_total - b + q_total))
                        .sum::<f32>()
                }
                Kind::Bernoulli => {
                    pairs.map(|(&a, &b)| sigmoid(a) * (a - b) - softplus(a) + softplus(b)).sum()
                }
                Kind::Gaussian => (pairs.zip(part.log_std.clone()))
                    .map(|((a, b), i)| {
                        let log_ratio = p.log_std[i] - q.log_std[i];
                        let z = (a - b) * (-q.log_std[i]).exp();
                        0.5 * ((2.0 * log_ratio).exp() + z * z - 1.0) - log_ratio
                    })
                    .sum(),
            };
        }
        total
    }
}
