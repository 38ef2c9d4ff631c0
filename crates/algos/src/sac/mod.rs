//! Soft actor-critic (Haarnoja and others, 2018). With other critics it is TQC (Kuznetsov and
//! others, 2020), DroQ (Hiraoka and others, 2022) or CrossQ (Bhatt and others, 2024).

mod actor;
mod discrete;
mod temperature;

use std::sync::Arc;

use actor::SoftActor;
pub(crate) use temperature::Temperature;
pub use temperature::{EntCoef, TargetEntropy};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Optimized, Rowwise, State, read, state};
use tolman_policy::{Accelerator, Critic, Head, NetworkSpec, Renorm, Sde};
use tolman_spaces::{Batch, Space};
use tolman_train::{
    ActionNoise, Algorithm, DeviceKind, Learner, Means, Model, OffPolicy, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, Setup, check,
};

use crate::action_values::{ActionValues, Estimator, actor_and_critics, distance_loss};
use crate::fine_tuning::Anchor;
use crate::off_policy::off_policy_settings;
use crate::parts::{Builder, Loader, Replayed, continuous_elements, log_loss};
use crate::sde::noise_period;
use crate::{NetArch, OptimizerKwargs};

off_policy_settings! {
    /// SAC's settings, for continuous actions with finite bounds or a Discrete one. Names and defaults are SB3's.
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
        /// The critics' updates for each of the actor's and the temperature's.
        policy_delay: u64 = 1,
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

actor_and_critics! {
    /// SAC's networks: SB3's `policy_kwargs`, and a run file's `[policy]`.
    SacPolicy(net_arch = [256, 256]) {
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

    /// CrossQ, with sb3-contrib's defaults: wide critics that renormalise a joint batch, and no targets.
    pub fn crossq() -> Self {
        let policy = SacPolicy {
            net_arch: NetArch { vf: vec![1024; 2], ..NetArch::separate(&[256; 2]) },
            batch_renorm: Some(Renorm::default()),
            joint_batch: true,
            target_critics: false,
            optimizer_kwargs: Some(OptimizerKwargs {
                betas: Some([0.5, 0.999]),
                ..Default::default()
            }),
            ..SacPolicy::default()
        };
        Self { learning_rate: 1e-3.into(), policy_delay: 3, policy, ..Self::default() }
    }

    /// DroQ, as SBX sets it up: critics with dropout and layer norms, which learn 20 times a step.
    pub fn droq() -> Self {
        let policy =
            SacPolicy { critic_dropout: 0.01, critic_layer_norm: true, ..SacPolicy::default() };
        Self { gradient_steps: 20, policy_delay: 20, policy, ..Self::default() }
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
        if let Some(atoms) = self.policy.n_atoms {
            check::that(
                self.policy.n_quantiles.is_none(),
                "n_atoms",
                atoms,
                "left out with n_quantiles",
            )?;
        }
        check::count("policy_delay", self.policy_delay)?;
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

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements(self.name(), setup)?;
        let head = self.head()?;
        let distribution = head.distribution(setup.actions)?;
        let mut design = self.policy.design()?;
        if let Some(quantiles) = self.policy.n_quantiles {
            let dropped_per_critic = self.top_quantiles_to_drop_per_net;
            design.estimator = Estimator::Truncated { quantiles, dropped_per_critic };
        }
        let (actor, critics, Builder { loader, .. }) =
            design.build(head.outputs(&distribution), self.rows(), setup)?;
        let actor = SoftActor::new(actor, head, distribution, self.policy.log_std_init as f32)?;
        Ok(Networks {
            anchor: Anchor::new(&self.fine_tuning, &actor)?,
            actor: Optimized::new(actor, design.optimizer),
            critics,
            temperature: Temperature::new(
                self.ent_coef,
                self.target_entropy,
                actions,
                &loader.device,
            )?,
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
        let Networks { actor, critics, temperature, anchor, .. } = networks;
        anchor.iter_mut().for_each(|anchor| anchor.begin_update(actor));
        let learning_rate = self.learning_rate.at(progress);
        let alpha = temperature.value(means);

        let (next_actions, next_log_probs) = actor.infer_next(batch, &next_draws);
        let losses = critics.losses(batch, next_actions, alpha.times(next_log_probs));
        self.improve_critics(critics, &losses, batch, progress, means)?;

        if self.is_actors_turn(critics, anchor) {
            let (actions, log_probs) = actor.forward(batch, &draws);
            temperature.adapt(&log_probs, learning_rate, means)?;
            let values = critics.soft_values(
                self.policy.n_critics,
                batch,
                actions.clone(),
                alpha.times(log_probs),
            );
            let mut actor_loss = -Rowwise::new(values.clone()).mean();
            if let Some(anchor) = anchor {
                // With the same draws, this holds the spread as well as the mean.
                let (cloned, _) = anchor.clone.infer(batch, &draws);
                actor_loss =
                    actor_loss + distance_loss(actions, cloned, &values) * anchor.hold(means);
            }
            log_loss(means, "train/actor_loss", &actor_loss);
            actor.descend(actor_loss, learning_rate, f64::INFINITY)?;
        }
        self.move_targets(critics);
        Ok(losses)
    }

    fn improve_critics(
        &self,
        critics: &mut ActionValues,
        losses: &Tensor<2>,
        batch: &Replayed<'_>,
        progress: f64,
        means: &mut Means,
    ) -> Result<()> {
        means.add("train/learning_rate", self.learning_rate.at(progress));
        let rate = self.critic_learning_rate.as_ref().unwrap_or(&self.learning_rate).at(progress);
        let loss = (Rowwise::new(losses.clone()) * &batch.weights).mean();
        log_loss(means, "train/critic_loss", &loss);
        Ok(critics.online.descend(loss, rate, f64::INFINITY)?)
    }

    fn is_actors_turn<N: State + Clone>(
        &self,
        critics: &ActionValues,
        anchor: &Option<Anchor<N>>,
    ) -> bool {
        critics.online.steps().is_multiple_of(self.policy_delay)
            && !anchor.as_ref().is_some_and(Anchor::is_warming_up)
    }

    fn move_targets(&self, critics: &mut ActionValues) {
        if (critics.online.steps() - 1).is_multiple_of(self.target_update_interval) {
            critics.follow(self.tau);
        }
    }
}

impl Algorithm for Sac {
    const NAMES: &'static [&'static str] = &["sac", "tqc", "crossq", "droq"];

    fn name(&self) -> &'static str {
        match self.policy {
            SacPolicy { n_quantiles: Some(_), .. } => "tqc",
            SacPolicy { target_critics: false, .. } => "crossq",
            SacPolicy { critic_dropout, .. } if critic_dropout > 0.0 => "droq",
            _ => "sac",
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
        let mut settings = self.loop_settings()?;
        settings.action_noise = self.action_noise.clone();
        settings.policy_at_warmup |= self.use_sde_at_warmup;
        if let (Space::Discrete { .. }, None) = (setup.actions.space(), self.policy.n_quantiles) {
            let networks = self.choice_networks(setup)?;
            return Ok(Box::new(OffPolicy::new(networks, self.clone(), settings, setup)?));
        }
        Ok(Box::new(OffPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OffPolicyUpdate<Networks> for Sac {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        let draws = networks.actor.draws(batch.actions.dims()[0], update.rng);
        let losses = self.learn(networks, &batch, draws, update.progress, update.means)?;
        networks.actor.report(update.means);
        networks.critics.prioritize(&losses, update.errors);
        Ok(())
    }
}

pub(crate) struct Networks {
    actor: Optimized<SoftActor>,
    critics: ActionValues,
    temperature: Temperature,
    anchor: Option<Anchor<SoftActor>>,
    loader: Loader,
}
state!(Networks { actor: "", critics: "", temperature: "", anchor: "clone" });

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        self.actor.network_spec(self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.append_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.loader.observations(prepared);
        values.extend_from_slice(&read(
            &self.critics.online.mean_values(&obs, self.actor.mode(&obs)),
        ));
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.critics.online.to_critic().map(Some)
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
