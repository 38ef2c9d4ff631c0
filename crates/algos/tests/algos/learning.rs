use tolman_env::{Batch, Ending, Space};
use tolman_policy::Predictor;
use tolman_tasks::probes::{ConstantReward, DelayedReward, Echo, ObservedReward};
use tolman_train::{Algorithm, Evaluation, evaluate};

use crate::{actions_for, copies, for_each_algorithm, learn, ppo, start, unit_box, value};

for_each_algorithm!(values_match_the_probes with critics);
for_each_algorithm!(every_kind_of_space_is_learned: ppo, a2c, trpo, reps);
for_each_algorithm!(matrix_actions_keep_their_shape: ppo, a2c, td3, sac, tqc);

#[track_caller]
fn assert_near(actual: f32, expected: f32) {
    assert!((actual - expected).abs() < 0.05, "{actual} is not {expected}");
}

/// The discount is 0.5.
fn values_match_the_probes(algorithm: impl Algorithm) {
    for (ending, expected) in [(Ending::Terminated, 1.0), (Ending::Truncated, 2.0)] {
        let envs = copies(ConstantReward::new(1, ending, actions_for(&algorithm)), 2);
        assert_near(value(&learn(start(&algorithm, envs, 4000)), 0.0), expected);
    }
    let observed =
        learn(start(&algorithm, copies(ObservedReward::new(actions_for(&algorithm)), 2), 4000));
    assert_near(value(&observed, -1.0), -1.0);
    assert_near(value(&observed, 1.0), 1.0);
    let delayed =
        learn(start(&algorithm, copies(DelayedReward::new(actions_for(&algorithm)), 2), 4000));
    assert_near(value(&delayed, 0.0), 0.5);
    assert_near(value(&delayed, 1.0), 1.0);
}

fn echo_score(algorithm: &impl Algorithm, space: &Space) -> f64 {
    let envs = || copies(Echo::new(space.clone()).unwrap(), 8);
    let policy = learn(start(algorithm, envs(), 60_000)).policy();
    evaluate(&policy, &mut envs(), &Evaluation::new(200)).unwrap().mean_return()
}

/// Ignoring the observation scores at most 0.75.
fn every_kind_of_space_is_learned(algorithm: impl Algorithm) {
    let choice = Space::discrete_from(-1, 3);
    for space in [
        choice.clone(),
        Space::MultiDiscrete { shape: vec![2, 1], counts: vec![2, 3], starts: vec![0, 4] },
        Space::multi_binary(&[3]),
        Space::uniform_box(&[2, 1], -1.0, 1.0),
        Space::integers(&[1], -2, 2),
        Space::dict([
            ("pick", choice),
            ("rest", Space::tuple([unit_box(), Space::multi_binary(&[1])])),
        ]),
    ] {
        let score = echo_score(&algorithm, &space);
        assert!(score > 0.9, "{space}: {score}");
    }
}

#[test]
fn squashed_and_sde_policies_learn() {
    for (use_sde, squash_output, learn_features) in
        [(false, true, false), (true, false, false), (true, true, true)]
    {
        let mut ppo = ppo();
        (ppo.use_sde, ppo.sde_sample_freq, ppo.policy.log_std_init) = (use_sde, 1, -1.5);
        (ppo.policy.squash_output, ppo.policy.learn_features) = (squash_output, learn_features);
        let score = echo_score(
            &ppo,
            &Space::dict([("a", Space::uniform_box(&[1], 0.0, 2.0)), ("b", Space::discrete(2))]),
        );
        assert!(score > 0.9, "gSDE {use_sde}, squashed {squash_output}: {score}");
    }
}

#[test]
fn shared_layers_learn() {
    let mut ppo = ppo();
    (ppo.policy.net_arch.shared, ppo.policy.net_arch.pi) = (vec![32], vec![]);
    assert!(echo_score(&ppo, &Space::discrete(4)) > 0.9);
}

fn matrix_actions_keep_their_shape(algorithm: impl Algorithm) {
    let matrix = Space::uniform_box(&[2, 3], -1.0, 1.0);
    let nested = Space::dict([("image", Space::bytes(&[2, 5, 3])), ("matrix", matrix.clone())]);
    for (space, keys) in [(matrix, &[][..]), (nested, &["matrix"][..])] {
        let policy = learn(start(&algorithm, copies(Echo::new(space).unwrap(), 4), 128)).policy();
        let (mut predictor, obs) =
            (Predictor::deterministic(&policy, 4), Batch::new(policy.observation_layout(), 4));
        assert_eq!(
            predictor.predict_batch(&obs).unwrap().array::<f32>(keys).unwrap().shape(),
            [4, 2, 3]
        );
    }
}
