//! What PPO logs of each minibatch.

use std::sync::Arc;

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Loss, read};
use tolman_train::Means;

use crate::parts::{Minibatch, log_later, log_loss};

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
#[derive(Clone)]
pub(super) struct Drift(Arc<[Tensor<2>; 2]>);

impl Drift {
    pub fn new(log_probs: &Tensor<2>, batch: &Minibatch) -> Self {
        Self([log_probs.clone().without_autodiff(), batch.old_log_probs.clone()].into())
    }

    pub fn log(&self, clip_range: f64, with_kl: bool, means: &mut Means) {
        let own = self.clone();
        let device = self.0[0].device();
        log_later(means, "train/clip_fraction", &device, move || own.clip_fraction(clip_range));
        if let Some(own) = with_kl.then(|| self.clone()) {
            log_later(means, "train/approx_kl", &device, move || own.kl());
        }
    }

    /// The share of the probability ratios that are clipped.
    fn clip_fraction(&self, clip_range: f64) -> f64 {
        let unclipped = (1.0 - clip_range).max(0.0).ln()..=clip_range.ln_1p();
        self.mean(|log_ratio| f64::from(!unclipped.contains(&log_ratio)))
    }

    /// The KL divergence by Schulman's estimator (r − 1) − ln r, which is unbiased and never negative.
    pub fn kl(&self) -> f64 {
        self.mean(|log_ratio| log_ratio.exp() - 1.0 - log_ratio)
    }

    fn mean(&self, of_log_ratio: impl Fn(f64) -> f64) -> f64 {
        let [new, old] = self.0.each_ref().map(read);
        let log_ratios = new.iter().zip(old.iter()).map(|(new, old)| f64::from(new - old));
        log_ratios.map(of_log_ratio).sum::<f64>() / new.len() as f64
    }
}
