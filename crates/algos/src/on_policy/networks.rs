use tolman_buffers::Rollout;
use tolman_log::Metrics;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::ops::Mean;
use tolman_nn::{
    ActorCritic, ActorCriticSpec, Observations, Optimizer, OptimizerSpec, Parameter, Rows,
    add_to_means, ops, read,
};
use tolman_policy::{Head, MlpSpec, NetworkSpec, Visitor};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_store::{Reader, Writer};
use tolman_train::{DeviceKind, Means, Model, Result, Setup, check};

use super::trunks::{Trunks, infer_features};
use super::{ActorCriticPolicy, Minibatch, Minibatches};
use crate::inputs::{Encoding, plan};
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
    pub trunks: Trunks,
    pub actor_critic: ActorCritic,
    /// Any other weights that descend with theirs.
    pub extra: Option<Parameter>,
    /// The passes over rollouts so far, which SB3 logs as `n_updates`.
    pub passes: u64,
    pub encoding: Encoding,
    optimizer: Optimizer,
    objective: Objective,
}

/// What the networks make of a minibatch.
pub(crate) struct Outputs {
    pub log_probs: Tensor<2>,
    pub values: Tensor<2>,
    pub entropies: Tensor<2>,
}

fn parameters<'a>(
    trunks: &'a mut Trunks,
    layers: &'a mut ActorCritic,
    extra: Option<&'a mut Parameter>,
) -> Vec<&'a mut Parameter> {
    let mut parameters = layers.parameters_mut();
    parameters.extend(trunks.parameters_mut().chain(extra));
    parameters
}

fn masked(mut rows: Rows, batch: &Minibatch) -> Rows {
    rows.head = batch.penalties.iter().cloned().fold(rows.head, Tensor::add);
    rows
}

impl Networks {
    /// `rows` is the most that one update takes.
    pub fn new(
        policy: &ActorCriticPolicy,
        head: Head,
        (optimizer, objective): (OptimizerSpec, Objective),
        rows: usize,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        check::finite("ent_coef", objective.ent_coef)?;
        check::non_negative("vf_coef", objective.vf_coef)?;
        check::positive("max_grad_norm", objective.max_grad_norm)?;
        let (rng, arch) = (&mut Rng::stream(setup.seed, Stream::Weights, 0), &policy.net_arch);
        let reading = (policy.encoder, policy.features_dim, policy.normalize_images);
        let plans = [&plan(reading, &policy.critic_only_keys, setup)?, &plan(reading, &[], setup)?];
        let widths = [&arch.shared[..], &arch.pi].concat();
        let encoding = Encoding::new(policy.normalize_images, plans[0], &widths, rows, setup)?;
        let mut trunks = Trunks::new(policy, plans, rows, setup, rng, &encoding.device)?;

        let spec = policy.layers(head, trunks.are_one())?;
        reserve(&spec, trunks.outputs, setup)?;
        let mut actor_critic =
            ActorCritic::new(&spec, trunks.outputs, setup.actions, rng, &encoding.device)?;
        let optimizer =
            Optimizer::new(optimizer, &parameters(&mut trunks, &mut actor_critic, None));
        Ok(Self { trunks, actor_critic, extra: None, passes: 0, encoding, optimizer, objective })
    }

    pub fn with_extra(mut self, extra: Parameter, optimizer: OptimizerSpec) -> Self {
        self.extra = Some(extra);
        Self { optimizer: Optimizer::new(optimizer, &self.parameters_mut()), ..self }
    }

    pub fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        parameters(&mut self.trunks, &mut self.actor_critic, self.extra.as_mut())
    }

    /// Those that act, in the order of their flat weights.
    pub fn actor_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.trunks.actor.parameters().chain(self.actor_critic.actor_parameters())
    }

    pub fn actor_parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.trunks.actor.parameters_mut().chain(self.actor_critic.actor_parameters_mut())
    }

    pub fn minibatches<'a>(&self, rollout: &'a Rollout) -> Minibatches<'a> {
        Minibatches::new(rollout, self.actor_critic.distribution(), &self.encoding)
    }

    pub fn forward_actor(&self, batch: &Minibatch) -> Rows {
        masked(self.actor_critic.forward_actor(self.trunks.forward_actor(batch)), batch)
    }

    pub fn infer_actor(&self, batch: &Minibatch) -> Rows {
        masked(self.actor_critic.infer_actor(infer_features(&self.trunks.actor, batch)), batch)
    }

    /// The values, through which the actor's weights get no gradient.
    pub fn forward_critic(&self, batch: &Minibatch) -> Tensor<2> {
        self.actor_critic.forward_critic(self.trunks.forward_critic(batch))
    }

    /// What the values are linear in.
    pub fn value_features(&self, batch: &Minibatch) -> Tensor<2> {
        self.actor_critic.value_features(self.trunks.forward_critic(batch).without_autodiff())
    }

    pub fn forward(&self, batch: &Minibatch) -> Outputs {
        self.forward_from(self.trunks.forward(&batch.obs, batch.runs.as_ref()), batch)
    }

    /// The same from the actor's and the critic's features.
    pub fn forward_from(&self, features: [Tensor<2>; 2], batch: &Minibatch) -> Outputs {
        let distribution = self.actor_critic.distribution();
        let (rows, values) = self.actor_critic.forward(features);
        let mut rows = masked(rows, batch);
        let log_probs = ops::log_prob(distribution, &rows, &batch.samples);
        if self.objective.ent_coef == 0.0 {
            // The entropy is then only logged, and needs no gradient.
            let log_std = rows.log_std.map(Tensor::without_autodiff);
            rows = Rows { head: rows.head.without_autodiff(), log_std };
        }
        // With no closed form, the samples estimate it.
        let entropies = ops::entropy(distribution, &rows).unwrap_or_else(|| -log_probs.clone());
        Outputs { log_probs, values, entropies }
    }

    /// The whole loss. Its parts are logged, the policy's under the key that comes with it.
    pub fn loss(
        &self,
        (key, policy_loss): (&'static str, Mean<'_>),
        value_loss: Mean<'_>,
        entropies: Tensor<2>,
        means: &mut Means,
    ) -> Tensor<1> {
        let Objective { ent_coef, vf_coef, .. } = self.objective;
        let (loss, parts) = ops::weighted_sum([
            (1.0, policy_loss),
            (ent_coef as f32, Mean::Negated(entropies)),
            (vf_coef as f32, value_loss),
        ]);
        add_to_means(means, [key, "train/entropy_loss", "train/value_loss"], &parts);
        loss
    }

    pub fn descend(&mut self, loss: Tensor<1>, learning_rate: f64) -> Result<()> {
        let parameters =
            &mut parameters(&mut self.trunks, &mut self.actor_critic, self.extra.as_mut());
        self.optimizer.step(loss, parameters, learning_rate, self.objective.max_grad_norm)
    }

    pub fn report(&self, learning_rate: f64, metrics: &mut Metrics) {
        metrics.record("train/learning_rate", learning_rate);
        metrics.record("train/n_updates", self.passes);
        if let Some(log_std) = self.actor_critic.log_std() {
            metrics.record("train/std", mean_std(&log_std.frozen()));
        }
    }
}

fn reserve(spec: &ActorCriticSpec, inputs: [usize; 2], setup: &Setup<'_>) -> Result<()> {
    let [actor, critic] = inputs.map(|width| spec.shared.last().map_or(width, |&shared| shared));
    let parts = [(inputs[0], &spec.shared), (actor, &spec.actor), (critic, &spec.critic)];
    (parts.into_iter()).try_for_each(|(inputs, hidden)| {
        setup.reserve(&MlpSpec::new(inputs, hidden, 1, spec.activation))
    })
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let (layers, head) = self.actor_critic.actor_spec();
        self.trunks.actor.describe(layers.clone(), head, self.encoding.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.actor_parameters().for_each(|block| weights.extend_from_slice(&block.values()));
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        let memory = &mut vec![0.0; prepared.rows() * self.memory_width()];
        self.values_with_memory(prepared, memory, values);
    }

    fn memory_width(&self) -> usize {
        self.trunks.memory_width()
    }

    fn values_with_memory(&self, prepared: &Batch, memory: &mut [f32], values: &mut Vec<f32>) {
        let (Encoding { scale_images, device, .. }, width) = (&self.encoding, self.memory_width());
        for first in (0..prepared.rows()).step_by(VALUE_ROWS) {
            let rows = first..prepared.rows().min(first + VALUE_ROWS);
            let memory = &mut memory[rows.start * width..rows.end * width];
            let obs = Observations::of_rows(prepared, rows, *scale_images, device);
            let features = self.trunks.critic_features(&obs, memory, device);
            values.extend_from_slice(&read(&self.actor_critic.values(features)));
        }
    }

    fn device(&self) -> DeviceKind {
        self.encoding.kind
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) {
        self.trunks.visit(visit);
        self.actor_critic.visit(visit);
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        let parameters = self.actor_critic.parameters().chain(self.trunks.parameters());
        parameters.chain(&self.extra).try_for_each(|block| block.write(file))?;
        file.value("passes", &self.passes)?;
        self.optimizer.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.parameters_mut().into_iter().try_for_each(|block| block.read(file))?;
        self.passes = file.value("passes")?;
        self.optimizer.read(file)
    }
}
