//! Random network distillation.

use tolman_algos::Curiosity;
use tolman_env::{Ending, Space};
use tolman_tasks::probes::Counter;

use crate::resuming::assert_resumes_exactly;
use crate::{Rows, cart_poles, copies, dqn, learn, ppo, start};

fn curious() -> (tolman_algos::Ppo, tolman_algos::Dqn) {
    let (mut ppo, mut dqn, mut curiosity) = (ppo(), dqn(), Curiosity::default());
    (curiosity.coef, curiosity.net_arch, curiosity.features_dim) = (5.0, vec![8], 4);
    (ppo.curiosity, dqn.curiosity) = (Some(curiosity.clone()), Some(curiosity));
    (ppo, dqn)
}

#[test]
fn a_curious_run_resumes_exactly() {
    let (ppo, dqn) = curious();
    assert_resumes_exactly(&ppo, || cart_poles(3), true);
    assert_resumes_exactly(&dqn, || cart_poles(3), false);
}

#[test]
fn logged_returns_stay_the_tasks_own() {
    let (ppo, dqn) = curious();
    let envs = || copies(Counter::new(4, Ending::Terminated, 1.0, Space::discrete(2)), 2);
    for trainer in [start(&ppo, envs(), 400), start(&dqn, envs(), 400)] {
        let rows = Rows::of(trainer);
        assert!(rows.column("rollout/ep_rew_mean").iter().all(|&mean| mean == 4.0));
        let losses = rows.column("train/curiosity_loss");
        assert!(losses[losses.len() - 1] < losses[0], "{losses:?}");
    }
}

#[test]
fn bonuses_change_the_rewards_that_are_learned_from_and_not_their_mean() {
    let trainer = learn(start(&curious().0, cart_poles(2), 96));
    let rewards = trainer.agent().finished_rollout().unwrap().rewards();
    assert!(rewards.iter().any(|reward| (reward - 1.0).abs() > 1.0));
    assert!((rewards.iter().sum::<f32>() / 32.0 - 1.0).abs() < 1e-3, "{rewards:?}");
}
