//! Synchronous advantage actor-critic (Mnih and others, 2016).

use serde::{Deserialize, Serialize};
use tolman_nn::ops::Mean;
use tolman_train::{
    Algorithm, Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::ActorCriticPolicy;
use crate::on_policy::{Networks, Objective};

/// A2C's settings, for any observation and action space. Names and defaults are SB3's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct A2c {
    /// The optimizer's step size.
    pub learning_rate: Schedule,
    /// The steps of each environment between updates.
    pub n_steps: usize,
    /// The discount.
    pub gamma: f64,
    /// GAE's trade of bias (0) against variance (1).
    pub gae_lambda: f64,
    /// The weight of the entropy bonus.
    pub ent_coef: f64,
    /// The weight of the value loss.
    pub vf_coef: f64,
    /// The limit on the norm of all gradients together.
    pub max_grad_norm: f64,
    /// RMSprop's `eps`.
    pub rms_prop_eps: f64,
    /// Optimise with RMSprop, not Adam.
    pub use_rms_prop: bool,
    /// Explore with gSDE, not with independent noise at each step.
    pub use_sde: bool,
    /// The steps between draws of gSDE's noise, which is also drawn for each rollout; -1 for no others.
    pub sde_sample_freq: i64,
    /// Standardise the advantages of each rollout.
    pub normalize_advantage: bool,
    /// How many of the latest episodes the logged means cover.
    pub stats_window_size: usize,
    /// The rollouts between rows of the log.
    pub log_interval: u64,
    /// The networks.
    pub policy: ActorCriticPolicy,
}

impl Default for A2c {
    fn default() -> Self {
        Self {
            learning_rate: 7e-4.into(),
            n_steps: 5,
            gamma: 0.99,
            gae_lambda: 1.0,
            ent_coef: 0.0,
            vf_coef: 0.5,
            max_grad_norm: 0.5,
            rms_prop_eps: 1e-5,
            use_rms_prop: true,
            use_sde: false,
            sde_sample_freq: -1,
            normalize_advantage: false,
            stats_window_size: 100,
            log_interval: 100,
            policy: ActorCriticPolicy::default(),
        }
    }
}

impl A2c {
    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let Self { ent_coef, vf_coef, max_grad_norm, .. } = *self;
        let head = self.policy.head(self.use_sde, self.sde_sample_freq)?;
        let optimizer = self.policy.optimizer(self.use_rms_prop.then_some(self.rms_prop_eps))?;
        let descent = (optimizer, Objective { ent_coef, vf_coef, max_grad_norm });
        Networks::new(&self.policy, head, descent, self.n_steps.saturating_mul(setup.n_envs), setup)
    }
}

impl Algorithm for A2c {
    const NAMES: &'static [&'static str] = &["a2c"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::positive("rms_prop_eps", self.rms_prop_eps)?;
        let settings =
            OnPolicySettings::new(self.n_steps, self.gamma, self.gae_lambda, self.log_interval);
        Ok(Box::new(OnPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<Networks> for A2c {
    fn update(&self, networks: &mut Networks, update: RolloutUpdate<'_>) -> Result<u64> {
        let RolloutUpdate { rollout, progress, metrics, means, .. } = update;
        let batches = networks.minibatches(rollout);
        let batch = batches.gather(&batches.rows(), self.normalize_advantage);
        let outputs = networks.forward(&batch);

        let costs = -batch.advantages;
        let policy_loss = ("train/policy_loss", Mean::Weighted(outputs.log_probs, &costs));
        let value_loss = Mean::SquaredError(outputs.values, &batch.returns);
        let loss = networks.loss(policy_loss, value_loss, outputs.entropies, means);

        let learning_rate = self.learning_rate.at(progress);
        networks.descend(loss, learning_rate)?;
        networks.passes = networks.passes.saturating_add(1);
        networks.report(learning_rate, metrics);
        Ok(1)
    }
}
