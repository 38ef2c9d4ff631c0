//! Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018), and DDPG
//! (Lillicrap and others, 2016) as its special case.

use std::sync::Arc;

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Network, Optimized, Rowwise, Target, read, state};
use tolman_policy::{Accelerator, Critic, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{
    ActionNoise, Algorithm, DeviceKind, Learner, Means, Model, OffPolicy, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, Setup, check,
};

use crate::action_values::{ActionValues, actor_and_critics};
use crate::off_policy::off_policy_settings;
use crate::parts::{Loader, Replayed, continuous_elements, log_loss, normal_draws};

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

actor_and_critics! {
    /// TD3's networks: SB3's `policy_kwargs`, and a run file's `[policy]`.
    Td3Policy(net_arch = [400, 300]) {}
}

impl Td3 {
    /// DDPG: one critic, no delay and no smoothing of the target.
    pub fn ddpg() -> Self {
        let policy = Td3Policy { n_critics: 1, ..Td3Policy::default() };
        Self { policy_delay: 1, target_policy_noise: 0.0, policy, ..Self::default() }
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements(self.name(), setup)?;
        let design = self.policy.design()?;
        let (actor, critics, loader) = design.build(actions, self.rows(), setup)?;
        Ok(Networks {
            target_actor: Target::of(&actor),
            actor: Optimized::new(actor, design.optimizer),
            critics,
            loader,
        })
    }

    /// One update, with standard normal `draws` for the target's actions. Returns, for each row,
    /// the critics' loss.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        draws: Tensor<2>,
        progress: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let Networks { actor, target_actor, critics, .. } = networks;
        let learning_rate = self.learning_rate.at(progress);
        let critic_rate =
            self.critic_learning_rate.as_ref().map_or(learning_rate, |rate| rate.at(progress));
        means.add("train/learning_rate", learning_rate);

        let noise = (draws * self.target_policy_noise)
            .clamp(-self.target_noise_clip, self.target_noise_clip);
        let next_actions = (batch.infer_next(target_actor).tanh() + noise).clamp(-1.0, 1.0);
        let no_penalty = (batch.rewards.clone(), 0.0);

        let losses = critics.losses(batch, next_actions, no_penalty.clone());
        let critic_loss = (Rowwise::new(losses.clone()) * &batch.weights).mean() * 2.0;
        log_loss(means, "train/critic_loss", &critic_loss);
        critics.online.descend(critic_loss, critic_rate, f64::INFINITY)?;

        if critics.online.steps().is_multiple_of(self.policy_delay) {
            let actions = batch.forward(actor).tanh();
            let actor_loss =
                -Rowwise::new(critics.soft_values(1, batch, actions, no_penalty)).mean();
            log_loss(means, "train/actor_loss", &actor_loss);
            actor.descend(actor_loss, learning_rate, f64::INFINITY)?;

            critics.follow(self.tau);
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
        networks.critics.prioritize(&losses, update.errors);
        Ok(())
    }
}

pub(crate) struct Networks {
    actor: Optimized<Network>,
    target_actor: Target<Network>,
    critics: ActionValues,
    loader: Loader,
}
state!(Networks { actor: "actor", target_actor: "actor_target", critics: "" });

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
            &self.critics.online.mean_values(&obs, self.actor.infer(&obs).tanh()),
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
