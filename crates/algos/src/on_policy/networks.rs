use tolman_buffers::Rollout;
use tolman_log::Metrics;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    ActorCritic, ActorCriticSpec, Optimizer, OptimizerSpec, Rows, matrix, ops, read, scalar,
};
use tolman_policy::{MlpSpec, NetworkSpec, Visitor};
use tolman_spaces::transform::features;
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};
use tolman_train::{Model, Result, Setup, check};

use super::Minibatch;
use crate::optimizer::diverged;
use crate::sde::mean_std;

/// Values are computed this many rows at a time, so that the layers' outputs stay in the cache.
const VALUE_ROWS: usize = 256;

/// How the three losses are weighed and their gradient is limited.
#[derive(Clone, Copy)]
pub(crate) struct Objective {
    pub ent_coef: f64,
    pub vf_coef: f64,
    pub max_grad_norm: f64,
}

/// An actor-critic with its optimizer.
pub(crate) struct Networks {
    pub actor_critic: ActorCritic,
    /// The passes over rollouts so far, which SB3 logs as `n_updates`.
    pub passes: u64,
    optimizer: Optimizer,
    objective: Objective,
    device: Device,
}

/// What the networks make of a minibatch.
pub(crate) struct Outputs {
    pub log_probs: Tensor<2>,
    pub values: Tensor<2>,
    /// Minus the mean entropy.
    pub entropy_loss: Tensor<1>,
}

/// The three losses of a minibatch, and their weighted sum.
pub(crate) struct Losses {
    pub policy: f32,
    pub value: f32,
    pub entropy: f32,
    pub total: Tensor<1>,
}

impl Networks {
    pub fn new(
        spec: &ActorCriticSpec,
        optimizer: OptimizerSpec,
        objective: Objective,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        check::finite("ent_coef", objective.ent_coef)?;
        check::non_negative("vf_coef", objective.vf_coef)?;
        check::positive("max_grad_norm", objective.max_grad_norm)?;
        let (device, mut rng) = (Device::flex(), Rng::stream(setup.seed, Stream::Weights, 0));
        let inputs = setup.observations.features();
        let trunk = spec.shared.last().map_or(inputs, |&width| width);
        for (inputs, hidden) in
            [(inputs, &spec.shared), (trunk, &spec.actor), (trunk, &spec.critic)]
        {
            setup.reserve(&MlpSpec::new(inputs, hidden, 1, spec.activation))?;
        }
        let mut actor_critic = ActorCritic::new(spec, inputs, setup.actions, &mut rng, &device)?;
        let optimizer = Optimizer::new(optimizer, &actor_critic.parameters_mut());
        Ok(Self { actor_critic, passes: 0, optimizer, objective, device })
    }

    pub fn minibatch(
        &self,
        rollout: &Rollout,
        rows: &[usize],
        normalize_advantage: bool,
    ) -> Minibatch {
        Minibatch::gather(rollout, rows, normalize_advantage, &self.actor_critic, &self.device)
    }

    pub fn forward(&self, batch: &Minibatch) -> Outputs {
        let distribution = self.actor_critic.distribution();
        let (mut rows, values) = self.actor_critic.forward(batch.features.clone());
        rows.head = batch.penalties.iter().cloned().fold(rows.head, Tensor::add);
        let log_probs = ops::log_prob(distribution, &rows, &batch.samples);
        if self.objective.ent_coef == 0.0 {
            // The entropy is then only logged, and needs no gradient.
            let log_std = rows.log_std.map(Tensor::without_autodiff);
            rows = Rows { head: rows.head.without_autodiff(), log_std };
        }
        let entropy_loss = match ops::entropy(distribution, &rows) {
            Some(entropy) => -entropy.mean(),
            // With no closed form, the samples estimate it.
            None => log_probs.clone().mean(),
        };
        Outputs { log_probs, values, entropy_loss }
    }

    pub fn weigh(
        &self,
        policy_loss: Tensor<1>,
        value_loss: Tensor<1>,
        entropy_loss: Tensor<1>,
    ) -> Losses {
        let Objective { ent_coef, vf_coef, .. } = self.objective;
        Losses {
            policy: scalar(&policy_loss),
            value: scalar(&value_loss),
            entropy: scalar(&entropy_loss),
            total: ops::weighted_sum([
                (1.0, policy_loss),
                (ent_coef as f32, entropy_loss),
                (vf_coef as f32, value_loss),
            ]),
        }
    }

    pub fn descend(&mut self, losses: Losses, learning_rate: f64) -> Result<()> {
        let parameters = &mut self.actor_critic.parameters_mut();
        self.optimizer
            .step(losses.total, parameters, learning_rate, self.objective.max_grad_norm)
            .map_err(diverged)
    }

    pub fn report(&self, learning_rate: f64, metrics: &mut Metrics) {
        metrics.record("train/learning_rate", learning_rate);
        metrics.record("train/n_updates", self.passes);
        if let Some(log_std) = self.actor_critic.log_std() {
            metrics.record("train/std", mean_std(log_std));
        }
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        self.actor_critic.network_spec().clone()
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor_critic
            .actor_parameters()
            .for_each(|block| weights.extend_from_slice(&block.values()));
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let (spec, mut buffer) = (self.actor_critic.network_spec(), Vec::new());
        for first in (0..prepared.rows()).step_by(VALUE_ROWS) {
            let rows = first..prepared.rows().min(first + VALUE_ROWS);
            let inputs = features(prepared, rows, spec.scale_images, &mut buffer).to_vec();
            values.extend_from_slice(&read(&self.actor_critic.values(matrix(
                inputs,
                spec.mlp.inputs(),
                &self.device,
            ))));
        }
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) {
        self.actor_critic.visit(visit);
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.actor_critic.parameters().try_for_each(|block| block.write(file))?;
        file.value("passes", &self.passes)?;
        self.optimizer.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.actor_critic.parameters_mut().into_iter().try_for_each(|block| block.read(file))?;
        self.passes = file.value("passes")?;
        self.optimizer.read(file)
    }
}
