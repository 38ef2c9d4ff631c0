//! TD3's networks, and the steps of an update that TD3+BC shares.

use std::sync::Arc;

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Loss, Network, Optimized, Rowwise, Target, read, state};
use tolman_policy::{Accelerator, Critic, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Means, Model, Result, Setup, check};

use crate::FineTuning;
use crate::action_values::{ActionValues, Design, Penalty};
use crate::fine_tuning::Anchor;
use crate::parts::{Loader, Replayed, log_loss};

/// The deviation of the noise on the target's action, and the limit on that noise.
#[derive(Clone, Copy)]
pub(crate) struct Smoothing {
    pub noise: f64,
    pub clip: f64,
}

impl Smoothing {
    pub fn check(self) -> Result<()> {
        check::non_negative("target_policy_noise", self.noise)?;
        check::non_negative("target_noise_clip", self.clip)
    }
}

pub(crate) struct Networks {
    pub actor: Optimized<Network>,
    target_actor: Target<Network>,
    pub critics: ActionValues,
    pub anchor: Option<Anchor<Network>>,
    pub loader: Loader,
}
state!(Networks { actor: "actor", target_actor: "actor_target", critics: "", anchor: "clone" });

impl Networks {
    /// For actions of so many elements, and minibatches of `rows`.
    pub fn new(
        design: &Design<'_>,
        actions: usize,
        rows: usize,
        fine_tuning: &Option<FineTuning>,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let (actor, critics, builder) = design.build(actions, rows, setup)?;
        Ok(Self {
            anchor: Anchor::new(fine_tuning, &actor)?,
            target_actor: Target::of(&actor),
            actor: Optimized::new(actor, design.optimizer),
            critics,
            loader: builder.loader,
        })
    }

    /// The target's actions at the next observations, smoothed by standard normal `draws`.
    pub fn next_actions(&self, batch: &Replayed<'_>, draws: Tensor<2>, by: Smoothing) -> Tensor<2> {
        let noise = (draws * by.noise).clamp(-by.clip, by.clip);
        (batch.infer_next(&self.target_actor).tanh() + noise).clamp(-1.0, 1.0)
    }

    /// Returns their loss on each row.
    pub fn improve_critics(
        &mut self,
        batch: &Replayed<'_>,
        next_actions: Tensor<2>,
        penalty: Penalty,
        learning_rate: f64,
        means: &mut Means,
    ) -> Result<Tensor<2>> {
        let losses = self.critics.losses(batch, next_actions, penalty);
        let loss = (Rowwise::new(losses.clone()) * &batch.weights).mean() * 2.0;
        log_loss(means, "train/critic_loss", &loss);
        self.critics.online.descend(loss, learning_rate, f64::INFINITY)?;
        Ok(losses)
    }

    pub fn improve_actor(
        &mut self,
        loss: Loss,
        learning_rate: f64,
        means: &mut Means,
    ) -> Result<()> {
        log_loss(means, "train/actor_loss", &loss);
        Ok(self.actor.descend(loss, learning_rate, f64::INFINITY)?)
    }

    /// Moves every target the share `tau` of the way to its network.
    pub fn follow(&mut self, tau: f64) {
        self.critics.follow(tau);
        self.target_actor.follow(&mut self.actor, tau);
    }
}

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
