//! Relative entropy policy search (Peters, Mülling and Altun, 2010).
//!
//! The samples of a rollout are reweighted to the highest reward that keeps them within ε of their
//! own distribution, and keeps the flow of features into and out of states as it was. The policy is
//! then fitted to the weighted samples. The features are the critic's last hidden layer.

mod dual;

use dual::Dual;
use nalgebra::{DMatrix, DVector};
use tolman_buffers::Rollout;
use tolman_nn::{Rowwise, column, read};
use tolman_train::{
    Algorithm, Error, Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::ActorCriticPolicy;
use crate::on_policy::check_objective;
use crate::parts::{ActorCritic, Minibatch, Outputs, log_loss};
use crate::settings::settings;

/// The dual's time grows with the square of this.
const MAX_FEATURES: usize = 1024;

settings! {
    /// REPS's settings, for any observation and action space.
    Reps {
        /// The most KL divergence of the reweighted samples from the collected ones.
        epsilon: f64 = 0.5,
        /// The penalty on the dual's weights. A smaller one holds the flow of features more strictly.
        l2_reg_dual: f64 = 1.0,
        /// The optimizer's step size.
        learning_rate: Schedule = 3e-4.into(),
        /// The steps of each environment between updates.
        n_steps: usize = 2048,
        /// The rows of a minibatch. It may exceed the rollout.
        batch_size: usize = 64,
        /// The passes over each rollout.
        n_epochs: u64 = 10,
        /// The discount.
        gamma: f64 = 0.99,
        /// How far the Bellman errors look ahead, as in GAE. The paper's have one step, which is 0.
        gae_lambda: f64 = 0.95,
        /// The weight of the entropy bonus.
        ent_coef: f64 = 0.0,
        /// The weight of the value loss.
        vf_coef: f64 = 0.5,
        /// The limit on the norm of all gradients together.
        max_grad_norm: f64 = 0.5,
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
        /// The networks.
        policy: ActorCriticPolicy = ActorCriticPolicy::default(),
    }
}

impl Reps {
    fn check(&self) -> Result<()> {
        for (name, value) in [("epsilon", self.epsilon), ("l2_reg_dual", self.l2_reg_dual)] {
            check::finite(name, value)?;
            check::positive(name, value)?;
        }
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::count("batch_size", self.batch_size as u64)?;
        check::count("n_epochs", self.n_epochs)
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<ActorCritic> {
        check_objective(self.ent_coef, self.vf_coef, self.max_grad_norm)?;
        let head = self.policy.head(self.use_sde, self.sde_sample_freq)?;
        let rows = self.n_steps.saturating_mul(setup.n_envs);
        let networks =
            ActorCritic::new(&self.policy, head, self.policy.optimizer(None)?, rows, setup)?;
        let features = networks.networks.critic.graph().latent();
        let allowed = format!("at most {MAX_FEATURES} for reps");
        check::that(features <= MAX_FEATURES, "the critic's last width", features, &allowed)?;
        networks.fine_tuned(&self.fine_tuning)
    }

    /// For each of `rows`, which `batch` holds, γ φ(s′) − φ(s), where φ is 0 on average and after
    /// an episode's end. With `gae_lambda`, those of later steps are added as in GAE.
    fn flows(&self, features: DMatrix<f64>, rollout: &Rollout, rows: &[usize]) -> DMatrix<f64> {
        let mean = features.column_mean();
        let mut flows = features.clone();
        for (index, &row) in rows.iter().enumerate().rev() {
            let goes_on = rows.get(index + 1).is_some_and(|&next| rollout.continues(row, next));
            let next = match goes_on {
                true => features.column(index + 1) + flows.column(index + 1) * self.gae_lambda,
                false if rollout.terminates(row) => mean.clone(),
                // The rollout keeps no features of what followed, so the step stands in for it.
                false => features.column(index).into(),
            };
            flows.set_column(
                index,
                &((next - &mean) * self.gamma - (features.column(index) - &mean)),
            );
        }
        flows
    }

    fn dual(
        &self,
        networks: &ActorCritic,
        rollout: &Rollout,
        rows: &[usize],
        batch: &Minibatch,
    ) -> Result<Dual> {
        let features = networks.value_features(batch)?;
        let width = features.dims()[1];
        let features = read(&features);
        let features =
            DMatrix::from_iterator(width, rows.len(), features.iter().map(|&x| x.into()));
        let errors = rows.iter().map(|&row| rollout.advantages()[row].into());
        let errors = DVector::from_iterator(rows.len(), errors);
        Ok(Dual::new(errors, self.flows(features, rollout, rows), self.epsilon, self.l2_reg_dual))
    }
}

impl Algorithm for Reps {
    const NAMES: &'static [&'static str] = &["reps"];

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

impl OnPolicyUpdate<ActorCritic> for Reps {
    fn update(&self, networks: &mut ActorCritic, mut update: RolloutUpdate<'_>) -> Result<u64> {
        if let Some(updates) = networks.warm_up(&mut update)? {
            return Ok(updates);
        }
        let RolloutUpdate { rollout, progress, rng, metrics, means, interrupt, .. } = update;
        let batches = networks.minibatches(rollout);
        let in_order: Vec<_> = rollout.real_rows_by_env().collect();
        let dual = self.dual(networks, rollout, &in_order, &batches.gather(&in_order, false))?;
        let solution = dual.solve().ok_or(Error::NotFinite("Bellman error"))?;
        metrics.record("train/temperature", solution.temperature);
        metrics.record("train/sample_kl", solution.kl);
        let mut weights = vec![0.0; rollout.advantages().len()];
        for (&row, share) in in_order.iter().zip(&solution.shares) {
            weights[row] = (share * in_order.len() as f64) as f32;
        }

        let learning_rate = self.learning_rate.at(progress);
        let mut rows = in_order;
        let mut updates = 0;
        'epochs: for _ in 0..self.n_epochs {
            networks.passes = networks.passes.saturating_add(1);
            batches.shuffle(&mut rows, rng);
            for rows in rows.chunks(self.batch_size) {
                let batch = batches.gather(rows, false);
                let Outputs { log_probs, values, entropies, rows: distributions } =
                    networks.forward(&batch, self.ent_coef != 0.0);
                let weights =
                    column(rows.iter().map(|&row| weights[row]).collect(), &networks.loader.device);

                let policy_loss = -(Rowwise::new(log_probs) * &weights).mean();
                let entropy_loss = -Rowwise::new(entropies).mean();
                let value_loss = (Rowwise::new(values) - &batch.returns).square().mean();
                log_loss(means, "train/policy_loss", &policy_loss);
                log_loss(means, "train/entropy_loss", &entropy_loss);
                log_loss(means, "train/value_loss", &value_loss);

                let loss = policy_loss + entropy_loss * self.ent_coef + value_loss * self.vf_coef;
                let loss = networks.held(loss, &distributions, &batch, means);
                networks.descend(loss, learning_rate, self.max_grad_norm)?;
                updates += 1;
                if interrupt.is_raised() {
                    break 'epochs;
                }
            }
        }
        networks.report(learning_rate, metrics, means);
        Ok(updates)
    }
}
