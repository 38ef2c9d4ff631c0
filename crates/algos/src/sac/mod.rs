//! Soft actor-critic (Haarnoja and others, 2018), and truncated quantile critics (Kuznetsov and
//! others, 2020) as SAC with other critics.

mod actor;
mod temperature;

use actor::SoftActor;
use temperature::Temperature;
pub use temperature::{EntCoef, TargetEntropy};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{add_to_mean, ops, read};
use tolman_policy::{Head, NetworkSpec, Sde, Visitor};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};
use tolman_train::{
    ActionNoise, Algorithm, DeviceKind, Learner, Means, Model, OffPolicy, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, Setup, check,
};

use crate::NetArch;
use crate::inputs::Encoding;
use crate::off_policy::{
    Critics, MAX_CRITICS, Network, Replayed, continuous_elements, off_policy_networks,
    off_policy_settings, quantile_fractions,
};
use crate::optimizer::TORCH_EPSILON;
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
        let (dropped, quantiles) =
            (self.top_quantiles_to_drop_per_net, self.policy.n_quantiles.unwrap_or(1));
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
        let (SacPolicy { full_std, use_expln, learn_features, clip_mean, .. }, mut sde) =
            (&self.policy, Sde::default());
        (sde.full_std, sde.use_expln, sde.learn_features) =
            (*full_std, *use_expln, *learn_features);
        let (period, clip_mean) =
            (noise_period(self.sde_sample_freq)?, (*clip_mean > 0.0).then_some(*clip_mean as f32));
        Ok(if self.use_sde {
            Head::Sde { squash: true, sde, period, clip_mean }
        } else {
            Head::MeanAndStd
        })
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let (policy, actions) = (&self.policy, continuous_elements(self.name(), setup)?);
        let rows = self.batch_size.saturating_mul(policy.n_critics.min(MAX_CRITICS));
        let (layers, optimizer) = (policy.layers(rows, setup)?, policy.optimizer(TORCH_EPSILON)?);
        let (seen, all) = (policy.plan(&policy.critic_only_keys, setup)?, policy.plan(&[], setup)?);
        let ((pi, qf), rng) =
            (policy.net_arch.unshared()?, &mut Rng::stream(setup.seed, Stream::Weights, 0));
        let encoding = Encoding::new(policy.normalize_images, &all, qf, rows, setup)?;
        let (head, device) = (self.head()?, &encoding.device);

        let (distribution, mut actor_layers) = (head.distribution(setup.actions)?, layers);
        actor_layers.extras.latent = self.use_sde;
        let (trunk, of_critics) =
            (layers.trunk(&seen, rng, device)?, layers.trunk(&all, rng, device)?);
        let stack =
            actor_layers.build(seen.outputs(), pi, head.outputs(&distribution), rng, device)?;
        let (network, log_std_init) = (Network { trunk, stack }, policy.log_std_init as f32);
        let critic = || {
            layers.build(all.outputs() + actions, qf, policy.n_quantiles.unwrap_or(1), rng, device)
        };
        Ok(Networks {
            actor: SoftActor::new(network, head, distribution, log_std_init, optimizer, device),
            critics: Critics::new(
                policy.n_critics,
                optimizer,
                of_critics,
                critic,
                setup.actions,
                device,
            )?,
            temperature: Temperature::new(self.ent_coef, self.target_entropy, actions)?,
            encoding,
        })
    }

    /// One update, with the actor's `draws` for the present and the next observations. Returns the
    /// critics' loss on each row.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        Replayed { obs, next_obs, steps }: &Replayed,
        [draws, next_draws]: [Tensor<2>; 2],
        progress: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let Networks { actor, critics, temperature, .. } = networks;
        let learning_rate = self.learning_rate.at(progress);
        means.add("train/learning_rate", learning_rate);

        let (actions, log_probs) = actor.forward(obs, &draws);
        let alpha = temperature.value();
        means.add("train/ent_coef", alpha);
        temperature.adapt(&log_probs, learning_rate, means)?;

        // The bonus is part of the future, so the discount covers it.
        let (next_actions, next_log_probs) = actor.infer(next_obs, &next_draws);
        let next_values = critics.judge_by_targets(next_obs, next_actions);
        let targets = steps.bootstrap(self.pessimistic(next_values, next_log_probs, alpha));

        let losses = self.critic_losses(critics.forward(obs, &steps.actions), &targets);
        let critic_loss = ops::weighted_mean(losses.clone(), &steps.weights);
        add_to_mean(means, "train/critic_loss", &critic_loss);
        critics.descend(
            critic_loss,
            self.critic_learning_rate.as_ref().map_or(learning_rate, |rate| rate.at(progress)),
        )?;

        let values = critics.judge(self.policy.n_critics, obs, actions);
        let values = if self.policy.n_quantiles.is_some() { values.mean_dim(1) } else { values };
        let actor_loss = ops::mean(ops::Mean::Negated(ops::soft_minimum(values, log_probs, alpha)));
        add_to_mean(means, "train/actor_loss", &actor_loss);
        actor.descend(actor_loss, learning_rate)?;

        if (critics.updates() - 1).is_multiple_of(self.target_update_interval) {
            critics.update_targets(self.tau);
        }
        Ok(losses)
    }

    /// Soft values that counter overestimation: SAC takes the least, and TQC drops the highest quantiles.
    fn pessimistic(&self, values: Tensor<2>, log_probs: Tensor<2>, alpha: f32) -> Tensor<2> {
        let Some(quantiles) = self.policy.n_quantiles else {
            return ops::soft_minimum(values, log_probs, alpha);
        };
        let kept = (quantiles - self.top_quantiles_to_drop_per_net) * self.policy.n_critics;
        values.sort(1).narrow(1, 0, kept) - log_probs * alpha
    }

    fn critic_losses(&self, predictions: Tensor<2>, targets: &Tensor<2>) -> Tensor<2> {
        let Some(quantiles) = self.policy.n_quantiles else {
            return ops::huber(predictions, targets, f32::INFINITY);
        };
        let fractions = quantile_fractions(quantiles).repeat(self.policy.n_critics);
        ops::quantile_huber(predictions, &fractions, targets) / fractions.len() as f32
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
        let batch = Replayed::new(update.batch, &networks.encoding);
        let draws = networks.actor.draws(self.batch_size, update.rng, &networks.encoding.device);
        let losses = self.learn(networks, &batch, draws, update.progress, update.means)?;
        networks.actor.report(update.means);
        if let Some(errors) = update.errors {
            let size = |&loss| {
                if self.policy.n_quantiles.is_some() {
                    loss
                } else {
                    networks.critics.error_size(loss)
                }
            };
            errors.extend(read(&losses).iter().map(size));
        }
        Ok(())
    }
}

pub(crate) struct Networks {
    pub actor: SoftActor,
    pub critics: Critics,
    temperature: Temperature,
    pub encoding: Encoding,
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        self.actor.network_spec(self.encoding.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.encoding.observations(prepared);
        self.critics.mean_values(&obs, self.actor.mode(&obs), values);
    }

    fn device(&self) -> DeviceKind {
        self.encoding.kind
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) {
        self.actor.network.visit("actor", visit);
        self.actor.log_std.iter_mut().for_each(|log_std| log_std.visit("log_std", visit));
        self.critics.visit(visit);
        self.temperature.visit(visit);
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.actor.write(file)?;
        self.critics.write(file)?;
        self.temperature.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.actor.read(file)?;
        self.critics.read(file)?;
        self.temperature.read(file)
    }
}
