//! Proximal policy optimisation with a clipped objective (Schulman and others, 2017). With V-trace
//! it is APPO.

mod report;

use report::{Drift, Losses};
use tolman_buffers::Rollout;
use tolman_nn::{Loss, Rowwise};
use tolman_train::{
    Algorithm, Learner, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Schedule, Setup, check,
};

use crate::curiosity::Distillation;
use crate::on_policy::check_objective;
use crate::parts::{ActorCritic, Minibatch, Outputs};
use crate::settings::settings;
use crate::vtrace::{self, VTrace};
use crate::{ActorCriticPolicy, Curiosity, Memory, TaskEmbedding};

settings! {
    /// PPO's settings, for any observation and action space. Names and defaults are SB3's.
    Ppo {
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
        /// GAE's trade of bias (0) against variance (1).
        gae_lambda: f64 = 0.95,
        /// How far an action's probability ratio may leave 1 and still be rewarded.
        clip_range: Schedule = 0.2.into(),
        /// How far a value may move from its old one; no limit without it.
        clip_range_vf: Option<Schedule> = None,
        /// Standardise the advantages of each minibatch.
        normalize_advantage: bool = true,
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
        /// End an update early when a minibatch's KL divergence passes 1.5 times this.
        target_kl: Option<f64> = None,
        /// Learn an embedding of several tasks, and act on that.
        #[serde(skip_serializing_if = "Option::is_none")]
        task_embedding: Option<TaskEmbedding> = None,
        /// Add a bonus for observations that are new.
        #[serde(skip_serializing_if = "Option::is_none")]
        curiosity: Option<Curiosity> = None,
        /// Correct for steps that older weights took, which makes APPO. Workers then need not wait.
        #[serde(skip_serializing_if = "Option::is_none")]
        vtrace: Option<VTrace> = None,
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

impl Ppo {
    /// PPO with an LSTM, and the defaults of sb3-contrib's `RecurrentPPO`.
    pub fn recurrent() -> Self {
        let policy =
            ActorCriticPolicy { memory: Some(Memory::default()), ..ActorCriticPolicy::default() };
        Self { n_steps: 128, batch_size: 128, policy, ..Self::default() }
    }

    /// Asynchronous PPO: short rollouts, a few passes over each, and V-trace.
    pub fn appo() -> Self {
        let vtrace = Some(VTrace::default());
        Self { vtrace, n_steps: 64, batch_size: 256, n_epochs: 4, ..Self::default() }
    }

    /// Task-embedding PPO.
    pub fn task_embedded() -> Self {
        Self { task_embedding: Some(TaskEmbedding::default()), ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check_objective(self.ent_coef, self.vf_coef, self.max_grad_norm)?;
        check::count("batch_size", self.batch_size as u64)?;
        check::count("n_epochs", self.n_epochs)?;
        self.clip_range.check("clip_range", check::non_negative)?;
        self.clip_range_vf
            .iter()
            .try_for_each(|clip| clip.check("clip_range_vf", check::non_negative))?;
        self.vtrace.iter().try_for_each(VTrace::check)?;
        self.target_kl.iter().try_for_each(|&kl| check::positive("target_kl", kl))
    }

    /// The most rows of a minibatch.
    pub(crate) fn rows(&self, setup: &Setup<'_>) -> usize {
        self.batch_size.min(self.n_steps.saturating_mul(setup.n_envs))
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<ActorCritic> {
        let head = self.policy.head(self.use_sde, self.sde_sample_freq)?;
        let optimizer = self.policy.optimizer(None)?;
        let mut model = ActorCritic::new(&self.policy, head, optimizer, self.rows(setup), setup)?;
        model.curiosity = Distillation::new(&self.curiosity, &model.loader, setup)?;
        model.fine_tuned(&self.fine_tuning)
    }
}

impl Algorithm for Ppo {
    const NAMES: &'static [&'static str] = &["ppo", "te-ppo", "appo"];

    fn name(&self) -> &'static str {
        match self {
            Self { task_embedding: Some(_), .. } => "te-ppo",
            Self { vtrace: Some(_), .. } => "appo",
            _ => "ppo",
        }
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
        if let Some(embedding) = &self.task_embedding {
            for (name, is_on) in [
                ("fine_tuning", self.fine_tuning.is_some()),
                ("curiosity", self.curiosity.is_some()),
                ("vtrace", self.vtrace.is_some()),
            ] {
                check::that(!is_on, name, "on", "off with a task embedding")?;
            }
            return embedding.learner(self, settings, setup);
        }
        Ok(Box::new(OnPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<ActorCritic> for Ppo {
    fn corrects_for_lag(&self) -> bool {
        self.vtrace.is_some()
    }

    fn estimate(&self, model: &ActorCritic, rollout: &mut Rollout, settings: &OnPolicySettings) {
        vtrace::estimate(self.vtrace.as_ref(), model, rollout, settings);
    }

    fn add_bonuses(&self, model: &ActorCritic, rollout: &mut Rollout) {
        model.curiosity.iter().for_each(|curiosity| curiosity.reward(rollout, &model.loader));
    }

    fn update(&self, model: &mut ActorCritic, mut update: RolloutUpdate<'_>) -> Result<u64> {
        if let Some(updates) = model.warm_up(&mut update)? {
            return Ok(updates);
        }
        self.improve(model, update, |model, batch, _| {
            (model.forward(batch, self.ent_coef != 0.0), None)
        })
    }
}

impl Ppo {
    /// −mean(min(r · A, clip(r, 1 − ε, 1 + ε) · A)), where r is the ratio of an action's new
    /// probability to its old; less the entropy; and the squared error of the values.
    fn losses(
        &self,
        outputs: Outputs,
        batch: &Minibatch,
        epsilon: f32,
        value_clip: Option<f32>,
    ) -> Losses {
        let ratio = (Rowwise::new(outputs.log_probs) - &batch.old_log_probs).exp();
        let clipped = ratio.clone().clamp(1.0 - epsilon, 1.0 + epsilon);
        let policy = -(ratio * &batch.advantages).min(clipped * &batch.advantages).mean();

        let entropy = -Rowwise::new(outputs.entropies).mean();

        let mut values = Rowwise::new(outputs.values);
        if let Some(clip) = value_clip {
            values = (values - &batch.old_values).clamp(-clip, clip) + &batch.old_values;
        }
        let value = (values - &batch.returns).square().mean();

        let total = policy.clone() + entropy.clone() * self.ent_coef + value.clone() * self.vf_coef;
        Losses { policy, entropy, value, total }
    }

    /// One update. `forward` gives the outputs on some rows of the rollout, and any loss of its own.
    pub(crate) fn improve(
        &self,
        model: &mut ActorCritic,
        update: RolloutUpdate<'_>,
        forward: impl Fn(&mut ActorCritic, &Minibatch, &[usize]) -> (Outputs, Option<Loss>),
    ) -> Result<u64> {
        let RolloutUpdate { rollout, progress, rng, metrics, means, interrupt, .. } = update;
        let learning_rate = self.learning_rate.at(progress);
        let clip_range = self.clip_range.at(progress);
        let clip_range_vf = self.clip_range_vf.as_ref().map(|clip| clip.at(progress));
        let batches = model.minibatches(rollout);
        let mut rows = batches.rows();
        let mut updates = 0;

        'epochs: for epoch in 1..=self.n_epochs {
            model.passes = model.passes.saturating_add(1);
            means.forget("train/approx_kl");
            batches.shuffle(&mut rows, rng);
            for rows in rows.chunks(self.batch_size) {
                let batch = batches.gather(rows, self.normalize_advantage);
                if let Some(curiosity) = model.curiosity.as_mut().filter(|_| epoch == 1) {
                    curiosity.learn(&batch.obs, means)?;
                }
                let (outputs, other_loss) = forward(model, &batch, rows);
                let drift = Drift::new(&outputs.log_probs, &batch);
                let value_clip = clip_range_vf.map(|clip| clip as f32);
                let distributions = outputs.rows.clone();
                let mut losses = self.losses(outputs, &batch, clip_range as f32, value_clip);
                losses.total = other_loss.into_iter().fold(losses.total, |sum, loss| sum + loss);
                losses.total = model.held(losses.total, &distributions, &batch, means);

                losses.log(means);
                drift.log(clip_range, self.target_kl.is_some() || epoch == self.n_epochs, means);
                if self.target_kl.is_some_and(|target| drift.kl() > 1.5 * target) {
                    break 'epochs;
                }
                model.descend(losses.total, learning_rate, self.max_grad_norm)?;
                updates += 1;
                if interrupt.is_raised() {
                    break 'epochs;
                }
            }
        }

        model.report(learning_rate, metrics, means);
        metrics.record("train/clip_range", clip_range);
        if let Some(clip) = clip_range_vf {
            metrics.record("train/clip_range_vf", clip);
        }
        Ok(updates)
    }
}
