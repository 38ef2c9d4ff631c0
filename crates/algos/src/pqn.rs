//! Parallelised Q-learning (Gallici and others, 2025): Q(λ) on the latest rollout of many
//! environments. Layer norms keep it stable, with no replay buffer and no target network.

use std::sync::Arc;

use tolman_distributions::Distribution;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Input, Network, Observations, Optimized, Rowwise, read, state};
use tolman_policy::{Accelerator, Head, NetworkSpec};
use tolman_spaces::Batch;
use tolman_train::{
    Algorithm, DeviceKind, Learner, Model, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result,
    RolloutUpdate, Schedule, Setup, check,
};

use crate::OptimizerClass;
use crate::epsilon_greedy::EpsilonGreedy;
use crate::fine_tuning::{Anchor, best_choices, preference_loss};
use crate::optimizer::{OptimizerKwargs, TORCH_EPSILON};
use crate::parts::layers::network_settings;
use crate::parts::{Builder, Layers, Loader, Minibatches, Runs, discrete_choices, log_loss};
use crate::settings::settings;

const HEAD: Head = Head::Values { support: None, epsilon: 0.0 };

settings! {
    /// PQN's settings, for a Discrete action. It needs many environments: 16 or more.
    Pqn {
        /// The optimizer's step size.
        learning_rate: Schedule = 5e-4.into(),
        /// The steps of each environment between updates.
        n_steps: usize = 32,
        /// The rows of a minibatch. It may exceed the rollout.
        batch_size: usize = 128,
        /// The passes over each rollout.
        n_epochs: u64 = 2,
        /// The discount.
        gamma: f64 = 0.99,
        /// How much a target rests on the rewards that followed (1), and not on the next value (0).
        q_lambda: f64 = 0.65,
        /// The share of the run over which the rate of random actions falls.
        exploration_fraction: f64 = 0.1,
        /// That rate at first.
        exploration_initial_eps: f64 = 1.0,
        /// That rate in the end.
        exploration_final_eps: f64 = 0.05,
        /// The limit on the norm of all gradients together.
        max_grad_norm: f64 = 10.0,
        /// How it treats the policy that it starts from. It is on when that is a clone.
        #[serde(skip_serializing_if = "Option::is_none")]
        fine_tuning: Option<crate::FineTuning> = None,
        /// How many of the latest episodes the logged means cover.
        stats_window_size: usize = 100,
        /// The rollouts between rows of the log.
        log_interval: u64 = 10,
        /// The network.
        policy: PqnPolicy = PqnPolicy::default(),
    }
}

network_settings! {
    /// PQN's network: a run file's `[policy]`.
    PqnPolicy(activation = tolman_policy::Activation::Relu, layer_norm = true) {
        /// The widths of the hidden layers.
        net_arch: Vec<usize> = vec![128, 128],
        /// Which optimizer to use.
        optimizer_class: OptimizerClass = OptimizerClass::RAdam,
        /// The optimizer's constants.
        optimizer_kwargs: Option<OptimizerKwargs> = None,
    }
}

impl Pqn {
    fn exploration(&self) -> EpsilonGreedy {
        let (start, end) = (self.exploration_initial_eps, self.exploration_final_eps);
        EpsilonGreedy { start, end, fraction: self.exploration_fraction }
    }

    fn network(&self, setup: &Setup<'_>) -> Result<QNetwork> {
        let PqnPolicy { ref net_arch, optimizer_class, optimizer_kwargs, .. } = self.policy;
        let optimizer =
            optimizer_kwargs.unwrap_or_default().resolve(optimizer_class, TORCH_EPSILON)?;
        let layers = Layers::from(&self.policy);
        let rows = self.batch_size.min(self.n_steps.saturating_mul(setup.n_envs));
        layers.check_batch("the number of rows in an update", rows)?;
        let graph = layers.graph(net_arch, discrete_choices(self.name(), setup)?, setup)?;
        let mut builder = Builder::new(&layers, &graph, rows, setup)?;
        let network = builder.build(graph, builder.init)?;
        Ok(QNetwork {
            anchor: Anchor::new(&self.fine_tuning, &network)?,
            network: Optimized::new(network, optimizer),
            choices: HEAD.distribution(setup.actions)?,
            loader: builder.loader,
        })
    }
}

impl Algorithm for Pqn {
    const NAMES: &'static [&'static str] = &["pqn"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        check::count("batch_size", self.batch_size as u64)?;
        check::count("n_epochs", self.n_epochs)?;
        check::fraction("q_lambda", self.q_lambda)?;
        check::positive("max_grad_norm", self.max_grad_norm)?;
        self.exploration().check()?;
        // With the best action's value for a state's, GAE's returns are those of Peng's Q(λ).
        let settings =
            OnPolicySettings::new(self.n_steps, self.gamma, self.q_lambda, self.log_interval);
        Ok(Box::new(OnPolicy::new(self.network(setup)?, self.clone(), settings, setup)?))
    }
}

impl OnPolicyUpdate<QNetwork> for Pqn {
    fn epsilon(&self, progress: f64) -> Option<f64> {
        Some(self.exploration().at(progress))
    }

    fn update(&self, model: &mut QNetwork, update: RolloutUpdate<'_>) -> Result<u64> {
        let RolloutUpdate { rollout, progress, rng, metrics, means, interrupt, .. } = update;
        let learning_rate = self.learning_rate.at(progress);
        let batches = Minibatches::new(rollout, &model.choices, &model.loader);
        let mut rows = batches.rows();
        let mut updates = 0;
        'epochs: for _ in 0..self.n_epochs {
            batches.shuffle(&mut rows, rng);
            for rows in rows.chunks(self.batch_size) {
                let batch = batches.gather(rows, false);
                model.anchor.iter_mut().for_each(|anchor| anchor.begin_update(&mut model.network));
                let input = || input(&batch.obs, batch.runs.as_ref());
                let values = model.network.forward(input());
                let taken = values.clone().gather(1, batch.samples.clone().int());
                let mut loss = (Rowwise::new(taken) - &batch.returns).square().mean() * 0.5;
                log_loss(means, "train/loss", &loss);
                if let Some(anchor) = &model.anchor {
                    let cloned = best_choices(anchor.clone.infer(input()), batch.penalties.clone());
                    let held =
                        preference_loss(&model.choices, values, batch.penalties.clone(), &cloned);
                    loss = loss + held * anchor.hold(means);
                }
                model.network.descend(loss, learning_rate, self.max_grad_norm)?;
                updates += 1;
                if interrupt.is_raised() {
                    break 'epochs;
                }
            }
        }
        metrics.record("train/learning_rate", learning_rate);
        metrics.record("train/n_updates", model.network.steps());
        metrics.record("rollout/exploration_rate", self.exploration().at(progress));
        Ok(updates)
    }
}

fn input<'a>(obs: &'a Observations, runs: Option<&'a Runs>) -> Input<'a> {
    runs.into_iter()
        .fold(obs.into(), |input, runs| input.in_sequences(&runs.packing, runs.first.clone()))
}

struct QNetwork {
    network: Optimized<Network>,
    anchor: Option<Anchor<Network>>,
    choices: Distribution,
    loader: Loader,
}
state!(QNetwork { network: "q_net", anchor: "clone" });

impl Model for QNetwork {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.network.graph().clone(), HEAD, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        Anchor::acting(&self.anchor, &self.network).append_weights(weights);
    }

    /// One for each action, as DQN gives them.
    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        values.extend_from_slice(&read(&self.network.infer(&self.loader.observations(prepared))));
    }

    fn values_of_all(&self, batches: &[&Batch], values: &mut Vec<f32>) {
        batches.iter().for_each(|prepared| self.values_with_memory(prepared, &mut [], values));
    }

    fn memory_width(&self) -> usize {
        self.network.graph().memory_width()
    }

    /// That of the best action which any mask allows.
    fn values_with_memory(&self, prepared: &Batch, memory: &mut [f32], values: &mut Vec<f32>) {
        let step = |obs: &Observations, memory: &[f32]| -> (Tensor<2>, _) {
            let Some(runs) = Runs::of_single_steps(obs.rows(), memory, &self.loader.device) else {
                return (self.network.infer(obs), None);
            };
            let (values, after) = self.network.remember(input(obs, Some(&runs)));
            (values, Some(after))
        };
        let mut all = Vec::new();
        self.loader.value_in_pieces(prepared, memory, &mut all, step);
        for (row, own) in all.chunks_exact_mut(self.choices.head_width()).enumerate() {
            let mask = prepared.row(row).planes().ints;
            if !mask.is_empty() && self.choices.mask_allows_any(mask) {
                self.choices.apply_mask(mask, own);
            }
            values.push(own.iter().copied().fold(f32::NEG_INFINITY, f32::max));
        }
    }

    fn accelerator(&self, rows: usize) -> Option<Arc<dyn Accelerator>> {
        self.loader.accelerator(self.network_spec(), rows)
    }

    fn device(&self) -> DeviceKind {
        self.loader.kind
    }
}
