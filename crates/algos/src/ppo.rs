//! Proximal policy optimisation with a clipped objective (Schulman and others, 2017).

use serde::{Deserialize, Serialize};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{ops, read, scalar};
use tolman_train::{
    Algorithm, Learner, Means, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::ActorCriticPolicy;
use crate::on_policy::{Minibatch, Networks, Objective};

/// PPO's settings, for any observation and action space. Names and defaults are SB3's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ppo {
    /// The optimizer's step size.
    pub learning_rate: Schedule,
    /// The steps of each environment between updates.
    pub n_steps: usize,
    /// The rows of a minibatch. It may exceed the rollout.
    pub batch_size: usize,
    /// The passes over each rollout.
    pub n_epochs: u64,
    /// The discount.
    pub gamma: f64,
    /// GAE's trade of bias (0) against variance (1).
    pub gae_lambda: f64,
    /// How far an action's probability ratio may leave 1 and still be rewarded.
    pub clip_range: Schedule,
    /// How far a value may move from its old one; no limit without it.
    pub clip_range_vf: Option<Schedule>,
    /// Standardise the advantages of each minibatch.
    pub normalize_advantage: bool,
    /// The weight of the entropy bonus.
    pub ent_coef: f64,
    /// The weight of the value loss.
    pub vf_coef: f64,
    /// The limit on the norm of all gradients together.
    pub max_grad_norm: f64,
    /// Explore with gSDE, not with independent noise at each step.
    pub use_sde: bool,
    /// The steps between draws of gSDE's noise, which is also drawn for each rollout; -1 for no others.
    pub sde_sample_freq: i64,
    /// End an update early when a minibatch's KL divergence passes 1.5 times this.
    pub target_kl: Option<f64>,
    /// How many of the latest episodes the logged means cover.
    pub stats_window_size: usize,
    /// The rollouts between rows of the log.
    pub log_interval: u64,
    /// The networks.
    pub policy: ActorCriticPolicy,
}

impl Default for Ppo {
    fn default() -> Self {
        Self {
            learning_rate: 3e-4.into(),
            n_steps: 2048,
            batch_size: 64,
            n_epochs: 10,
            gamma: 0.99,
            gae_lambda: 0.95,
            clip_range: 0.2.into(),
            clip_range_vf: None,
            normalize_advantage: true,
            ent_coef: 0.0,
            vf_coef: 0.5,
            max_grad_norm: 0.5,
            use_sde: false,
            sde_sample_freq: -1,
            target_kl: None,
            stats_window_size: 100,
            log_interval: 1,
            policy: ActorCriticPolicy::default(),
        }
    }
}

impl Ppo {
    fn check(&self) -> Result<()> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::count("batch_size", self.batch_size as u64)?;
        check::count("n_epochs", self.n_epochs)?;
        self.clip_range.check("clip_range", check::non_negative)?;
        self.clip_range_vf
            .iter()
            .try_for_each(|clip| clip.check("clip_range_vf", check::non_negative))?;
        self.target_kl.iter().try_for_each(|&kl| check::positive("target_kl", kl))
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let Self { ent_coef, vf_coef, max_grad_norm, .. } = *self;
        let (spec, optimizer) =
            (self.policy.spec(self.use_sde, self.sde_sample_freq)?, self.policy.optimizer(None)?);
        Networks::new(&spec, optimizer, Objective { ent_coef, vf_coef, max_grad_norm }, setup)
    }
}

impl Algorithm for Ppo {
    const NAMES: &'static [&'static str] = &["ppo"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.check()?;
        let mut settings =
            OnPolicySettings::new(self.n_steps, self.gamma, self.gae_lambda, self.log_interval);
        settings.batch_size = self.batch_size;
        Ok(Box::new(OnPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<Networks> for Ppo {
    fn update(&self, networks: &mut Networks, update: RolloutUpdate<'_>) -> Result<u64> {
        let RolloutUpdate { rollout, progress, rng, metrics, interrupt, .. } = update;
        let (learning_rate, clip_range) =
            (self.learning_rate.at(progress), self.clip_range.at(progress));
        let clip_range_vf = self.clip_range_vf.as_ref().map(|clip| clip.at(progress));
        let mut rows: Vec<usize> = rollout.real_rows().collect();
        let (mut means, mut updates) = (Means::default(), 0);

        'epochs: for epoch in 1..=self.n_epochs {
            networks.passes = networks.passes.saturating_add(1);
            means.forget("train/approx_kl");
            rng.shuffle(&mut rows);
            for rows in rows.chunks(self.batch_size) {
                let batch = networks.minibatch(rollout, rows, self.normalize_advantage);
                let outputs = networks.forward(&batch);
                let needs_kl = self.target_kl.is_some() || epoch == self.n_epochs;
                let (clip_fraction, kl) = drift(&outputs.log_probs, &batch, clip_range, needs_kl);

                let policy_loss = ops::clipped_surrogate(
                    outputs.log_probs,
                    &batch.old_log_probs,
                    &batch.advantages,
                    clip_range as f32,
                );
                let value_loss = value_loss(outputs.values, &batch, clip_range_vf);
                let losses = networks.weigh(policy_loss, value_loss, outputs.entropy_loss);
                means.add("train/policy_gradient_loss", losses.policy);
                means.add("train/value_loss", losses.value);
                means.add("train/entropy_loss", losses.entropy);
                means.add("train/clip_fraction", clip_fraction);
                means.add("train/approx_kl", kl);
                metrics.record("train/loss", scalar(&losses.total));

                if self.target_kl.is_some_and(|target| kl > 1.5 * target) {
                    break 'epochs;
                }
                networks.descend(losses, learning_rate)?;
                updates += 1;
                if interrupt.is_raised() {
                    break 'epochs;
                }
            }
        }

        means.drain_into(metrics);
        networks.report(learning_rate, metrics);
        metrics.record("train/clip_range", clip_range);
        if let Some(clip) = clip_range_vf {
            metrics.record("train/clip_range_vf", clip);
        }
        Ok(updates)
    }
}

/// The squared error of the values, each first held within `clip_range` of its old one.
fn value_loss(values: Tensor<2>, batch: &Minibatch, clip_range: Option<f64>) -> Tensor<1> {
    let values = match clip_range {
        Some(clip) => {
            (values - batch.old_values.clone()).clamp(-clip, clip) + batch.old_values.clone()
        }
        None => values,
    };
    ops::mean_squared_error(values, &batch.returns)
}

/// How far the policy has moved on a minibatch: the share of its probability ratios that are
/// clipped, and its KL divergence from the old policy (0 unless that is needed).
fn drift(log_probs: &Tensor<2>, batch: &Minibatch, clip_range: f64, needs_kl: bool) -> (f64, f64) {
    let (new, old) = (read(log_probs), read(&batch.old_log_probs));
    let log_ratios = new.iter().zip(old.iter()).map(|(new, old)| f64::from(new - old));
    let unclipped = (1.0 - clip_range).max(0.0).ln()..=clip_range.ln_1p();
    let clipped = log_ratios.clone().filter(|x| !unclipped.contains(x)).count();
    // Schulman's estimator (r − 1) − ln r, which is unbiased and never negative.
    let kl = if needs_kl { log_ratios.map(|x| x.exp() - 1.0 - x).sum() } else { 0.0 };
    (clipped as f64 / new.len() as f64, kl / new.len() as f64)
}
