//! Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018), and DDPG
//! (Lillicrap and others, 2016) as its special case.

use std::sync::Arc;

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Network, Optimized, Rowwise, Target, ops, read, state};
use tolman_policy::{Accelerator, Critic, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{
    ActionNoise, Algorithm, DeviceKind, Learner, Means, Model, OffPolicy, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, Setup, check,
};

use crate::NetArch;
use crate::off_policy::{Design, error_size, off_policy_networks, off_policy_settings};
use crate::optimizer::TORCH_EPSILON;
use crate::parts::{Critics, Loader, Replayed, continuous_elements, log_loss, normal_draws};

off_policy_settings! {
    /// TD3's settings, for continuous actions with finite bounds. Names and defaults are SB3's.
    Td3(learning_rate = 1e-3, batch_size = 256, tau = 0.005, train_freq = 1) {
        /// The critics' step size, if it differs from `learning_rate`.
        #[serde(alias = "qf_learning_rate")]
        critic_learning_rate: Option<Schedule> = None,
        /// Noise on the actions while training. Without it, the policy does not explore.
        action_noise: Option<ActionNoise> = None,
        /// The critics' updates for each of the actor's and the targets'.
        policy_delay: u64 = 2,
        /// The deviation of the noise that smooths the target's action.
        target_policy_noise: f64 = 0.2,
        /// The limit on that noise.
        target_noise_clip: f64 = 0.5,
        /// The networks.
        policy: Td3Policy = Td3Policy::default(),
    }
}

off_policy_networks! {
    /// TD3's networks: SB3's `policy_kwargs`, and a run file's `[policy]`.
    Td3Policy {
        /// The widths of the hidden layers.
        net_arch: NetArch = NetArch::separate(&[400, 300]),
        /// How many critics there are. Targets take the least of their values.
        n_critics: usize = 2,
        /// The keys of a Dict observation that the actor does not read.
        critic_only_keys: Vec<String> = Vec::new(),
    }
}

impl Td3 {
    /// DDPG: one critic, no delay and no smoothing of the target.
    pub fn ddpg() -> Self {
        let policy = Td3Policy { n_critics: 1, ..Td3Policy::default() };
        Self { policy_delay: 1, target_policy_noise: 0.0, policy, ..Self::default() }
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let design = Design {
            layers: (&self.policy).into(),
            net_arch: &self.policy.net_arch,
            critic_only_keys: &self.policy.critic_only_keys,
            n_critics: self.policy.n_critics,
            actor_outputs: continuous_elements(self.name(), setup)?,
            critic_outputs: 1,
        };
        let optimizer = self.policy.optimizer(TORCH_EPSILON)?;
        let (actor, critics, loader) = design.build(self.rows(), setup)?;
        Ok(Networks {
            target_actor: Target::of(&actor),
            target_critics: Target::of(&critics),
            actor: Optimized::new(actor, optimizer),
            critics: Optimized::new(critics, optimizer),
            loader,
        })
    }

    /// One update, with standard normal `draws` for the target's actions. Returns, for each row,
    /// half the sum of the critics' squared errors.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        draws: Tensor<2>,
        progress: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let Networks { actor, target_actor, critics, target_critics, .. } = networks;
        let learning_rate = self.learning_rate.at(progress);
        let critic_rate =
            self.critic_learning_rate.as_ref().map_or(learning_rate, |rate| rate.at(progress));
        means.add("train/learning_rate", learning_rate);

        let noise = (draws * self.target_policy_noise)
            .clamp(-self.target_noise_clip, self.target_noise_clip);
        let next_actions = (batch.infer_next(target_actor).tanh() + noise).clamp(-1.0, 1.0);
        let targets = batch.bootstrap(target_critics.judge_next(batch, next_actions).min_dim(1));

        let losses = ops::huber(critics.forward(batch), &targets, f32::INFINITY);
        let critic_loss = (Rowwise::new(losses.clone()) * &batch.weights).mean() * 2.0;
        log_loss(means, "train/critic_loss", &critic_loss);
        critics.descend(critic_loss, critic_rate, f64::INFINITY)?;

        if critics.steps().is_multiple_of(self.policy_delay) {
            let actions = batch.forward(actor).tanh();
            let actor_loss = -Rowwise::new(critics.judge(1, batch, actions)).mean();
            log_loss(means, "train/actor_loss", &actor_loss);
            actor.descend(actor_loss, learning_rate, f64::INFINITY)?;

            target_critics.follow(critics, self.tau);
            target_actor.follow(actor, self.tau);
        }
        Ok(losses)
    }
}

impl Algorithm for Td3 {
    const NAMES: &'static [&'static str] = &["td3", "ddpg"];

    fn name(&self) -> &'static str {
        if self.policy_delay == 1 && self.target_policy_noise == 0.0 { "ddpg" } else { "td3" }
    }

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        check::count("policy_delay", self.policy_delay)?;
        check::non_negative("target_policy_noise", self.target_policy_noise)?;
        check::non_negative("target_noise_clip", self.target_noise_clip)?;
        self.critic_learning_rate
            .iter()
            .try_for_each(|rate| rate.check("critic_learning_rate", check::non_negative))?;
        let mut settings = self.loop_settings()?;
        settings.action_noise = self.action_noise.clone();
        Ok(Box::new(OffPolicy::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }
}

impl OffPolicyUpdate<Networks> for Td3 {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        let draws = normal_draws(batch.actions.dims(), update.rng, &networks.loader.device);
        let losses = self.learn(networks, &batch, draws, update.progress, update.means)?;
        if let Some(errors) = update.errors {
            errors
                .extend(read(&losses).iter().map(|&loss| error_size(loss, self.policy.n_critics)));
        }
        Ok(())
    }
}

pub(crate) struct Networks {
    actor: Optimized<Network>,
    target_actor: Target<Network>,
    critics: Optimized<Critics>,
    target_critics: Target<Critics>,
    loader: Loader,
}
state!(Networks {
    actor: "actor",
    target_actor: "actor_target",
    critics: "critic",
    target_critics: "critic_target"
});

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.actor.graph().clone(), Head::Deterministic, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.append_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.loader.observations(prepared);
        values.extend_from_slice(&read(
            &self.critics.mean_values(&obs, self.actor.infer(&obs).tanh()),
        ));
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
