use std::ops::Range;
use std::sync::Arc;

use tolman_buffers::Rollout;
use tolman_distributions::Distribution;
use tolman_distributions::tensor::SdeRows;
use tolman_log::Metrics;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{
    Init, Input, Network, Observations, Optimized, OptimizerSpec, Parameter, Rows, State, ops,
    read_into, state,
};
use tolman_policy::{Accelerator, Critic, Graph, Head, NetworkSpec, Op};
use tolman_spaces::Batch;
use tolman_train::{DeviceKind, Means, Model, Result, Setup, check};

use super::minibatch::Runs;
use super::{Builder, Layers, Loader, Minibatch, Minibatches, log_exp};
use crate::ActorCriticPolicy;
use crate::curiosity::Distillation;
use crate::fine_tuning::Anchor;

/// A stochastic policy and a state-value function, with one optimizer. It is a whole [`Model`].
#[derive(Debug)]
pub struct ActorCritic {
    pub(crate) networks: Optimized<Networks>,
    /// The passes over rollouts so far, which SB3 logs as `n_updates`.
    pub passes: u64,
    /// How batches reach it.
    pub loader: Loader,
    pub(super) anchor: Option<Anchor<Networks>>,
    pub(crate) curiosity: Option<Distillation>,
    head: Head,
    distribution: Distribution,
    /// Where the shared network's, the actor's and the critic's states lie in a row of memory.
    memories: [Range<usize>; 3],
}
state!(ActorCritic { networks: "", passes: "", anchor: "clone", curiosity: "curiosity" });

#[derive(Clone, Debug)]
pub(crate) struct Networks {
    /// What both read. Without it, each reads the observation.
    pub shared: Option<Network>,
    pub actor: Network,
    pub log_std: Option<Parameter>,
    pub critic: Network,
    /// Task-embedding PPO's table of latents, which descends with the rest.
    pub embedding: Option<Parameter>,
}
state!(Networks {
    shared: "",
    actor: "actor",
    log_std: "log_std",
    critic: "critic",
    embedding: "embedding"
});

/// What an [`ActorCritic`] makes of each row of a minibatch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outputs {
    /// The log-probability of the action that was taken.
    pub log_probs: Tensor<2>,
    /// The state's value.
    pub values: Tensor<2>,
    /// The policy's entropy.
    pub entropies: Tensor<2>,
    /// The parameters of its distribution.
    pub rows: Rows,
}

const SHARED: usize = 0;
const ACTOR: usize = 1;
const CRITIC: usize = 2;

impl ActorCritic {
    /// Networks with fresh weights, for updates that take at most `rows` rows at once.
    pub fn new(
        policy: &ActorCriticPolicy,
        head: Head,
        optimizer: OptimizerSpec,
        rows: usize,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let layers = Layers::from(policy);
        let encoders =
            [layers.encoder(&policy.critic_only_keys, setup)?, layers.encoder(&[], setup)?];
        Self::on_encoders(encoders, policy, head, optimizer, rows, setup)
    }

    pub(crate) fn on_encoders(
        encoders: [Graph; 2],
        policy: &ActorCriticPolicy,
        head: Head,
        optimizer: OptimizerSpec,
        rows: usize,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        check::finite("log_std_init", policy.log_std_init)?;
        let layers = Layers::from(policy);
        let distribution = head.distribution(setup.actions)?;
        let [shared, actor, critic] = policy.graphs(encoders, distribution.head_width())?;
        let mut builder =
            Builder::new(&layers, &shared.then(&actor).unwrap_or(actor.clone()), rows, setup)?;
        layers.check_batch("the number of rows in an update", rows)?;
        let mut end = 0;
        let memories = [&shared, &actor, &critic].map(|graph| {
            end += graph.memory_width();
            end - graph.memory_width()..end
        });
        let log_stds = head.parameters(actor.latent(), distribution.gaussians());

        let mut build = |graph, output_gain| {
            builder.build(
                graph,
                if policy.ortho_init { Init::Orthogonal { output_gain } } else { layers.init() },
            )
        };
        let is_trivial = shared.steps().iter().all(|step| matches!(step.op, Op::Input(_)));
        let shared = (!is_trivial).then(|| build(shared, 1.0)).transpose()?;
        let mut actor = build(actor, 0.01)?;
        let critic = build(critic, 1.0)?;
        if head.sde().is_some() {
            actor.show_latent()?;
        }
        let log_std = vec![policy.log_std_init as f32; log_stds];
        let log_std = (log_stds > 0).then(|| Parameter::new(log_std, &builder.loader.device));
        let networks = Networks { shared, actor, log_std, critic, embedding: None };
        let networks = Optimized::new(networks, optimizer);
        let loader = builder.loader;
        Ok(Self {
            networks,
            passes: 0,
            loader,
            anchor: None,
            curiosity: None,
            head,
            distribution,
            memories,
        })
    }

    /// The distribution over actions.
    pub fn distribution(&self) -> &Distribution {
        &self.distribution
    }

    /// What makes the minibatches of a rollout.
    pub fn minibatches<'a>(&self, rollout: &'a Rollout) -> Minibatches<'a> {
        Minibatches::new(rollout, &self.distribution, &self.loader)
    }

    /// What one of the three networks runs on: the shared `features`, or else the observations.
    fn input<'a>(
        &self,
        network: usize,
        features: Option<Tensor<2>>,
        obs: &'a Observations,
        runs: Option<&'a Runs>,
    ) -> Input<'a> {
        // A critic does not train the memory that it shares.
        let is_cut = network == CRITIC && !self.memories[SHARED].is_empty();
        let features = features.map(|x| if is_cut { x.without_autodiff() } else { x });
        let input = features.map_or(obs.into(), Input::from);
        let columns = &self.memories[network];
        match runs.filter(|_| !columns.is_empty()) {
            Some(runs) => input.in_sequences(
                &runs.packing,
                runs.first.clone().narrow(1, columns.start, columns.len()),
            ),
            None => input,
        }
    }

    fn input_of<'a>(
        &self,
        network: usize,
        features: Option<Tensor<2>>,
        batch: &'a Minibatch,
    ) -> Input<'a> {
        self.input(network, features, &batch.obs, batch.runs.as_ref())
    }

    fn forward_shared(&mut self, batch: &Minibatch) -> Option<Tensor<2>> {
        let input = self.input_of(SHARED, None, batch);
        Some(self.networks.shared.as_mut()?.forward(input))
    }

    fn infer_shared(&self, batch: &Minibatch) -> Option<Tensor<2>> {
        Some(self.networks.shared.as_ref()?.infer(self.input_of(SHARED, None, batch)))
    }

    /// The outputs in training. Unless `trains_entropy`, the entropy gets no gradient, which is faster.
    pub fn forward(&mut self, batch: &Minibatch, trains_entropy: bool) -> Outputs {
        let features = self.forward_shared(batch);
        let inputs = [ACTOR, CRITIC].map(|network| self.input_of(network, features.clone(), batch));
        self.forward_from(inputs, batch, trains_entropy)
    }

    /// The same from the actor's and the critic's inputs.
    pub(crate) fn forward_from(
        &mut self,
        [of_actor, of_critic]: [Input<'_>; 2],
        batch: &Minibatch,
        trains_entropy: bool,
    ) -> Outputs {
        let result = self.networks.actor.forward(of_actor);
        let rows = self.rows(&self.networks, result, Parameter::tracked, batch);
        let values = self.networks.critic.forward(of_critic);
        let log_probs = ops::log_prob(&self.distribution, &rows, &batch.samples);
        let mut of_entropy = rows.clone();
        if !trains_entropy {
            let log_std = of_entropy.log_std.map(Tensor::without_autodiff);
            of_entropy = Rows { head: of_entropy.head.without_autodiff(), log_std };
        }
        // With no closed form, the samples estimate it.
        let entropies =
            ops::entropy(&self.distribution, &of_entropy).unwrap_or_else(|| -log_probs.clone());
        Outputs { log_probs, values, entropies, rows }
    }

    /// The parameters of each row's distribution, in training.
    pub fn forward_actor(&mut self, batch: &Minibatch) -> Rows {
        let features = self.forward_shared(batch);
        let input = self.input_of(ACTOR, features, batch);
        let result = self.networks.actor.forward(input);
        self.rows(&self.networks, result, Parameter::tracked, batch)
    }

    /// The same with the weights held constant.
    pub fn infer_actor(&self, batch: &Minibatch) -> Rows {
        self.infer_actor_of(&self.networks, batch)
    }

    /// That for its own networks or a copy of them.
    pub(super) fn infer_actor_of(&self, networks: &Networks, batch: &Minibatch) -> Rows {
        let features =
            networks.shared.as_ref().map(|own| own.infer(self.input_of(SHARED, None, batch)));
        let result = networks.actor.infer(self.input_of(ACTOR, features, batch));
        self.rows(networks, result, Parameter::frozen, batch)
    }

    fn rows(
        &self,
        networks: &Networks,
        result: Tensor<2>,
        values: fn(&Parameter) -> Tensor<1>,
        batch: &Minibatch,
    ) -> Rows {
        let (head, latent) = networks.actor.split(result);
        let gaussians = self.distribution.gaussians();
        let log_std = networks.log_std.as_ref().map(|log_std| match self.head.sde().zip(latent) {
            Some((sde, latent)) => SdeRows::new(&sde, latent, values(log_std), gaussians).log_std(),
            None => values(log_std).reshape([1, gaussians]),
        });
        Rows { head: batch.penalties.iter().cloned().fold(head, Tensor::add), log_std }
    }

    /// The values in training, through which only the critic's own weights get a gradient.
    pub fn forward_critic(&mut self, batch: &Minibatch) -> Tensor<2> {
        let input = self.input_of(CRITIC, self.infer_shared(batch), batch);
        self.networks.critic.forward(input)
    }

    /// What each row's value is linear in: the input of the critic's last layer.
    pub fn value_features(&self, batch: &Minibatch) -> Result<Tensor<2>> {
        let mut critic = self.networks.critic.clone();
        critic.show_latent()?;
        let result = critic.infer(self.input_of(CRITIC, self.infer_shared(batch), batch));
        Ok(critic.split(result).1.expect("it is shown"))
    }

    /// The parameters that act, in the order of their flat weights.
    pub fn actor_parameters(&mut self) -> Vec<&mut Parameter> {
        let Networks { shared, actor, log_std, .. } = &mut *self.networks;
        [shared.parameters(), actor.parameters(), log_std.parameters()]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The steps from an observation to the result of a graph that is the actor's or the critic's.
    pub(crate) fn up_to(&self, actor: &Graph) -> Graph {
        let shared = self.networks.shared.as_ref();
        shared
            .map_or(Ok(actor.clone()), |shared| shared.graph().then(actor))
            .expect("they were joined when built")
    }

    /// Takes one step down the gradient of `loss`.
    pub fn descend(
        &mut self,
        loss: impl Into<Tensor<1>>,
        learning_rate: f64,
        max_grad_norm: f64,
    ) -> Result<()> {
        self.anchor.iter_mut().for_each(|anchor| anchor.begin_update(&mut self.networks));
        Ok(self.networks.descend(loss, learning_rate, max_grad_norm)?)
    }

    /// Logs what SB3 does after each update.
    pub fn report(&self, learning_rate: f64, metrics: &mut Metrics, means: &mut Means) {
        metrics.record("train/learning_rate", learning_rate);
        metrics.record("train/n_updates", self.passes);
        if let Some(log_std) = &self.networks.log_std {
            log_exp(means, "train/std", log_std.frozen());
        }
    }

    /// Each row's value, and any memory one step on.
    fn step_values(&self, obs: &Observations, memory: &[f32]) -> (Tensor<2>, Option<Tensor<2>>) {
        let runs = Runs::of_single_steps(obs.rows(), memory, &self.loader.device);
        let mut states = Vec::new();
        let mut run = |index: usize, network: &Network, features| {
            let input = self.input(index, features, obs, runs.as_ref());
            if self.memories[index].is_empty() {
                return network.infer(input);
            }
            let (output, last) = network.remember(input);
            states.push(last);
            output
        };
        let features = self.networks.shared.as_ref().map(|shared| run(SHARED, shared, None));
        if !self.memories[ACTOR].is_empty() {
            run(ACTOR, &self.networks.actor, features.clone());
        }
        let values = run(CRITIC, &self.networks.critic, features);
        (values, states.into_iter().reduce(ops::side_by_side))
    }
}

impl Model for ActorCritic {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(
            self.up_to(self.networks.actor.graph()),
            self.head,
            self.loader.scale_images,
        )
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        let Networks { shared, actor, log_std, .. } = &*self.networks;
        let of_networks = shared.iter().chain([actor]).map(Network::weights);
        read_into(weights, of_networks.chain(log_std.as_ref().map(Parameter::frozen)));
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        self.values_of_all(&[prepared], values);
    }

    fn values_of_all(&self, batches: &[&Batch], values: &mut Vec<f32>) {
        let pieces = batches.iter().flat_map(|prepared| self.loader.pieces(prepared));
        read_into(values, pieces.map(|obs| self.step_values(&obs, &[]).0));
    }

    fn critic(&self) -> Result<Option<Critic>> {
        let Networks { shared, critic, .. } = &*self.networks;
        let mut weights = Vec::new();
        shared.iter().chain([critic]).for_each(|network| network.append_weights(&mut weights));
        Ok(Some(Critic::new(self.up_to(critic.graph()), weights)?))
    }

    fn memory_width(&self) -> usize {
        self.memories[CRITIC].end
    }

    fn values_with_memory(&self, prepared: &Batch, memory: &mut [f32], values: &mut Vec<f32>) {
        self.loader
            .value_in_pieces(prepared, memory, values, |obs, memory| self.step_values(obs, memory));
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
