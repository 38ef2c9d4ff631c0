use tolman_env::{Ending, Normalize, SerialVecEnv, Space, TimeLimit};
use tolman_tasks::probes::Counter;
use tolman_train::{Evaluation, Settings, evaluate, evaluate_and_store};

use crate::{counters, start};

#[test]
fn rewards_are_raw_under_normalisation() {
    let (envs, mut settings) = (|| counters(&[3], Ending::Terminated, 100.0), Settings::new(12));
    settings.normalize = Normalize::new(true, true);
    let (mut trainer, rows) = start(envs(), &settings);
    trainer.learn(&mut []).unwrap();
    assert_eq!(rows.last("rollout/ep_rew_mean"), 300.0.into());
    assert_eq!(
        evaluate(&trainer.policy(), &mut envs(), &Evaluation::new(2)).unwrap().mean_return(),
        300.0
    );
}

#[test]
fn exactly_the_episodes_asked_for_run_and_short_ones_are_not_favoured() {
    let envs = || counters(&[1, 9], Ending::Terminated, 1.0);
    let policy = start(envs(), &Settings::new(1)).0.policy();
    let scores = evaluate(&policy, &mut envs(), &Evaluation::new(6)).unwrap();
    assert_eq!((scores.mean_return(), scores.std_return(), scores.mean_length()), (5.0, 4.0, 5.0));
    for episodes in [1, 5] {
        assert_eq!(
            evaluate(&policy, &mut envs(), &Evaluation::new(episodes)).unwrap().episodes().len(),
            episodes
        );
    }
    assert!(evaluate(&policy, &mut envs(), &Evaluation::new(0)).is_err());
}

#[test]
fn a_nan_reward_is_an_error_and_not_a_score() {
    let policy = start(counters(&[1], Ending::Terminated, 1.0), &Settings::new(1)).0.policy();
    let result =
        evaluate(&policy, &mut counters(&[1], Ending::Terminated, f64::NAN), &Evaluation::new(1));
    assert!(result.unwrap_err().to_string().contains("reward NaN"));
}

#[test]
fn episodes_that_do_not_end_are_cut_and_counted() {
    let envs = || counters(&[u64::MAX, 7], Ending::Terminated, 1.0);
    let policy = start(envs(), &Settings::new(1)).0.policy();
    let scores = evaluate(&policy, &mut envs(), &Evaluation::new(4)).unwrap();
    assert_eq!((scores.cut_episodes(), scores.mean_return()), (2, (10_000.0 + 7.0) / 2.0));

    let mut evaluation = Evaluation::new(4);
    evaluation.max_steps = Some(7);
    let (scores, stored) = evaluate_and_store(&policy, &mut envs(), &evaluation).unwrap();
    assert_eq!((scores.cut_episodes(), scores.mean_length(), stored.len()), (2, 7.0, 28));
}

#[test]
fn long_episodes_are_not_cut_if_they_are_known_to_end() {
    let long = || counters(&[15_000], Ending::Terminated, 1.0);
    let (mut trainer, _) = start(long(), &Settings::new(15_000));
    trainer.learn(&mut []).unwrap();
    let (policy, evaluation) = (trainer.policy(), Evaluation::new(1));
    let known = evaluate(&policy, &mut long(), &evaluation.of(trainer.agent())).unwrap();
    let endless = || Counter::new(15_000, Ending::Terminated, 1.0, Space::discrete(2));
    let mut limited = SerialVecEnv::new(1, |_| TimeLimit::new(endless(), 20_000)).unwrap();
    for scores in [known, evaluate(&policy, &mut limited, &evaluation).unwrap()] {
        assert_eq!((scores.cut_episodes(), scores.mean_return()), (0, 15_000.0));
    }
}
