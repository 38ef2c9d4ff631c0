use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tolman_log::Metrics;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Item, Name, State, matrix};
use tolman_spaces::Rng;
use tolman_train::{Algorithm, Means, Model, Setup};

use super::{
    actions, assert_close, assert_metrics, case, observations, rows_of, set_weights, weights,
};
use crate::parts::Replayed;
use crate::parts::replayed::Seen;
use crate::{Dqn, Sac, Td3, dqn, sac, td3};

#[derive(Deserialize)]
struct Case {
    settings: Value,
    /// What each network with dropout draws from.
    #[serde(default)]
    streams: Vec<Rng>,
    first_weights: Vec<f32>,
    updates: Vec<Recorded>,
    last_weights: Vec<f32>,
}

#[derive(Deserialize)]
struct Recorded {
    obs: Vec<f32>,
    actions: Vec<f32>,
    rewards: Vec<f32>,
    discounts: Vec<f32>,
    next_obs: Vec<f32>,
    draws: Vec<Vec<f32>>,
    metrics: BTreeMap<String, f32>,
}

impl Recorded {
    fn batch(&self) -> Replayed<'static> {
        let rows = |values: &[f32]| {
            matrix(values.to_vec(), values.len() / self.rewards.len(), &Device::flex())
        };
        Replayed {
            actions: rows(&self.actions),
            rewards: rows(&self.rewards),
            discounts: rows(&self.discounts),
            weights: rows(&self.rewards).ones_like(),
            seen: Seen::Steps { obs: rows_of(&self.obs), next_obs: rows_of(&self.next_obs) },
        }
    }
}

/// An algorithm's networks, as a test needs them.
pub(super) trait Subject<N: Model + State>: Algorithm {
    const ACTIONS: &str;

    fn build(&self, setup: &Setup<'_>) -> N;

    fn step(&self, networks: &mut N, batch: &Replayed<'_>, draws: &[Tensor<2>], means: &mut Means);

    fn with_weights(&self, weights: &[f32]) -> N {
        let mut networks = self.build(&Setup::new(&observations(), &actions(Self::ACTIONS), 1, 0));
        set_weights(&mut networks, weights);
        networks
    }
}

impl Subject<dqn::Networks> for Dqn {
    const ACTIONS: &str = "discrete";

    fn build(&self, setup: &Setup<'_>) -> dqn::Networks {
        self.networks(setup).unwrap()
    }

    fn step(
        &self,
        networks: &mut dqn::Networks,
        batch: &Replayed<'_>,
        _: &[Tensor<2>],
        means: &mut Means,
    ) {
        self.learn(networks, batch, [None, None], 0.0, means).unwrap();
    }
}

impl Subject<td3::Networks> for Td3 {
    const ACTIONS: &str = "box";

    fn build(&self, setup: &Setup<'_>) -> td3::Networks {
        self.networks(setup).unwrap()
    }

    fn step(
        &self,
        networks: &mut td3::Networks,
        batch: &Replayed<'_>,
        draws: &[Tensor<2>],
        means: &mut Means,
    ) {
        self.learn(networks, batch, draws[0].clone(), 0.0, means).unwrap();
    }
}

impl Subject<sac::Networks> for Sac {
    const ACTIONS: &str = "box";

    fn build(&self, setup: &Setup<'_>) -> sac::Networks {
        self.networks(setup).unwrap()
    }

    fn step(
        &self,
        networks: &mut sac::Networks,
        batch: &Replayed<'_>,
        draws: &[Tensor<2>],
        means: &mut Means,
    ) {
        self.learn(networks, batch, [0, 1].map(|i| draws[i].clone()), 0.0, means).unwrap();
    }
}

/// Puts the recorded settings over the defaults, as SB3 did.
fn overlay(defaults: &mut Value, settings: Value) {
    match (defaults, settings) {
        (Value::Object(defaults), Value::Object(settings)) => {
            settings.into_iter().for_each(|(key, value)| overlay(&mut defaults[&key], value));
        }
        (default, value) => *default = value,
    }
}

pub(super) fn replay<N: Model + State, A: Subject<N>>(fixture: &str, name: &str, defaults: A) {
    let case: Case = case(fixture, name);
    // JSON has no infinity.
    let mut settings = serde_json::to_value(defaults).unwrap();
    if let Some(limit @ Value::Null) = settings.get_mut("max_grad_norm") {
        *limit = f32::MAX.into();
    }
    overlay(&mut settings, case.settings);
    let algorithm: A = serde_json::from_value(settings).unwrap();
    let mut networks = algorithm.with_weights(&case.first_weights);
    let mut streams = case.streams.into_iter();
    networks.visit(Name::default(), &mut |_, item| {
        if let Item::Random(rng) = item {
            *rng = streams.next().unwrap();
        }
    });
    assert!(case.updates.iter().any(|update| update.discounts.contains(&0.0)));

    for update in &case.updates {
        let (mut means, mut metrics) = (Means::default(), Metrics::default());
        let draws =
            Vec::from_iter(update.draws.iter().map(|own| matrix(own.clone(), 2, &Device::flex())));
        algorithm.step(&mut networks, &update.batch(), &draws, &mut means);
        means.drain_into(&mut metrics);
        assert_metrics(&metrics, &update.metrics);
    }
    let learned = weights(&mut networks);
    assert_close("weights", &learned, &case.last_weights);
}

macro_rules! cases {
    ($defaults:expr => $($name:ident),*) => {
        cases!("fixtures/off_policy.json": $defaults => $($name),*);
    };
    ($fixture:literal: $defaults:expr => $($name:ident),*) => {
        cases!($fixture, _: $defaults => $($name),*);
    };
    ($fixture:literal, $networks:ty: $defaults:expr => $($name:ident),*) => {$(
        #[test]
        fn $name() {
            super::off_policy::replay::<$networks, _>(include_str!($fixture), stringify!($name), $defaults);
        }
    )*};
}
pub(super) use cases;

cases!(Dqn::default() => dqn, dqn_3_steps, dqn_layer_norm, dqn_batch_norm);
cases!(Dqn::qrdqn() => qrdqn);
cases!(Td3::default() => td3);
cases!(Td3::ddpg() => ddpg);
cases!(Sac::default() => sac, sac_fixed_temperature, sac_sde);
cases!(Sac::tqc() => tqc, tqc_sde);
cases!("fixtures/soft_variants.json": Sac::crossq() => crossq, crossq_renormalized);
cases!("fixtures/soft_variants.json": Sac::droq() => droq);
cases!("fixtures/soft_variants.json": Sac::default() => simba);
