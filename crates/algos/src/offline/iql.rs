//! Implicit Q-learning (Kostrikov, Nair and Levine, 2022), which never asks the critics about an
//! action that was not recorded.

use tolman_buffers::Sampler;
use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::burn::tensor::activation::sigmoid;
use tolman_nn::{Network, Optimized, Parameter, Rows, Rowwise, ops, read, read_into, state};
use tolman_policy::{Critic, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{
    Algorithm, DeviceKind, Learner, Means, Model, Offline, OfflineSettings, OfflineUpdate,
    ReplayUpdate, Result, Setup, check,
};

use super::{continuous_elements, offline_settings};
use crate::action_values::ActionValues;
use crate::parts::{Loader, Replayed, log_loss};

/// What the log standard deviations lie between.
const LOG_STD: (f32, f32) = (-5.0, 2.0);

offline_settings! {
    /// IQL's settings, for continuous actions with finite bounds. The defaults are d3rlpy's.
    Iql("iql", learning_rate = 3e-4) {
        /// Which expectile of the recorded actions' values a state is worth: 0.5 is their mean, and
        /// near 1 the best.
        expectile: f64 = 0.7,
        /// The actor imitates each action with the weight exp(this × its advantage).
        weight_temp: f64 = 3.0,
        /// The limit on that weight.
        max_weight: f64 = 100.0,
    }
}

impl Iql {
    fn build(&self, settings: OfflineSettings, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let is_inner = self.expectile > 0.0 && self.expectile < 1.0;
        check::that(is_inner, "expectile", self.expectile, "above 0 and below 1")?;
        check::non_negative("weight_temp", self.weight_temp)?;
        check::finite("max_weight", self.max_weight)?;
        check::positive("max_weight", self.max_weight)?;
        Ok(Box::new(Offline::new(self.networks(setup)?, self.clone(), settings, setup)?))
    }

    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements(self.name(), setup)?;
        let design = self.policy.design()?;
        let (network, critics, mut builder) = design.build(actions, self.rows(), setup)?;
        let graph = design.critic_layers()?.graph(&design.net_arch.vf, 1, setup)?;
        let value = builder.build(graph, builder.init)?;
        let spread = Parameter::new(vec![0.0; actions], network.device());
        Ok(Networks {
            actor: Optimized::new(Actor { network, spread }, design.optimizer),
            value: Optimized::new(value, design.optimizer),
            gaussians: Distribution::new(setup.actions, false).expect("only squashing can fail"),
            loader: builder.loader,
            critics,
        })
    }

    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        progress: f64,
        means: &mut Means,
    ) -> Result<()> {
        let Networks { actor, critics, value, gaussians, .. } = networks;
        let [actor_rate, critic_rate] = self.rates(progress, means);
        let recorded = critics.target_values(batch);

        let targets = batch.bootstrap(batch.infer_next(value));
        let losses = ops::huber(critics.online.forward(batch), &targets, f32::INFINITY);
        let critic_loss = Rowwise::new(losses).mean() * 2.0;
        log_loss(means, "train/critic_loss", &critic_loss);
        critics.online.descend(critic_loss, critic_rate, f64::INFINITY)?;

        let errors = Rowwise::new(batch.forward(value)) - &recorded;
        let too_high = errors.clone().clamp(0.0, f32::MAX).square().mean();
        let too_low = errors.clamp(f32::MIN, 0.0).square().mean();
        let value_loss = too_high * (1.0 - self.expectile) + too_low * self.expectile;
        log_loss(means, "train/value_loss", &value_loss);
        value.descend(value_loss, critic_rate, f64::INFINITY)?;

        let advantages = recorded - batch.infer(value);
        // Far smaller weights would only make subnormal gradients, which are slow.
        let weights =
            (advantages * self.weight_temp).clamp(-40.0, self.max_weight.ln().max(-40.0)).exp();
        let log_std = Some(log_std(actor.spread.tracked()).unsqueeze());
        let rows = Rows { head: batch.forward(&mut actor.network).tanh(), log_std };
        let log_probs = ops::log_prob(gaussians, &rows, &batch.actions);
        let actor_loss = -(Rowwise::new(log_probs) * &weights).mean();
        log_loss(means, "train/actor_loss", &actor_loss);
        actor.descend(actor_loss, actor_rate, f64::INFINITY)?;

        critics.follow(self.tau);
        Ok(())
    }
}

impl OfflineUpdate<Networks> for Iql {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>, _: &Sampler) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        self.learn(networks, &batch, update.progress, update.means)
    }
}

fn log_std(spread: Tensor<1>) -> Tensor<1> {
    sigmoid(spread) * (LOG_STD.1 - LOG_STD.0) + LOG_STD.0
}

struct Actor {
    network: Network,
    /// What the log standard deviations are made of.
    spread: Parameter,
}
state!(Actor { network: "actor", spread: "spread" });

pub(crate) struct Networks {
    actor: Optimized<Actor>,
    critics: ActionValues,
    value: Optimized<Network>,
    /// Around the means after `tanh`.
    gaussians: Distribution,
    loader: Loader,
}
state!(Networks { actor: "", critics: "", value: "value" });

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let head = Head::Independent { squash: true };
        NetworkSpec::new(self.actor.network.graph().clone(), head, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        read_into(weights, [self.actor.network.weights(), log_std(self.actor.spread.frozen())]);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        values.extend_from_slice(&read(&self.value.infer(&self.loader.observations(prepared))));
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.critics.online.to_critic().map(Some)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
