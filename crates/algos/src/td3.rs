//! Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018), and DDPG
//! (Lillicrap and others, 2016) as its special case.

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Optimizer, add_to_mean, ops, read};
use tolman_policy::{Head, NetworkSpec, Visitor};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};
use tolman_train::{
    ActionNoise, Algorithm, DeviceKind, Learner, Means, Model, OffPolicy, OffPolicyUpdate,
    ReplayUpdate, Result, Schedule, Setup, check,
};

use crate::NetArch;
use crate::inputs::Encoding;
use crate::off_policy::{
    Critics, MAX_CRITICS, Network, Replayed, continuous_elements, normal_draws,
    off_policy_networks, off_policy_settings,
};
use crate::optimizer::TORCH_EPSILON;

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
        let (policy, actions) = (&self.policy, continuous_elements(self.name(), setup)?);
        let rows = self.batch_size.saturating_mul(policy.n_critics.min(MAX_CRITICS));
        let (layers, optimizer) = (policy.layers(rows, setup)?, policy.optimizer(TORCH_EPSILON)?);
        let (seen, all) = (policy.plan(&policy.critic_only_keys, setup)?, policy.plan(&[], setup)?);
        let ((pi, qf), rng) =
            (policy.net_arch.unshared()?, &mut Rng::stream(setup.seed, Stream::Weights, 0));
        let encoding = Encoding::new(policy.normalize_images, &all, qf, rows, setup)?;
        let device = &encoding.device;

        let (trunk, of_critics) =
            (layers.trunk(&seen, rng, device)?, layers.trunk(&all, rng, device)?);
        let mut actor =
            Network { trunk, stack: layers.build(seen.outputs(), pi, actions, rng, device)? };
        let critic = || layers.build(all.outputs() + actions, qf, 1, rng, device);
        Ok(Networks {
            critics: Critics::new(
                policy.n_critics,
                optimizer,
                of_critics,
                critic,
                setup.actions,
                device,
            )?,
            optimizer: Optimizer::new(optimizer, &actor.parameters_mut().collect::<Vec<_>>()),
            target_actor: actor.clone(),
            actor,
            encoding,
        })
    }

    /// One update, with standard normal `draws` for the target's actions. Returns, for each row,
    /// half the sum of the critics' squared errors.
    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        Replayed { obs, next_obs, steps }: &Replayed,
        draws: Tensor<2>,
        progress: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let Networks { actor, target_actor, optimizer, critics, .. } = networks;
        let learning_rate = self.learning_rate.at(progress);
        means.add("train/learning_rate", learning_rate);

        let noise = (draws * self.target_policy_noise)
            .clamp(-self.target_noise_clip, self.target_noise_clip);
        let next_actions = (target_actor.infer(next_obs).head.tanh() + noise).clamp(-1.0, 1.0);
        let targets = steps.bootstrap(critics.judge_by_targets(next_obs, next_actions).min_dim(1));

        let losses = ops::huber(critics.forward(obs, &steps.actions), &targets, f32::INFINITY);
        let critic_loss = ops::weighted_mean(losses.clone(), &(steps.weights.clone() * 2.0));
        add_to_mean(means, "train/critic_loss", &critic_loss);
        critics.descend(
            critic_loss,
            self.critic_learning_rate.as_ref().map_or(learning_rate, |rate| rate.at(progress)),
        )?;

        if critics.updates().is_multiple_of(self.policy_delay) {
            let actions = actor.forward(obs).head.tanh();
            let actor_loss = -critics.judge(1, obs, actions).mean();
            add_to_mean(means, "train/actor_loss", &actor_loss);
            let parameters = &mut actor.parameters_mut().collect::<Vec<_>>();
            optimizer.step(actor_loss, parameters, learning_rate, f64::INFINITY)?;

            critics.update_targets(self.tau);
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
        let batch = Replayed::new(update.batch, &networks.encoding);
        let draws = normal_draws(batch.steps.actions.dims(), update.rng, &networks.encoding.device);
        let losses = self.learn(networks, &batch, draws, update.progress, update.means)?;
        if let Some(errors) = update.errors {
            errors.extend(read(&losses).iter().map(|&loss| networks.critics.error_size(loss)));
        }
        Ok(())
    }
}

pub(crate) struct Networks {
    pub actor: Network,
    pub target_actor: Network,
    pub optimizer: Optimizer,
    pub critics: Critics,
    pub encoding: Encoding,
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        self.actor.trunk.describe(
            self.actor.stack.spec().clone(),
            Head::Deterministic,
            self.encoding.scale_images,
        )
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.plain_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.encoding.observations(prepared);
        self.critics.mean_values(&obs, self.actor.infer(&obs).head.tanh(), values);
    }

    fn device(&self) -> DeviceKind {
        self.encoding.kind
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) {
        self.actor.visit("actor", visit);
        self.target_actor.visit("actor_target", visit);
        self.critics.visit(visit);
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.actor.write(file)?;
        self.target_actor.write(file)?;
        self.optimizer.write(file)?;
        self.critics.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.actor.read(file)?;
        self.target_actor.read(file)?;
        self.optimizer.read(file)?;
        self.critics.read(file)
    }
}
