//! Adds an algorithm from outside: Munchausen DQN (Vieillard, Pietquin and Geist, 2020), which adds
//! the policy's log-probability to the reward. Replay, exploration, logs, checkpoints and the policy
//! file come from the off-policy loop.

use serde::{Deserialize, Serialize};
use tolman::nn::burn::tensor::{Device, Tensor, activation::log_softmax};
use tolman::nn::{
    Extras, Observations, Optimizer, OptimizerSpec, Stack, add_to_mean, column, read,
};
use tolman::policy::{Head, MlpSpec, NetworkSpec, Visitor};
use tolman::prelude::*;
use tolman::spaces::Stream;
use tolman::store::{Reader, Writer};
use tolman::train::{
    Algorithm, Learner, Model, OffPolicy, OffPolicySettings, OffPolicyUpdate, ReplayUpdate, Result,
    Setup,
};

#[derive(Clone, Serialize, Deserialize)]
struct Munchausen {
    temperature: f32,
    /// The weight of the log-probability in the reward.
    alpha: f32,
}

struct Networks {
    online: Stack,
    target: Stack,
    optimizer: Optimizer,
    device: Device,
}

impl Networks {
    fn input(&self, prepared: &Batch) -> Tensor<2> {
        Observations::new(prepared, true, &self.device).flat()
    }
}

impl Algorithm for Munchausen {
    const NAMES: &'static [&'static str] = &["munchausen"];

    fn gamma(&self) -> f64 {
        0.99
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let (inputs, actions) = (setup.observations.features(), setup.actions.features());
        let spec = MlpSpec::new(inputs, &[64, 64], actions, Activation::Relu);
        setup.reserve(&spec)?;
        let (device, mut rng) = (Device::flex(), Rng::stream(setup.seed, Stream::Weights, 0));
        let mut online = Stack::new(spec, Extras::default(), &mut rng, &device)?;
        let parameters: Vec<_> = online.parameters_mut().collect();
        let optimizer = Optimizer::new(OptimizerSpec::adam(1e-8), &parameters);
        let networks = Networks { target: online.clone(), online, optimizer, device };

        let mut settings = OffPolicySettings::default();
        (settings.gamma, settings.batch_size) = (self.gamma(), 64);
        Ok(Box::new(OffPolicy::new(networks, self.clone(), settings, setup)?))
    }
}

impl OffPolicyUpdate<Networks> for Munchausen {
    fn update(
        &self,
        networks: &mut Networks,
        ReplayUpdate { batch, means, .. }: ReplayUpdate<'_>,
    ) -> Result<()> {
        let per_row = |values: Vec<f32>| column(values, &networks.device);
        let taken = per_row(batch.actions.planes().ints.iter().map(|&a| a as f32).collect()).int();
        let (rewards, discounts) =
            (per_row(batch.rewards.clone()), per_row(batch.discounts.clone()));
        let (obs, next_obs) = (networks.input(&batch.obs), networks.input(&batch.next_obs));

        let log_policy = |values: Tensor<2>| log_softmax(values / self.temperature, 1);
        let own = log_policy(networks.target.infer(obs.clone()).head).gather(1, taken.clone());
        let bonus = (own * self.temperature).clamp(-1.0, 0.0) * self.alpha;
        let next = networks.target.infer(next_obs).head;
        let next_log = log_policy(next.clone());
        let soft_value = (next_log.clone().exp() * (next - next_log * self.temperature)).sum_dim(1);
        let targets = rewards + bonus + discounts * soft_value;

        let loss = (networks.online.forward(obs).head.gather(1, taken) - targets).square().mean();
        add_to_mean(means, "train/loss", &loss);
        let parameters = &mut networks.online.parameters_mut().collect::<Vec<_>>();
        networks.optimizer.step(loss, parameters, 1e-3, 10.0)?;
        networks.target.follow(&networks.online, 0.01);
        Ok(())
    }

    fn epsilon(&self, progress: f64) -> Option<f64> {
        Some((1.0 - 5.0 * progress).max(0.02))
    }
}

impl Model for Networks {
    fn network_spec(&self) -> NetworkSpec {
        let head = Head::Values { support: None, epsilon: 0.0 };
        NetworkSpec::new(self.online.spec().clone(), head, true)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.online.plain_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        values.extend_from_slice(&read(&self.online.infer(self.input(prepared)).head));
    }

    fn visit_weights(&mut self, visit: &mut Visitor<'_>) {
        self.online.visit("online", visit);
        self.target.visit("target", visit);
    }

    fn write(&self, file: &mut Writer<'_>) -> tolman::store::Result<()> {
        [&self.online, &self.target].iter().try_for_each(|network| network.write(file))?;
        self.optimizer.write(file)
    }

    fn read(&mut self, file: &mut Reader<'_>) -> tolman::store::Result<()> {
        [&mut self.online, &mut self.target]
            .iter_mut()
            .try_for_each(|network| network.read(file))?;
        self.optimizer.read(file)
    }
}

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(30_000)?;
    let envs = || tolman::EnvConfig::new("CartPole-v1").vector(1);
    let algorithm = Munchausen { temperature: 0.03, alpha: 0.9 };
    let mut trainer = Trainer::new(&algorithm, envs()?, &Settings::new(steps).with_seed(0))?;
    let mut fresh = envs()?;
    let mut score = |trainer: &mut Trainer| {
        if trainer.agent().passed_multiple_of(5_000) {
            let scores = evaluate(&trainer.policy(), &mut fresh, &Evaluation::new(10))?;
            println!("after {:>5} steps: {:.0}", trainer.agent().steps(), scores.mean_return());
        }
        Ok(Control::Continue)
    };
    Ok(trainer.learn(&mut [&mut score])?)
}
