//! Synchronous advantage actor-critic (Mnih and others, 2016). With V-trace it is IMPALA (Espeholt
//! and others, 2018).

use tolman_buffers::Rollout;
use tolman_nn::Rowwise;
use tolman_train::{
    Algorithm, Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::ActorCriticPolicy;
use crate::on_policy::check_objective;
use crate::parts::{ActorCritic, Outputs, log_loss};
use crate::settings::settings;
use crate::vtrace::{self, VTrace};

settings! {
    /// A2C's settings, for any observation and action space. Names and defaults are SB3's.
    A2c {
        /// The optimizer's step size.
        learning_rate: Schedule = 7e-4.into(),
        /// The steps of each environment between updates.
        n_steps: usize = 5,
        /// The discount.
        gamma: f64 = 0.99,
        /// GAE's trade of bias (0) against variance (1).
        gae_lambda: f64 = 1.0,
        /// The weight of the entropy bonus.
        ent_coef: f64 = 0.0,
        /// The weight of the value loss.
        vf_coef: f64 = 0.5,
        /// The limit on the norm of all gradients together.
        max_grad_norm: f64 = 0.5,
        /// RMSprop's `eps`.
        rms_prop_eps: f64 = 1e-5,
        /// Optimise with RMSprop, not Adam.
        use_rms_prop: bool = true,
        /// Explore with gSDE, not with independent noise at each step.
        use_sde: bool = false,
        /// The steps between draws of gSDE's noise, which is also drawn for each rollout; -1 for no others.
        sde_sample_freq: i64 = -1,
        /// Standardise the advantages of each rollout.
        normalize_advantage: bool = false,
        /// Correct for steps that older weights took, which makes IMPALA. Workers then need not wait.
        #[serde(skip_serializing_if = "Option::is_none")]
        vtrace: Option<VTrace> = None,
        /// How it treats the policy that it starts from. It is on when that is a clone.
        #[serde(skip_serializing_if = "Option::is_none")]
        fine_tuning: Option<crate::FineTuning> = None,
        /// How many of the latest episodes the logged means cover.
        stats_window_size: usize = 100,
        /// The rollouts between rows of the log.
        log_interval: u64 = 100,
        /// The networks.
        policy: ActorCriticPolicy = ActorCriticPolicy::default(),
    }
}

impl A2c {
    /// IMPALA, with its paper's length of rollouts, entropy bonus and limit on the gradient.
    pub fn impala() -> Self {
        let vtrace = Some(VTrace::default());
        Self { vtrace, n_steps: 20, ent_coef: 0.01, max_grad_norm: 40.0, ..Self::default() }
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<ActorCritic> {
        check_objective(self.ent_coef, self.vf_coef, self.max_grad_norm)?;
        let head = self.policy.head(self.use_sde, self.sde_sample_freq)?;
        let optimizer = self.policy.optimizer(self.use_rms_prop.then_some(self.rms_prop_eps))?;
        ActorCritic::new(
            &self.policy,
            head,
            optimizer,
            self.n_steps.saturating_mul(setup.n_envs),
            setup,
        )?
        .fine_tuned(&self.fine_tuning)
    }
}

impl Algorithm for A2c {
    const NAMES: &'static [&'static str] = &["a2c", "impala"];

    fn name(&self) -> &'static str {
        if self.vtrace.is_some() { "impala" } else { "a2c" }
    }

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::positive("rms_prop_eps", self.rms_prop_eps)?;
        self.vtrace.iter().try_for_each(VTrace::check)?;
        let settings =
            OnPolicySettings::new(self.n_steps, self.gamma, self.gae_lambda, self.log_interval);
        Ok(Box::new(OnPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<ActorCritic> for A2c {
    fn corrects_for_lag(&self) -> bool {
        self.vtrace.is_some()
    }

    fn estimate(&self, model: &ActorCritic, rollout: &mut Rollout, settings: &OnPolicySettings) {
        vtrace::estimate(self.vtrace.as_ref(), model, rollout, settings);
    }

    fn update(&self, model: &mut ActorCritic, mut update: RolloutUpdate<'_>) -> Result<u64> {
        if let Some(updates) = model.warm_up(&mut update)? {
            return Ok(updates);
        }
        let RolloutUpdate { rollout, progress, metrics, means, .. } = update;
        let batches = model.minibatches(rollout);
        let batch = batches.gather(&batches.rows(), self.normalize_advantage);
        let Outputs { log_probs, values, entropies, rows } =
            model.forward(&batch, self.ent_coef != 0.0);

        let policy_loss = -(Rowwise::new(log_probs) * &batch.advantages).mean();
        let entropy_loss = -Rowwise::new(entropies).mean();
        let value_loss = (Rowwise::new(values) - &batch.returns).square().mean();
        log_loss(means, "train/policy_loss", &policy_loss);
        log_loss(means, "train/entropy_loss", &entropy_loss);
        log_loss(means, "train/value_loss", &value_loss);

        let loss = policy_loss + entropy_loss * self.ent_coef + value_loss * self.vf_coef;
        let loss = model.held(loss, &rows, &batch, means);
        let learning_rate = self.learning_rate.at(progress);
        model.descend(loss, learning_rate, self.max_grad_norm)?;
        model.passes = model.passes.saturating_add(1);
        model.report(learning_rate, metrics, means);
        Ok(1)
    }
}
