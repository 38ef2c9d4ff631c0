use std::collections::BTreeMap;

use serde::Deserialize;
use tolman_buffers::{Outcome, Rollout};
use tolman_log::Metrics;
use tolman_nn::read;
use tolman_spaces::{Ending, Rng};
use tolman_train::{
    Algorithm, Interrupt, Means, Model, OnPolicyUpdate, Result, RolloutUpdate, Setup,
};

use super::{
    actions, assert_close, assert_metrics, batch, case, observations, set_weights, weights,
};
use crate::parts::ActorCritic;
use crate::{A2c, Ppo, Trpo};

const N_ENVS: usize = 2;

#[derive(Deserialize)]
struct Case<A> {
    actions: String,
    settings: A,
    first_weights: Vec<f32>,
    rounds: Vec<Round>,
    last_weights: Vec<f32>,
}

#[derive(Deserialize)]
struct Round {
    observations: Vec<f32>,
    samples: Vec<f32>,
    rewards: Vec<f32>,
    endings: Vec<Option<Ending>>,
    final_obs: Vec<f32>,
    next_obs: Vec<f32>,
    log_probs: Vec<f32>,
    values: Vec<f32>,
    advantages: Vec<f32>,
    metrics: BTreeMap<String, f32>,
}

impl Round {
    fn fill(&self, rollout: &mut Rollout) {
        let (layout, steps) = (observations().layout().clone(), self.rewards.len() / N_ENVS);
        rollout.clear();
        for step in 0..steps {
            let part = |all: &[f32]| all.chunks(all.len() / steps).nth(step).unwrap().to_vec();
            let outcome =
                |row: usize| Outcome::Step { reward: self.rewards[row], ending: self.endings[row] };
            let obs = batch(&layout, &part(&self.observations));
            rollout.begin_step(&obs, &part(&self.samples), part(&self.log_probs)).unwrap();
            rollout
                .end_step(&batch(&layout, &part(&self.final_obs)), (step * N_ENVS..).map(outcome))
                .unwrap();
        }
    }
}

fn replay<A: Algorithm + OnPolicyUpdate<ActorCritic>>(
    name: &str,
    build: fn(&A, &Setup<'_>) -> Result<ActorCritic>,
    gae_lambda: fn(&A) -> f64,
) {
    let case: Case<A> = case(include_str!("fixtures/on_policy.json"), name);
    let (algorithm, observations) = (&case.settings, observations());
    let mut networks =
        build(algorithm, &Setup::new(&observations, &actions(&case.actions), N_ENVS, 0)).unwrap();
    set_weights(&mut networks, &case.first_weights);
    for ending in [Ending::Terminated, Ending::Truncated] {
        assert!(case.rounds.iter().any(|round| round.endings.contains(&Some(ending))));
    }

    let Round { samples, rewards, .. } = &case.rounds[0];
    let rollout = Rollout::new(
        observations.layout(),
        samples.len() / rewards.len(),
        rewards.len() / N_ENVS,
        N_ENVS,
    );
    let mut rollout = rollout.unwrap().with_memory(networks.memory_width()).unwrap();
    for round in &case.rounds {
        round.fill(&mut rollout);
        let next_obs = batch(observations.layout(), &round.next_obs);
        let (gamma, gae_lambda) = (algorithm.gamma() as f32, gae_lambda(algorithm) as f32);
        rollout
            .estimate(&next_obs, gamma, gae_lambda, |obs, memory, values| {
                networks.values_with_memory(obs, memory, values)
            })
            .unwrap();
        assert_close("values", rollout.values(), &round.values);
        assert_close("advantages", rollout.advantages(), &round.advantages);

        let whole =
            networks.minibatches(&rollout).gather(&rollout.real_rows().collect::<Vec<_>>(), false);
        assert_close(
            "log_probs",
            &read(&networks.forward(&whole, false).log_probs),
            &round.log_probs,
        );

        let (mut metrics, mut means) = (Metrics::default(), Means::default());
        let (rng, interrupt) = (&mut Rng::new(0), &Interrupt::default());
        algorithm
            .update(
                &mut networks,
                RolloutUpdate::new(&rollout, 0.0, rng, (&mut metrics, &mut means), interrupt),
            )
            .unwrap();
        means.drain_into(&mut metrics);
        assert_metrics(&metrics, &round.metrics);
    }
    assert_close("weights", &weights(&mut networks), &case.last_weights);
}

macro_rules! cases {
    ($algorithm:ident: $($name:ident),*) => {$(
        #[test]
        fn $name() {
            replay(stringify!($name), $algorithm::networks, |settings| settings.gae_lambda);
        }
    )*};
}

cases!(Ppo: ppo_categorical, ppo_multi_categorical, ppo_bernoulli, ppo_gaussian, ppo_early_stop);
cases!(Ppo: ppo_sde, ppo_sde_expln, ppo_sde_squashed, ppo_lstm, ppo_lstm_shared);
cases!(A2c: a2c_categorical, a2c_gaussian_adam, a2c_sde_tf_like);
cases!(Trpo: trpo_categorical, trpo_multi_categorical, trpo_bernoulli, trpo_gaussian, trpo_sde);
cases!(Ppo: ppo_gelu_adamw, ppo_mish);
cases!(Trpo: trpo_silu);
