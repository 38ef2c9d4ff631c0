//! Proximal policy optimisation with a clipped objective (Schulman and others, 2017).

use serde::{Deserialize, Serialize};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::ops::Mean;
use tolman_nn::{add_result_to_mean, add_to_mean, read};
use tolman_train::{
    Algorithm, Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::on_policy::{Minibatch, Networks, Objective, Outputs};
use crate::{ActorCriticPolicy, Memory, TaskEmbedding};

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
    /// Learn an embedding of several tasks, and act on that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_embedding: Option<TaskEmbedding>,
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
            task_embedding: None,
            stats_window_size: 100,
            log_interval: 1,
            policy: ActorCriticPolicy::default(),
        }
    }
}

impl Ppo {
    /// PPO with an LSTM, and the defaults of sb3-contrib's `RecurrentPPO`.
    pub fn recurrent() -> Self {
        let policy =
            ActorCriticPolicy { memory: Some(Memory::default()), ..ActorCriticPolicy::default() };
        Self { n_steps: 128, batch_size: 128, policy, ..Self::default() }
    }

    /// Task-embedding PPO.
    pub fn task_embedded() -> Self {
        Self { task_embedding: Some(TaskEmbedding::default()), ..Self::default() }
    }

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
        let head = self.policy.head(self.use_sde, self.sde_sample_freq)?;
        let descent =
            (self.policy.optimizer(None)?, Objective { ent_coef, vf_coef, max_grad_norm });
        let rows = self.batch_size.min(self.n_steps.saturating_mul(setup.n_envs));
        Networks::new(&self.policy, head, descent, rows, setup)
    }
}

impl Algorithm for Ppo {
    const NAMES: &'static [&'static str] = &["ppo", "te-ppo"];

    fn name(&self) -> &'static str {
        if self.task_embedding.is_some() { "te-ppo" } else { "ppo" }
    }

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
        if let Some(embedding) = &self.task_embedding {
            return embedding.learner(self, settings, setup);
        }
        Ok(Box::new(OnPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<Networks> for Ppo {
    fn update(&self, networks: &mut Networks, update: RolloutUpdate<'_>) -> Result<u64> {
        self.improve(networks, update, |networks, batch, _| (networks.forward(batch), None))
    }
}

impl Ppo {
    /// One update. `forward` gives the outputs on some rows of the rollout, and any loss of its own.
    pub(crate) fn improve(
        &self,
        networks: &mut Networks,
        update: RolloutUpdate<'_>,
        forward: impl Fn(&Networks, &Minibatch, &[usize]) -> (Outputs, Option<Tensor<1>>),
    ) -> Result<u64> {
        let RolloutUpdate { rollout, progress, rng, metrics, means, interrupt, .. } = update;
        let (learning_rate, clip_range) =
            (self.learning_rate.at(progress), self.clip_range.at(progress));
        let clip_range_vf = self.clip_range_vf.as_ref().map(|clip| clip.at(progress));
        let batches = networks.minibatches(rollout);
        let (mut rows, mut updates, device) = (batches.rows(), 0, networks.encoding.device.clone());

        'epochs: for epoch in 1..=self.n_epochs {
            networks.passes = networks.passes.saturating_add(1);
            means.forget("train/approx_kl");
            batches.shuffle(&mut rows, rng);
            for rows in rows.chunks(self.batch_size) {
                let batch = batches.gather(rows, self.normalize_advantage);
                let (outputs, other_loss) = forward(networks, &batch, rows);
                let drift = Drift::new(&outputs.log_probs, &batch);

                let surrogate = Mean::ClippedSurrogate {
                    log_probs: outputs.log_probs,
                    old_log_probs: &batch.old_log_probs,
                    advantages: &batch.advantages,
                    clip_range: clip_range as f32,
                };
                let policy_loss = ("train/policy_gradient_loss", surrogate);
                let value_loss = value_loss(outputs.values, &batch, clip_range_vf);
                let loss = networks.loss(policy_loss, value_loss, outputs.entropies, means);
                let loss = other_loss.into_iter().fold(loss, Tensor::add);
                means.forget("train/loss");
                add_to_mean(means, "train/loss", &loss);

                let clipped = drift.clone();
                add_result_to_mean(means, "train/clip_fraction", &device, move || {
                    clipped.clip_fraction(clip_range)
                });
                if let Some(target) = self.target_kl {
                    let kl = drift.kl();
                    means.add("train/approx_kl", kl);
                    if kl > 1.5 * target {
                        break 'epochs;
                    }
                } else if epoch == self.n_epochs {
                    add_result_to_mean(means, "train/approx_kl", &device, move || drift.kl());
                }
                networks.descend(loss, learning_rate)?;
                updates += 1;
                if interrupt.is_raised() {
                    break 'epochs;
                }
            }
        }

        networks.report(learning_rate, metrics);
        metrics.record("train/clip_range", clip_range);
        if let Some(clip) = clip_range_vf {
            metrics.record("train/clip_range_vf", clip);
        }
        Ok(updates)
    }
}

/// The squared error of the values, each first held within `clip_range` of its old one.
fn value_loss(values: Tensor<2>, batch: &Minibatch, clip_range: Option<f64>) -> Mean<'_> {
    let values = match clip_range {
        Some(clip) => {
            (values - batch.old_values.clone()).clamp(-clip, clip) + batch.old_values.clone()
        }
        None => values,
    };
    Mean::SquaredError(values, &batch.returns)
}

/// How far the policy has moved on a minibatch: its new and its old log-probabilities.
#[derive(Clone)]
struct Drift([Tensor<2>; 2]);

impl Drift {
    fn new(log_probs: &Tensor<2>, batch: &Minibatch) -> Self {
        Self([log_probs.clone().without_autodiff(), batch.old_log_probs.clone()])
    }

    /// The share of the probability ratios that are clipped.
    fn clip_fraction(&self, clip_range: f64) -> f64 {
        let unclipped = (1.0 - clip_range).max(0.0).ln()..=clip_range.ln_1p();
        self.mean(|log_ratio| f64::from(!unclipped.contains(&log_ratio)))
    }

    /// The KL divergence by Schulman's estimator (r − 1) − ln r, which is unbiased and never negative.
    fn kl(&self) -> f64 {
        self.mean(|log_ratio| log_ratio.exp() - 1.0 - log_ratio)
    }

    fn mean(&self, term: impl Fn(f64) -> f64) -> f64 {
        let [new, old] = self.0.each_ref().map(read);
        let terms = new.iter().zip(old.iter()).map(|(new, old)| term(f64::from(new - old)));
        terms.sum::<f64>() / new.len() as f64
    }
}
