//! Networks without hidden layers, on an observation of zeros: each output is its bias.

use tolman_buffers::Samples;
use tolman_log::Metrics;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{State, matrix, read};
use tolman_spaces::{Layout, Space};
use tolman_train::{Clock, Means, Model, OffPolicyUpdate};

use super::off_policy::Subject;
use super::{assert_close, rows_of, weights};
use crate::parts::Replayed;
use crate::parts::replayed::{Seen, actions};
use crate::{Dqn, EntCoef, NetArch, Sac, Td3, ValueHead};

fn row(values: &[f32]) -> Tensor<2> {
    matrix(values.to_vec(), values.len(), &Device::flex())
}

fn layer(inputs: usize, biases: &[f32]) -> Vec<f32> {
    [&vec![0.0; inputs * biases.len()], biases].concat()
}

/// The named loss of one transition with a reward of 1.
fn loss<N: Model + State, A: Subject<N>>(
    algorithm: &A,
    layers: &[Vec<f32>],
    action: &[f32],
    [discount, weight]: [f32; 2],
    key: &str,
) -> f32 {
    let batch = Replayed {
        actions: row(action),
        rewards: row(&[1.0]),
        discounts: row(&[discount]),
        weights: row(&[weight]),
        seen: Seen::Steps { obs: rows_of(&[0.0; 3]), next_obs: rows_of(&[0.0; 3]) },
    };
    let (mut means, mut metrics) = (Means::default(), Metrics::default());
    algorithm.step(
        &mut algorithm.with_weights(&layers.concat()),
        &batch,
        &[(); 2].map(|()| row(&[0.0; 2])),
        &mut means,
    );
    means.drain_into(&mut metrics);
    metrics.get(key).unwrap().as_f64().unwrap() as f32
}

fn linear_dqn() -> Dqn {
    let mut dqn = Dqn::default();
    dqn.policy.net_arch.clear();
    dqn
}

#[test]
fn double_q_values_the_online_networks_choice_and_weights_scale_the_loss() {
    let layers = [layer(3, &[0.0, 1.0, 0.0]), layer(3, &[0.0, 2.0, 8.0])];
    // The target is 1 + 0.5 · 8, or 1 + 0.5 · 2. Huber's loss is the error less a half.
    for (double_q, weight, expected) in [(false, 1.0, 4.5), (true, 1.0, 1.5), (true, 0.5, 0.75)] {
        let dqn = Dqn { double_q, ..linear_dqn() };
        assert_eq!(loss(&dqn, &layers, &[0.0], [0.5, weight], "train/loss"), expected);
    }
}

#[test]
fn a_categorical_loss_is_the_cross_entropy_with_the_projected_target() {
    let mut dqn = linear_dqn();
    (dqn.policy.head, dqn.policy.n_atoms, dqn.policy.v_min, dqn.policy.v_max) =
        (ValueHead::Categorical, 2, 0.0, 4.0);
    let third = 3f32.ln();
    let layers = [
        layer(3, &[0.0, 0.0, third, 0.0, 0.0, 0.0]),
        layer(3, &[0.0, 0.0, third, 0.0, 0.0, third]),
    ];
    // The best next action has the returns 0 and 4 with odds of 1 to 3. They become 1 and 3, which
    // put 1/4 · 3/4 + 3/4 · 1/4 on the lower atom.
    let expected = -(0.375 * 0.75f32.ln() + 0.625 * 0.25f32.ln());
    assert_close("loss", &[loss(&dqn, &layers, &[1.0], [0.5, 1.0], "train/loss")], &[expected]);
}

#[test]
fn the_discount_covers_the_entropy_bonus() {
    let mut sac = Sac { ent_coef: EntCoef::Fixed(0.2), ..Sac::default() };
    (sac.policy.net_arch, sac.policy.n_critics) = (NetArch::default(), 1);
    // Two Gaussians that give their mean a log-probability of −3 together.
    let log_std = 1.5 - 0.5 * std::f32::consts::TAU.ln();
    let layers = [layer(3, &[0.0, 0.0, log_std, log_std]), layer(5, &[0.0]), layer(5, &[0.0])];
    for (discount, weight, target) in [(0.0, 1.0, 1.0f32), (0.5, 1.0, 1.3), (0.5, 0.25, 1.3)] {
        let loss = loss(&sac, &layers, &[0.0; 2], [discount, weight], "train/critic_loss");
        assert_close("loss", &[loss], &[weight * 0.5 * target * target]);
    }
}

#[test]
fn a_categorical_critic_learns_the_soft_return_of_the_target_with_the_lower_mean() {
    let mut sac = Sac { ent_coef: EntCoef::Fixed(1.0 / 3.0), ..Sac::default() };
    sac.policy.net_arch = NetArch::default();
    (sac.policy.n_atoms, sac.policy.v_min, sac.policy.v_max) = (Some(2), 0.0, 4.0);
    let (log_std, third) = (1.5 - 0.5 * std::f32::consts::TAU.ln(), 3f32.ln());
    let actor = layer(3, &[0.0, 0.0, log_std, log_std]);
    let [low, even, high] =
        [[third, 0.0], [0.0, 0.0], [0.0, third]].map(|logits| layer(5, &logits));
    // The bonus is 1, so the returns 0 and 4 become 1.5 and 3.5. At odds of 3 to 1 they put
    // 3/4 · 5/8 + 1/4 · 1/8 on the lower atom, which is a half.
    let expected = 2f32.ln() - 0.5 * (0.25f32.ln() + 0.75f32.ln());
    for targets in [[&low, &high], [&high, &low]] {
        let layers = [&actor, &even, &high, targets[0], targets[1]].map(Vec::clone);
        let loss = loss(&sac, &layers, &[0.0; 2], [0.5, 1.0], "train/critic_loss");
        assert_close("loss", &[loss], &[expected]);
    }
}

#[test]
fn importance_weights_scale_td3s_loss() {
    let mut ddpg = Td3::ddpg();
    ddpg.policy.net_arch = NetArch::default();
    let layers = [layer(3, &[0.0; 2]), layer(3, &[0.0; 2]), layer(5, &[0.0]), layer(5, &[4.0])];
    assert_eq!(loss(&ddpg, &layers, &[0.0; 2], [0.5, 0.25], "train/critic_loss"), 0.25 * 9.0);
}

#[test]
fn dqns_target_follows_at_each_multiple_of_its_interval_whatever_n_envs() {
    let dqn = Dqn { tau: 0.5, target_update_interval: 10, ..linear_dqn() };
    for n_envs in [1, 3, 4] {
        let mut networks = dqn.with_weights(&[[1.0; 12], [0.0; 12]].concat());
        let mut clock = Clock::default();
        while clock.steps < 36 {
            (clock.steps, clock.latest_steps) = (clock.steps + n_envs, n_envs);
            dqn.after_step(&mut networks, &clock);
        }
        assert_eq!(weights(&mut networks)[12..], [0.875; 12]);
    }
}

#[test]
fn replayed_actions_reach_the_networks_on_their_own_scale() {
    for (space, action, expected) in
        [(Space::vector(&[0.0], &[10.0]), 7.5, 0.5), (Space::discrete_from(-2, 4), 1.0, 3.0)]
    {
        let layout = Layout::new(&space).unwrap();
        let mut samples = Samples::new(super::observations().layout(), &layout, 1).unwrap();
        samples.actions.row_mut(0).set_element(&layout.leaves()[0], 0, action);
        assert_eq!(*read(&actions(&samples.actions, &Device::flex())), [expected]);
    }
}
