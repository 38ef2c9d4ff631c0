//! CQL on soft actor-critic.

use std::f32::consts::LN_2;

use tolman_buffers::Sampler;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    Loss, Network, Optimized, OptimizerSpec, Parameter, Rowwise, matrix, ops, read, state,
};
use tolman_policy::{Critic, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Means, Model, OfflineUpdate, ReplayUpdate, Result, Setup};

use super::Cql;
use crate::action_values::ActionValues;
use crate::offline::continuous_elements;
use crate::optimizer::TORCH_EPSILON;
use crate::parts::critics::repeat_rows;
use crate::parts::{Loader, Replayed, log_exp, log_loss, normal_draws};

/// The limit on a learned factor.
const LARGEST_FACTOR: f32 = 1e6;

/// The random numbers of one update. Those for the conservative term have a row for each of a
/// step's samples, with a step's together.
pub(crate) struct Draws {
    /// Standard normal, for the actor's samples at the present and the next observations.
    pub normal: [Tensor<2>; 2],
    /// Actions from −1 to 1.
    pub uniform: Tensor<2>,
    /// Standard normal, for the actor's loss.
    pub for_actor: Tensor<2>,
}

impl Cql {
    pub(crate) fn networks(&self, setup: &Setup<'_>) -> Result<Networks> {
        let actions = continuous_elements("cql", setup)?;
        let design = self.policy.design()?;
        let tried = self.n_action_samples.saturating_mul(3).saturating_add(1);
        let (actor, critics, builder) =
            design.build(2 * actions, self.rows().saturating_mul(tried), setup)?;
        let device = &builder.loader.device;
        Ok(Networks {
            actor: Optimized::new(actor, design.optimizer),
            temperature: Factor::new(self.initial_temperature, device),
            alpha: Factor::new(1.0, device),
            loader: builder.loader,
            critics,
        })
    }

    pub(crate) fn learn(
        &self,
        networks: &mut Networks,
        batch: &Replayed<'_>,
        draws: Draws,
        progress: f64,
        means: &mut Means,
    ) -> Result<()> {
        let Networks { actor, critics, temperature, alpha, .. } = networks;
        let [actor_rate, critic_rate] = self.rates(progress, means);
        let [rows, width] = batch.actions.dims();
        let samples = self.n_action_samples;

        let heads = [batch.infer(actor), batch.infer_next(actor)];
        let next_actions = heads[1].clone().narrow(1, 0, width).tanh();
        let targets = batch.bootstrap(critics.next_target_values(batch, next_actions));

        // Each tried action's value counts less its log-density, as in importance sampling.
        let (mut tried, mut log_densities) = (vec![batch.actions.clone()], Vec::new());
        for (head, draws) in heads.into_iter().zip(&draws.normal) {
            let (actions, log_probs) = ops::squashed_gaussian(repeat_rows(head, samples), draws);
            tried.push(actions.reshape([rows, samples * width]));
            log_densities.push(log_probs.reshape([rows, samples]));
        }
        tried.push(draws.uniform.reshape([rows, samples * width]));
        log_densities.push(log_densities[0].full_like(-LN_2 * width as f32));
        let values = critics.online.forward_many(batch, Tensor::cat(tried, 1));
        let recorded = values.clone().narrow(2, 0, 1).squeeze_dim(2);
        let others =
            values.narrow(2, 1, 3 * samples) - Tensor::cat(log_densities, 1).unsqueeze_dim(1);
        let top = others.clone().without_autodiff().max_dim(2);
        let soft_maxima = ((others - top.clone()).exp().sum_dim(2).log() + top).squeeze_dim::<2>(2);
        let excess = (soft_maxima - recorded.clone()).mean() - self.alpha_threshold;
        let excess = excess * self.conservative_weight.unwrap_or(5.0);

        alpha.adapt(excess.clone(), self.alpha_learning_rate)?;
        let conservative = Loss::from(excess * alpha.value() * self.policy.n_critics as f32);
        let errors = Rowwise::new(ops::huber(recorded, &targets, f32::INFINITY)).mean() * 2.0;
        log_loss(means, "train/conservative_loss", &conservative);
        let critic_loss = errors + conservative;
        log_loss(means, "train/critic_loss", &critic_loss);
        critics.online.descend(critic_loss, critic_rate, f64::INFINITY)?;

        let (actions, log_probs) = ops::squashed_gaussian(batch.forward(actor), &draws.for_actor);
        temperature.adapt(log_probs.clone().mean() - width as f32, self.temp_learning_rate)?;
        let penalty = (log_probs * temperature.value().unsqueeze(), 1.0);
        let values = critics.soft_values(self.policy.n_critics, batch, actions, penalty);
        let actor_loss = -Rowwise::new(values).mean();
        log_loss(means, "train/actor_loss", &actor_loss);
        actor.descend(actor_loss, actor_rate, f64::INFINITY)?;

        log_exp(means, "train/alpha", alpha.log.frozen());
        log_exp(means, "train/ent_coef", temperature.log.frozen());
        if self.moves_targets(critics.online.steps()) {
            critics.follow(self.tau);
        }
        Ok(())
    }
}

impl OfflineUpdate<Networks> for Cql {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>, _: &Sampler) -> Result<()> {
        let batch = Replayed::new(update.batch, update.traces, &networks.loader);
        let (device, rng) = (&networks.loader.device, update.rng);
        let [rows, width] = batch.actions.dims();
        let tried = rows * self.n_action_samples;
        let draws = Draws {
            normal: [(); 2].map(|()| normal_draws([tried, width], rng, device)),
            uniform: matrix(
                (0..tried * width).map(|_| rng.uniform(-1.0, 1.0) as f32).collect(),
                width,
                device,
            ),
            for_actor: normal_draws([rows, width], rng, device),
        };
        self.learn(networks, &batch, draws, update.progress, update.means)
    }
}

/// A Lagrange multiplier, which is learned by its logarithm.
struct Factor {
    log: Optimized<Parameter>,
}
state!(Factor { log: "" });

impl Factor {
    fn new(start: f64, device: &Device) -> Self {
        let log = Parameter::new(vec![start.ln() as f32], device);
        Self { log: Optimized::new(log, OptimizerSpec::adam(TORCH_EPSILON)) }
    }

    fn value(&self) -> Tensor<1> {
        self.log.frozen().clamp_max(LARGEST_FACTOR.ln()).exp()
    }

    /// Rises if its constraint is exceeded, and else falls.
    fn adapt(&mut self, excess: Tensor<1>, learning_rate: f64) -> Result<()> {
        let gradient = -(self.value() * excess.without_autodiff());
        Ok(self.log.descend_along(vec![Some(gradient)], learning_rate)?)
    }
}

pub(crate) struct Networks {
    actor: Optimized<Network>,
    critics: ActionValues,
    temperature: Factor,
    alpha: Factor,
    loader: Loader,
}
state!(Networks { actor: "actor", critics: "", temperature: "log_ent_coef", alpha: "log_alpha" });

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.actor.graph().clone(), Head::MeanAndStd, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor.append_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let obs = self.loader.observations(prepared);
        let means = self.actor.infer(&obs).narrow(1, 0, self.actor.graph().outputs() / 2);
        values.extend_from_slice(&read(&self.critics.online.mean_values(&obs, means.tanh())));
    }

    fn critic(&self) -> Result<Option<Critic>> {
        self.critics.online.to_critic().map(Some)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
