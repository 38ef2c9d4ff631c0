//! Trust region policy optimisation (Schulman and others, 2015), and the natural policy gradient
//! (Kakade, 2001) as TRPO without its line search.

mod conjugate;
mod local;

use conjugate::{dot, solve};
pub(crate) use local::LocalModel;
use tolman_distributions::Distribution;
use tolman_train::{
    Algorithm, Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::ActorCriticPolicy;
use crate::parts::{ActorCritic, Layers, Minibatch};
use crate::settings::settings;

settings! {
    /// TRPO's settings, for any observation and action space. Names and defaults are sb3-contrib's.
    Trpo {
        /// The critic's step size.
        learning_rate: Schedule = 1e-3.into(),
        /// The steps of each environment between updates.
        n_steps: usize = 2048,
        /// The rows of a minibatch for the critic. It may exceed the rollout.
        batch_size: usize = 128,
        /// The discount.
        gamma: f64 = 0.99,
        /// GAE's trade of bias (0) against variance (1).
        gae_lambda: f64 = 0.95,
        /// The mean KL divergence that one update may move the policy by. For actions without
        /// a choice, that is the mean over their elements too.
        target_kl: f64 = 0.01,
        /// The most steps of conjugate gradients toward the natural gradient.
        cg_max_steps: usize = 15,
        /// Added to the diagonal of the Fisher matrix.
        cg_damping: f64 = 0.1,
        /// How much of a step is left after each try that fails.
        line_search_shrinking_factor: f64 = 0.8,
        /// The most tries of the line search. With 0 the step is taken untried, which makes NPG.
        line_search_max_iter: usize = 10,
        /// The critic's passes over each rollout.
        n_critic_updates: u64 = 10,
        /// Standardise the advantages of each rollout.
        normalize_advantage: bool = true,
        /// The actor learns from one row in this many.
        sub_sampling_factor: usize = 1,
        /// Explore with gSDE, not with independent noise at each step.
        use_sde: bool = false,
        /// The steps between draws of gSDE's noise, which is also drawn for each rollout; -1 for no others.
        sde_sample_freq: i64 = -1,
        /// How it treats the policy that it starts from. It is on when that is a clone.
        #[serde(skip_serializing_if = "Option::is_none")]
        fine_tuning: Option<crate::FineTuning> = None,
        /// How many of the latest episodes the logged means cover.
        stats_window_size: usize = 100,
        /// The rollouts between rows of the log.
        log_interval: u64 = 1,
        /// The networks. What actor and critic share, only the actor trains.
        policy: ActorCriticPolicy = ActorCriticPolicy::default(),
    }
}

/// Where a step of the actor led.
struct Stepped {
    objective: f32,
    kl: f32,
    is_taken: bool,
}

/// sb3-contrib takes the divergence's mean over the elements of a Box or of bits, but its sum over
/// choices. The presets' `target_kl` and `cg_damping` were tuned for that.
fn averaged_elements(distribution: &Distribution) -> f32 {
    let has_choices = distribution.head_width() > distribution.sample_width();
    if has_choices { 1.0 } else { distribution.sample_width() as f32 }
}

impl Trpo {
    /// The natural policy gradient: the step that would reach `target_kl` if the divergence were
    /// quadratic, with no line search.
    pub fn npg() -> Self {
        Self { line_search_max_iter: 0, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::count("batch_size", self.batch_size as u64)?;
        check::finite("target_kl", self.target_kl)?;
        check::positive("target_kl", self.target_kl)?;
        check::count("cg_max_steps", self.cg_max_steps as u64)?;
        check::non_negative("cg_damping", self.cg_damping)?;
        let factor = self.line_search_shrinking_factor;
        let shrinks = factor > 0.0 && factor < 1.0;
        check::that(shrinks, "line_search_shrinking_factor", factor, "above 0 and below 1")?;
        check::count("sub_sampling_factor", self.sub_sampling_factor as u64)
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<ActorCritic> {
        let head = self.policy.head(self.use_sde, self.sde_sample_freq)?;
        let reason = "a trust region needs a policy that only its weights change";
        Layers::from(&self.policy).check_deterministic(reason, setup)?;
        let rows = self.n_steps.saturating_mul(setup.n_envs);
        ActorCritic::new(&self.policy, head, self.policy.optimizer(None)?, rows, setup)?
            .fine_tuned(&self.fine_tuning)
    }

    fn step_actor(&self, networks: &mut ActorCritic, batch: &Minibatch) -> Result<Stepped> {
        let model = LocalModel::new(networks, batch)?;
        let (objective, gradient) = model.objective_and_gradient(networks)?;
        let elements = averaged_elements(networks.distribution());
        let mut damped = |direction: &[f64]| {
            let pairs = model.fisher_product(networks, direction).into_iter().zip(direction);
            pairs.map(|(x, own)| x / f64::from(elements) + self.cg_damping * own).collect()
        };
        let direction = solve(&mut damped, &gradient, self.cg_max_steps);

        // A step s moves the policy by about half of s · F s.
        let mut length = (2.0 * self.target_kl / dot(&direction, &damped(&direction))).sqrt();
        if length.is_finite() {
            for _ in 0..self.line_search_max_iter.max(1) {
                model.move_actor(networks, &direction, length);
                let (reached, kl) = model.objective_and_kl(networks);
                let kl = kl / elements;
                let is_taken = match self.line_search_max_iter {
                    0 => reached.is_finite() && kl.is_finite(),
                    _ => f64::from(kl) < self.target_kl && reached > objective,
                };
                if is_taken {
                    return Ok(Stepped { objective: reached, kl, is_taken });
                }
                length *= self.line_search_shrinking_factor;
            }
            model.restore_actor(networks);
        }
        Ok(Stepped { objective, kl: 0.0, is_taken: false })
    }
}

impl Algorithm for Trpo {
    const NAMES: &'static [&'static str] = &["trpo", "npg"];

    fn name(&self) -> &'static str {
        if self.line_search_max_iter == 0 { "npg" } else { "trpo" }
    }

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.check()?;
        let settings =
            OnPolicySettings::new(self.n_steps, self.gamma, self.gae_lambda, self.log_interval);
        Ok(Box::new(OnPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<ActorCritic> for Trpo {
    fn update(&self, networks: &mut ActorCritic, mut update: RolloutUpdate<'_>) -> Result<u64> {
        if let Some(updates) = networks.warm_up(&mut update)? {
            return Ok(updates);
        }
        let batches = networks.minibatches(update.rollout);
        let mut rows = batches.rows();
        if self.sub_sampling_factor > 1 {
            batches.shuffle(&mut rows, update.rng);
        }
        let sample = &rows[..rows.len().div_ceil(self.sub_sampling_factor)];
        let mut batch = batches.gather(sample, self.normalize_advantage);
        networks.hold_advantages(&mut batch, update.means);
        let step = self.step_actor(networks, &batch)?;
        update.means.add("train/policy_objective", step.objective);
        update.means.add("train/kl_divergence_loss", step.kl);
        if self.line_search_max_iter > 0 {
            update.means.add("train/is_line_search_success", step.is_taken);
        }

        let learning_rate = self.learning_rate.at(update.progress);
        let plan = (self.n_critic_updates, self.batch_size, learning_rate);
        let updates = networks.fit_critic(&batches, rows, plan, &mut update)?;
        networks.passes = networks.passes.saturating_add(1);
        networks.report(learning_rate, update.metrics, update.means);
        Ok(1 + updates)
    }
}
