//! What PPO logs of each minibatch.

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Loss, is_cpu, read_into};
use tolman_train::Means;

use crate::parts::{Minibatch, log_loss};

/// The three terms of the loss, and their weighted sum.
pub(super) struct Losses {
    pub policy: Loss,
    pub entropy: Loss,
    pub value: Loss,
    pub total: Loss,
}

impl Losses {
    pub fn log(&self, means: &mut Means) {
        log_loss(means, "train/policy_gradient_loss", &self.policy);
        log_loss(means, "train/entropy_loss", &self.entropy);
        log_loss(means, "train/value_loss", &self.value);
        // As in SB3, this is the last minibatch's.
        means.forget("train/loss");
        log_loss(means, "train/loss", &self.total);
    }
}

/// How far the policy has moved on a minibatch: its new and its old log-probabilities.
pub(super) struct Drift([Tensor<2>; 2]);

impl Drift {
    pub fn new(log_probs: &Tensor<2>, batch: &Minibatch) -> Self {
        Self([log_probs.clone().without_autodiff(), batch.old_log_probs.clone()])
    }

    /// Logs the share of the probability ratios that are clipped, and perhaps the KL divergence.
    pub fn log(&self, clip_range: f64, with_kl: bool, means: &mut Means) {
        let [clip_fraction, kl] = ["train/clip_fraction", "train/approx_kl"];
        if is_cpu(&self.0[0].device()) {
            let unclipped = (1.0 - clip_range).max(0.0).ln()..=clip_range.ln_1p();
            means.add(clip_fraction, self.mean(|own| f64::from(!unclipped.contains(&own))));
            if with_kl {
                means.add(kl, self.kl());
            }
            return;
        }
        let log_ratios = self.0[0].clone() - self.0[1].clone();
        let excess = log_ratios.clone().exp() - 1.0;
        let is_clipped = excess.clone().abs().greater_scalar(clip_range);
        log_loss(means, clip_fraction, &is_clipped.float().mean().into());
        if with_kl {
            log_loss(means, kl, &(excess - log_ratios).mean().into());
        }
    }

    /// The KL divergence by Schulman's estimator (r − 1) − ln r, which is unbiased and never
    /// negative. It waits for a GPU.
    pub fn kl(&self) -> f64 {
        self.mean(|log_ratio| log_ratio.exp() - 1.0 - log_ratio)
    }

    fn mean(&self, of_log_ratio: impl Fn(f64) -> f64) -> f64 {
        let mut both = Vec::with_capacity(2 * self.0[0].dims()[0]);
        read_into(&mut both, self.0.clone());
        let (new, old) = both.split_at(both.len() / 2);
        let log_ratios = new.iter().zip(old).map(|(new, old)| f64::from(new - old));
        log_ratios.map(of_log_ratio).sum::<f64>() / new.len() as f64
    }
}
