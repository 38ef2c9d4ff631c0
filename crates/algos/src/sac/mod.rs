//! Soft actor-critic (Haarnoja and others, 2018), and truncated quantile critics (Kuznetsov and
//! others, 2020) as SAC with other critics.

mod actor;
mod estimator;
mod temperature;

use std::sync::Arc;

use actor::SoftActor;
use estimator::{Estimator, Least, Truncated};
use temperature::Temperature;
pub use temperature::{EntCoef, TargetEntropy};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Optimized, Rowwise, Target, read, state};
use tolman_policy::{Accelerator, Critic, Head, NetworkSpec, Sde};
use tolman_spaces::Batch;
use tolman_train::{
    ActionNoise, Algorithm, DeviceKind, Learner, Means, Model, OffPolicy, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, Setup, check,
};

use crate::NetArch;
use crate::off_policy::{Design, off_policy_networks, off_policy_settings};
use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Critics, Loader, Replayed, continuous_elements, log_loss};
use crate::sde::noise_period;

off_policy_settings! {
    /// SAC's settings, for continuous actions with finite bounds. Names and defaults are SB3's.
    Sac(learning_rate = 3e-4, batch_size = 256, tau = 0.005, train_freq = 1) {
        /// The critics' step size, if it differs from `learning_rate`.
        #[serde(alias = "qf_learning_rate")]
        critic_learning_rate: Option<Schedule> = None,
        /// Noise on the actions while training, on top of the policy's own.
        action_noise: Option<ActionNoise> = None,
        /// The temperature: the weight of the entropy bonus.
        ent_coef: EntCoef = EntCoef::Auto(1.0),
        /// The entropy that an automatic temperature aims for.
        target_entropy: TargetEntropy = TargetEntropy::Auto,
        /// The minibatches between updates of the target critics.
        target_update_interval: u64 = 1,
        /// With quantile critics, how many of the highest target quantiles are dropped for each critic.
        top_quantiles_to_drop_per_net: usize = 0,
        /// Explore with gSDE, not with independent noise at each step.
        use_sde: bool = false,
        /// The steps between draws of gSDE's noise; -1 draws once between updates.
        sde_sample_freq: i64 = -1,
        /// Before learning begins, explore with gSDE and not uniformly.
        use_sde_at_warmup: bool = false,
        /// The networks.
        policy: SacPolicy = SacPolicy::default(),
    }
}

off_policy_networks! {
    /// SAC's networks: SB3's `policy_kwargs`, and a run file's `[policy]`.
    SacPolicy {
        /// The widths of the hidden layers.
        net_arch: NetArch = NetArch::separate(&[256, 256]),
        /// How many critics there are.
        n_critics: usize = 2,
        /// The keys of a Dict observation that the actor does not read.
        critic_only_keys: Vec<String> = Vec::new(),
        /// Each critic predicts this many quantiles of the return, not its mean, which makes TQC.
        n_quantiles: Option<usize> = None,
        /// With gSDE, the first value of each log standard deviation.
        log_std_init: f64 = -3.0,
        /// With gSDE, learn a spread for each feature and action, not for each feature alone.
        full_std: bool = true,
        /// With gSDE, let spreads above 1 grow only like a logarithm.
        use_expln: bool = false,
        /// With gSDE, let the noise and its variance pass gradient to the features.
        learn_features: bool = true,
        /// With gSDE, hold the mean within ± this before `tanh`; 0 for no limit.
        clip_mean: f64 = 2.0,
    }
}

impl Sac {
    /// TQC: 25 quantiles for each critic, of which targets drop the top two.
    pub fn tqc() -> Self {
        let policy = SacPolicy { n_quantiles: Some(25), ..SacPolicy::default() };
        Self { top_quantiles_to_drop_per_net: 2, policy, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        let dropped = self.top_quantiles_to_drop_per_net;
        let quantiles = self.policy.n_quantiles.unwrap_or(1);
        check::count("n_quantiles", quantiles as u64)?;
        check::that(
            dropped < quantiles,
            "top_quantiles_to_drop_per_net",
            dropped,
            &format!("below n_quantiles ({quantiles})"),
        )?;
        check::count("target_update_interval", self.target_update_interval)?;
        check::that(
            self.use_sde || !self.use_sde_at_warmup,
            "use_sde_at_warmup",
            true,
            "false without use_sde",
        )?;
        check::finite("log_std_init", self.policy.log_std_init)?;
        check::non_negative("clip_mean", self.policy.clip_mean)?;
        self.critic_learning_rate
            .iter()
            .try_for_each(|rate| rate.check("critic_learning_rate", check::non_negative))
    }

    fn head(&self) -> Result<Head> {
        let SacPolicy { full_std, use_expln, learn_features, clip_mean, .. } = &self.policy;
        let mut sde = Sde::default();
        (sde.full_std, sde.use_expln, sde.learn_features) =
            (*full_std, *use_expln, *learn_features);
        let period = noise_period(self.sde_sample_freq)?;
        let clip_mean = (*clip_mean > 0.0).then_some(*clip_mean as f32);
        Ok(if self.use_sde {
            Head::Sde { squash: true, sde, period, clip_mean }
        } else {
            Head::MeanAndStd
        })
    }

    fn estimator(&self) -> Box<dyn Estimator> {
        let n_critics = self.policy.n_critics;
        let dropped_per_critic = self.top_quantiles_to_drop_per_net;
        match self.policy.n_quantiles {
            Some(quantiles) => Box::new(Truncated { n_critics, quantiles, dropped_per_critic }),
            None => Box::new(Least { n_critics }),
        }
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements(self.name(), setup)?;
        let head = self.head()?;
        let estimator = self.estimator();
        let distribution = head.distribution(setup.actions)?;
        let design = Design {
            layers: (&self.policy).into(),
            net_arch: &self.policy.net_arch,
            critic_only_keys: &self.policy.critic_only_keys,
            n_critics: self.policy.n_critics,
            actor_outputs: head.outputs(&distribution),
            critic_outputs: estimator.outputs(),
        };
        let optimizer = self.policy.optimizer(TORCH_EPSILON)?;
        let (actor, critics, loader) = design.build(self.rows(), setup)?;
        let actor = SoftActor::new(actor, head, distribution, self.policy.log_std_init as f32)?;
        Ok(Networks {
            actor: Optimized::new(actor, optimizer),
            target_critics: Target::of(&critics),
            critics: Optimized::new(critics, optimizer),
            temperature: Temperature::new(
                self.ent_coef,
                self.target_entropy,
                actions,
                &loader.device,
            )?,
            estimator,
            loader,
        })
    }

    /// One update, with the actor's `draws` for the present and the next observations. Returns the
    /// critics' loss on each row.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        [draws, next_draws]: [Tensor<2>; 2],
        progress: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let Networks { actor, critics, target_critics, temperature, estimator, .. } = networks;
        let learning_rate = self.learning_rate.at(progress);
        let critic_rate =
            self.critic_learning_rate.as_ref().map_or(learning_rate, |rate| rate.at(progress));
        means.add("train/learning_rate", learning_rate);

        let (actions, log_probs) = actor.forward(batch, &draws);
        let alpha = temperature.value(means);
        temperature.adapt(&log_probs, learning_rate, means)?;

        // The bonus is part of the future, so the discount covers it.
        let (next_actions, next_log_probs) = actor.infer_next(batch, &next_draws);
        let next_values = target_critics.judge_next(batch, next_actions);
        let targets =
            batch.bootstrap(estimator.soft_targets(next_values, alpha.times(next_log_probs)));

        let losses = estimator.losses(critics.forward(batch), &targets);
        let critic_loss = (Rowwise::new(losses.clone()) * &batch.weights).mean();
        log_loss(means, "train/critic_loss", &critic_loss);
        critics.descend(critic_loss, critic_rate, f64::INFINITY)?;

        let values = critics.judge(self.policy.n_critics, batch, actions);
        let actor_loss =
            -Rowwise::new(estimator.soft_values(values, alpha.times(log_probs))).mean();
        log_loss(means, "train/actor_loss", &actor_loss);
        actor.descend(actor_loss, learning_rate, f64::INFINITY)?;

        if (critics.steps() - 1).is_multiple_of(self.target_update_interval) {
            target_critics.follow(critics, self.tau);
        }
        Ok(losses)
    }
}

impl Algorithm for Sac {
    const NAMES: &'static [&'static str] = &["sac", "tqc"];

    fn name(&self) -> &'static str {
        if self.policy.n_quantiles.is_some() { "tqc" } else { "sac" }
    }

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.check()?;
        let mut settings = self.loop_settings()?;
        (settings.action_noise, settings.policy_at_warmup) =
            (self.action_noise.clone(), self.use_sde_at_warmup);
        Ok(Box::new(OffPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OffPolicyUpdate<Networks> for Sac {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        let draws = networks.actor.draws(batch.actions.dims()[0], update.rng);
        let losses = self.learn(networks, &batch, draws, update.progress, update.means)?;
        networks.actor.report(update.means);
        if let Some(errors) = update.errors {
            errors.extend(read(&losses).iter().map(|&loss| networks.estimator.priority(loss)));
        }
        Ok(())
    }
}

pub(crate) struct Networks {
    actor: Optimized<SoftActor>,
    critics: Optimized<Critics>,
    target_critics: Target<Critics>,
    temperature: Temperature,
    estimator: Box<dyn Estimator>,
    loader: Loader,
}
state!(Networks { actor: "", critics: "critic", target_critics: "critic_target", temperature: "" });

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        self.actor.network_spec(self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.append_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.loader.observations(prepared);
        values.extend_from_slice(&read(&self.critics.mean_values(&obs, self.actor.mode(&obs))));
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.critics.to_critic().map(Some)
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
