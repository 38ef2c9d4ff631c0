//! Adds Munchausen DQN (Vieillard, Pietquin and Geist, 2020) to the `tolman` command. Try it with
//! `cargo run --example own_algorithm -- train --config examples/munchausen.toml`.

use tolman::algos::parts::{Builder, Layers, Loader, Replayed, log_loss};
use tolman::nn::burn::tensor::{Tensor, activation::log_softmax};
use tolman::nn::{Init, Network, Optimized, OptimizerSpec, Rowwise, Target};
use tolman::policy::{Head, NetworkSpec};
use tolman::train::*;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Munchausen {
    temperature: f32,
    alpha: f32,
    policy: Layers,
}

struct Networks {
    online: Optimized<Network>,
    target: Target<Network>,
    loader: Loader,
}
tolman::nn::state!(Networks { online: "online", target: "target" });

impl Algorithm for Munchausen {
    const NAMES: &'static [&'static str] = &["munchausen"];

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let settings = OffPolicySettings::default();
        let graph = self.policy.graph(&[64, 64], setup.actions.features(), setup)?;
        let mut builder = Builder::new(&self.policy, &graph, settings.batch_size, setup)?;
        let network = builder.build(graph, Init::Uniform)?;
        let online = Optimized::new(network, OptimizerSpec::adam(1e-8));
        let networks = Networks { target: Target::of(&online), online, loader: builder.loader };
        Ok(Box::new(OffPolicy::new(networks, self.clone(), settings, setup)?))
    }
}

impl OffPolicyUpdate<Networks> for Munchausen {
    fn update(&self, networks: &mut Networks, update: ReplayUpdate<'_>) -> Result<()> {
        let Networks { online, target, loader } = networks;
        let batch = Replayed::new(update.batch, update.traces, loader);
        let taken = |values: Tensor<2>| values.gather(1, batch.actions.clone().int());
        let log_policy = |values: Tensor<2>| log_softmax(values / self.temperature, 1);

        // The reward gains a share of the taken action's own log-probability.
        let bonus = (taken(log_policy(batch.infer(target))) * self.temperature).clamp(-1.0, 0.0);
        let next = batch.infer_next(target);
        let log_next = log_policy(next.clone());
        let soft_value = (log_next.clone().exp() * (next - log_next * self.temperature)).sum_dim(1);
        let targets = batch.bootstrap(soft_value) + bonus * self.alpha;

        let loss = (Rowwise::new(taken(batch.forward(online))) - &targets).square().mean();
        log_loss(update.means, "train/loss", &loss);
        online.descend(loss, 1e-3, 10.0)?;
        target.follow(online, 0.01);
        Ok(())
    }

    fn epsilon(&self, progress: f64) -> Option<f64> {
        Some((1.0 - 5.0 * progress).max(0.02))
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let head = Head::Values { support: None, epsilon: 0.0 };
        NetworkSpec::new(self.online.graph().clone(), head, self.loader.scale_images)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.online.append_weights(weights);
    }
}

fn main() -> tolman::Result<std::process::ExitCode> {
    let defaults = Munchausen { temperature: 0.03, alpha: 0.9, policy: Layers::default() };
    tolman::register_algorithm(defaults)?;
    Ok(tolman_cli::run(std::env::args_os()).into())
}
