//! The offline algorithms beside d3rlpy.

use tolman_nn::burn::tensor::Tensor;
use tolman_train::{Means, Setup};

use super::off_policy::{Subject, cases};
use crate::offline::cql::continuous::Draws;
use crate::parts::Replayed;
use crate::{Cql, Iql, Td3Bc, dqn, offline, td3};

impl Subject<td3::Networks> for Td3Bc {
    const ACTIONS: &str = "box";

    fn build(&self, setup: &Setup<'_>) -> td3::Networks {
        self.networks(setup).unwrap()
    }

    /// Any next recorded actions follow the draws.
    fn step(
        &self,
        own: &mut td3::Networks,
        batch: &Replayed<'_>,
        draws: &[Tensor<2>],
        means: &mut Means,
    ) {
        let recorded = draws.get(1).map(|actions| [actions.clone(), batch.weights.clone()]);
        self.learn(own, batch, draws[0].clone(), recorded, 0.0, means).unwrap();
    }
}

impl Subject<offline::iql::Networks> for Iql {
    const ACTIONS: &str = "box";

    fn build(&self, setup: &Setup<'_>) -> offline::iql::Networks {
        self.networks(setup).unwrap()
    }

    fn step(
        &self,
        own: &mut offline::iql::Networks,
        batch: &Replayed<'_>,
        _: &[Tensor<2>],
        means: &mut Means,
    ) {
        self.learn(own, batch, 0.0, means).unwrap();
    }
}

type Continuous = offline::cql::continuous::Networks;

impl Subject<Continuous> for Cql {
    const ACTIONS: &str = "box";

    fn build(&self, setup: &Setup<'_>) -> Continuous {
        self.networks(setup).unwrap()
    }

    fn step(
        &self,
        own: &mut Continuous,
        batch: &Replayed<'_>,
        draws: &[Tensor<2>],
        means: &mut Means,
    ) {
        let [present, next, uniform, for_actor] = std::array::from_fn(|i| draws[i].clone());
        let draws = Draws { normal: [present, next], uniform, for_actor };
        self.learn(own, batch, draws, 0.0, means).unwrap();
    }
}

impl Subject<dqn::Networks> for Cql {
    const ACTIONS: &str = "discrete";

    fn build(&self, setup: &Setup<'_>) -> dqn::Networks {
        self.q_network(setup).unwrap()
    }

    fn step(
        &self,
        own: &mut dqn::Networks,
        batch: &Replayed<'_>,
        _: &[Tensor<2>],
        means: &mut Means,
    ) {
        self.learn_choices(own, batch, [None, None], 0.0, means).unwrap();
    }
}

cases!("fixtures/offline.json": Td3Bc::default() => td3_bc, rebrac);
cases!("fixtures/offline.json": Iql::default() => iql);
cases!("fixtures/offline.json", Continuous: Cql::default() => cql);
cases!("fixtures/offline.json", dqn::Networks: Cql::default() => cql_discrete);
