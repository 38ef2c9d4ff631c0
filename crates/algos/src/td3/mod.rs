//! Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018), and DDPG
//! (Lillicrap and others, 2016) as its special case.

mod networks;

pub(crate) use networks::{Networks, Smoothing};
use tolman_nn::Rowwise;
use tolman_nn::burn::tensor::Tensor;
use tolman_train::{
    ActionNoise, Algorithm, Learner, Means, OffPolicy, OffPolicyUpdate, ReplayUpdate, Result,
    Schedule, Setup, check,
};

use crate::action_values::{actor_and_critics, distance_loss};
use crate::fine_tuning::Anchor;
use crate::off_policy::off_policy_settings;
use crate::parts::{Replayed, continuous_elements, normal_draws};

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

    fn smoothing(&self) -> Smoothing {
        Smoothing { noise: self.target_policy_noise, clip: self.target_noise_clip }
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements(self.name(), setup)?;
        Networks::new(&self.policy.design()?, actions, self.rows(), &self.fine_tuning, setup)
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
        let learning_rate = self.learning_rate.at(progress);
        let critic_rate =
            self.critic_learning_rate.as_ref().map_or(learning_rate, |rate| rate.at(progress));
        means.add("train/learning_rate", learning_rate);
        networks.anchor.iter_mut().for_each(|anchor| anchor.begin_update(&mut networks.actor));

        let no_penalty = (batch.rewards.clone(), 0.0);
        let next_actions = networks.next_actions(batch, draws, self.smoothing());
        let losses = networks.improve_critics(
            batch,
            next_actions,
            no_penalty.clone(),
            critic_rate,
            means,
        )?;

        if networks.critics.online.steps().is_multiple_of(self.policy_delay) {
            if !networks.anchor.as_ref().is_some_and(Anchor::is_warming_up) {
                let actions = batch.forward(&mut networks.actor).tanh();
                let values = networks.critics.soft_values(1, batch, actions.clone(), no_penalty);
                let mut loss = -Rowwise::new(values.clone()).mean();
                if let Some(anchor) = &networks.anchor {
                    let cloned = batch.infer(&anchor.clone).tanh();
                    loss = loss + distance_loss(actions, cloned, &values) * anchor.hold(means);
                }
                networks.improve_actor(loss, learning_rate, means)?;
            }
            networks.follow(self.tau);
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
        self.smoothing().check()?;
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
