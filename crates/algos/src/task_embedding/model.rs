use tolman_buffers::Rollout;
use tolman_distributions::argmax;
use tolman_distributions::tensor::gaussian_log_density;
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Init, Loss, Network, Optimized, Parameter, matrix, read, select_rows, state};
use tolman_policy::{Graph, NetworkSpec};
use tolman_spaces::{Batch, Rng, Stream, check_memory};
use tolman_train::{DeviceKind, Model, Result, Setup};

use super::shape::reading;
use super::{Shape, TaskEmbedding};
use crate::Ppo;
use crate::parts::{ActorCritic, Layers};

/// The limits of the inference network's log standard deviations, which bound its bonus.
const LOG_STD_LIMITS: (f32, f32) = (-2.0, 2.0);

/// An actor-critic on extended observations, with the encoder's table, and the inference network.
pub(super) struct Embedded {
    pub shape: Shape,
    pub networks: ActorCritic,
    pub inference: Optimized<Network>,
}
state!(Embedded { networks: "", inference: "inference" });

/// What the inference network makes of each row of a rollout.
pub(super) struct Guesses {
    /// The real rows.
    pub rows: Vec<usize>,
    windows: Tensor<2>,
    latents: Tensor<2>,
    /// The means of its Gaussians, then their log standard deviations.
    outputs: Tensor<2>,
}

/// Each row's log-density of its latent under the inference network's outputs.
fn log_likelihood(outputs: Tensor<2>, latents: Tensor<2>) -> Tensor<2> {
    let width = latents.dims()[1];
    let (least, most) = LOG_STD_LIMITS;
    let free = outputs.clone().narrow(1, width, width);
    let log_std = free.tanh() * ((most - least) / 2.0) + (most + least) / 2.0;
    let z = (latents - outputs.narrow(1, 0, width)) * log_std.clone().neg().exp();
    gaussian_log_density(z, log_std).sum_dim(1)
}

impl Guesses {
    /// For each real row, that of the latent that it had.
    pub fn log_likelihoods(&self) -> Vec<(usize, f32)> {
        let all = read(&log_likelihood(self.outputs.clone(), self.latents.clone()));
        self.rows.iter().map(|&row| (row, all[row])).collect()
    }

    /// That of other latents for some rows, with a gradient for them.
    pub fn log_likelihood(&self, rows: &[usize], latents: Tensor<2>) -> Tensor<2> {
        log_likelihood(select_rows(self.outputs.clone(), rows), latents)
    }
}

impl Embedded {
    pub fn new(
        embedding: &TaskEmbedding,
        ppo: &Ppo,
        shape: Shape,
        setup: &Setup<'_>,
    ) -> Result<Self> {
        let Shape { state, tasks, latent, window, .. } = shape;
        let rows = ppo.n_steps.saturating_mul(setup.n_envs);
        let bytes = rows as u128 * (state * window * size_of::<f32>()) as u128;
        check_memory(bytes, "the inference network's windows")?;

        let inputs = [Graph::input(state + latent)?, Graph::input(state + latent + tasks)?];
        let head = ppo.policy.head(ppo.use_sde, ppo.sde_sample_freq)?;
        let optimizer = ppo.policy.optimizer(None)?;
        let mut networks =
            ActorCritic::on_encoders(inputs, &ppo.policy, head, optimizer, ppo.rows(setup), setup)?;

        let rng = &mut Rng::stream(setup.seed, Stream::Weights, 1);
        let device = &networks.loader.device;
        setup.reserve_weights(tasks * 2 * latent)?;
        let entry = |index| match index / latent % 2 {
            0 => rng.normal() as f32,
            _ => embedding.latent_std_init.ln() as f32,
        };
        let table = Parameter::new((0..tasks * 2 * latent).map(entry).collect(), device);
        networks.networks.embedding = Some(table.with_axes(&[tasks, 2, latent]));
        networks.networks = Optimized::new(networks.networks.clone(), optimizer);

        let layers = Layers { activation: ppo.policy.activation, ..Layers::default() };
        let graph = layers.dense(state * window, &embedding.inference_net_arch, 2 * latent)?;
        setup.reserve_weights(graph.parameters())?;
        graph.check_training_memory(rows)?;
        let inference = Optimized::new(Network::new(graph, Init::Uniform, rng, device)?, optimizer);
        // Refuses a first layer that is too large once the encoder is folded into it.
        reading(networks.network_spec(), shape.width())?;
        Ok(Self { shape, networks, inference })
    }

    fn table(&self) -> &Parameter {
        self.networks.networks.embedding.as_ref().expect("it holds the encoder")
    }

    pub fn guess(&self, rollout: &Rollout) -> Guesses {
        let Shape { state, window, .. } = self.shape.clone();
        let width = self.shape.width();
        let floats = rollout.obs().planes().floats;
        let rows = Vec::from_iter(rollout.real_rows_by_env());
        let mut windows = vec![0.0; rollout.obs().rows() * state * window];
        // Oldest first. The first state of an episode or a rollout stands in for those before it.
        for run in rows.chunk_by(|&row, &next| rollout.continues(row, next)) {
            for (step, &row) in run.iter().enumerate() {
                let own = windows[row * state * window..][..state * window].chunks_exact_mut(state);
                for (age, to) in own.rev().enumerate() {
                    to.copy_from_slice(&floats[run[step.saturating_sub(age)] * width..][..state]);
                }
            }
        }
        let loader = &self.networks.loader;
        let windows = matrix(windows, state * window, &loader.device);
        let extended = loader.observations(rollout.obs()).flat();
        let latents = self.shape.encode(self.table().frozen(), extended).latents;
        Guesses { rows, outputs: self.inference.infer(windows.clone()), windows, latents }
    }

    /// The share of the rows for which the likeliest of the tasks' mean latents is the right one.
    pub fn task_accuracy(&self, guesses: &Guesses, rollout: &Rollout) -> f64 {
        let Shape { state, tasks, latent, .. } = self.shape;
        let of_task = |task| {
            let mean = self.table().frozen().narrow(0, task * 2 * latent, latent).unsqueeze();
            read(&log_likelihood(guesses.outputs.clone(), mean))
        };
        let by_task: Vec<_> = (0..tasks).map(of_task).collect();
        let is_right = |&&row: &&usize| {
            let likelihoods: Vec<_> = by_task.iter().map(|all| all[row]).collect();
            rollout.obs().row(row).planes().floats[state + argmax(&likelihoods)] == 1.0
        };
        guesses.rows.iter().filter(is_right).count() as f64 / guesses.rows.len() as f64
    }

    pub fn inference_loss(&mut self, guesses: &Guesses, rows: &[usize]) -> Loss {
        let outputs = self.inference.forward(select_rows(guesses.windows.clone(), rows));
        (-log_likelihood(outputs, select_rows(guesses.latents.clone(), rows)).mean()).into()
    }

    pub fn latent_std(&self) -> f32 {
        let table = self.table().values();
        let latent = self.shape.latent;
        let log_stds = table.chunks_exact(latent).skip(1).step_by(2).flatten();
        log_stds.map(|x| x.exp()).sum::<f32>() / (table.len() / 2) as f32
    }
}

impl Model for Embedded {
    fn network_spec(&self) -> NetworkSpec {
        reading(self.networks.network_spec(), self.shape.width()).expect("it was tried")
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        let Shape { state, latent, .. } = self.shape.clone();
        let mut own = Vec::new();
        self.networks.actor_weights(&mut own);
        let outputs = self.networks.networks.actor.graph().steps()[1].shape.width();
        let (of_state, rest) = own.split_at(state * outputs);
        let (of_latent, rest) = rest.split_at(latent * outputs);
        let table = self.table().values();
        let tasks = table.chunks_exact(2 * latent).map(|task| task.split_at(latent));

        weights.extend_from_slice(of_state);
        for (means, _) in tasks.clone() {
            let terms = |output| means.iter().zip(of_latent[output..].iter().step_by(outputs));
            weights
                .extend((0..outputs).map(|output| terms(output).map(|(a, b)| a * b).sum::<f32>()));
        }
        for (_, log_stds) in tasks {
            for (log_std, row) in log_stds.iter().zip(of_latent.chunks_exact(outputs)) {
                weights.extend(row.iter().map(|weight| weight * log_std.exp()));
            }
        }
        weights.extend_from_slice(rest);
    }

    fn values(&self, extended: &Batch, values: &mut Vec<f32>) {
        if extended.rows() > 0 {
            let extended = self.networks.loader.observations(extended).flat();
            let [_, features] = self.shape.encode(self.table().frozen(), extended).features;
            values.extend_from_slice(&read(&self.networks.networks.critic.infer(features)));
        }
    }

    fn device(&self) -> DeviceKind {
        self.networks.device()
    }
}
