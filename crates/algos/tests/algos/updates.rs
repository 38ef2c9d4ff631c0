use tolman_env::{Ending, Space};
use tolman_tasks::probes::{ConstantReward, Echo};
use tolman_train::{Algorithm, Schedule};

use crate::{
    Rows, a2c, cart_poles, copies, for_each_algorithm, learn, pendulums, ppo, start, tasks_for,
    unit_box,
};

for_each_algorithm!(memory_is_flat_after_warm_up);
for_each_algorithm!(two_models_share_nothing);

#[test]
fn n_steps_is_per_environment_and_runs_end_on_whole_rollouts() {
    let mut ppo = ppo();
    (ppo.n_steps, ppo.batch_size, ppo.n_epochs) = (5, 1, 1);
    let clock = learn(start(&ppo, cart_poles(3), 1)).agent().clock();
    assert_eq!((clock.steps, clock.updates), (15, 15));
}

#[test]
fn a_minibatch_of_one_or_larger_than_the_rollout_is_fine() {
    for (batch_size, updates) in [(64, 8), (1000, 4)] {
        let mut ppo = ppo();
        (ppo.n_steps, ppo.batch_size) = (65, batch_size);
        let trainer = learn(start(&ppo, cart_poles(1), 65));
        assert_eq!(trainer.agent().clock().updates, updates);
        assert!(trainer.policy().network().weights().iter().all(|weight| weight.is_finite()));
    }
}

#[test]
fn a_lone_advantage_stays_and_equal_ones_become_zero() {
    // A zero observation has the value 0 at first, so each advantage is the reward of 1, and
    // PPO's first loss is minus the mean advantage.
    for (n_steps, loss) in [(1, -1.0), (2, 0.0)] {
        let mut ppo = ppo();
        (ppo.n_steps, ppo.n_epochs) = (n_steps, 1);
        let envs = copies(ConstantReward::new(1, Ending::Terminated, unit_box()), 1);
        assert_eq!(Rows::of(start(&ppo, envs, 1)).column("train/policy_gradient_loss"), [loss]);
    }
}

#[test]
fn schedules_follow_the_run_and_never_overshoot() {
    let mut a2c = a2c();
    a2c.learning_rate = Schedule::linear(0.01, 0.0);
    let mut trainer = start(&a2c, cart_poles(1), 20);
    (0..3).for_each(|_| _ = trainer.step().unwrap());
    let rates = Rows::of(trainer).column("train/learning_rate");
    assert!((rates[0] - 0.006).abs() < 1e-12 && (rates[1] - 0.002).abs() < 1e-12, "{rates:?}");
    assert_eq!(rates[2..], [0.0]);
}

#[test]
fn acting_and_learning_agree_on_log_probabilities() {
    let space = Space::tuple([
        Space::discrete(3),
        Space::multi_binary(&[2]),
        Space::uniform_box(&[2], 0.0, 5.0),
    ]);
    for options in 0..16 {
        let mut ppo = ppo();
        let on = |bit: u8| options >> bit & 1 == 1;
        (ppo.use_sde, ppo.policy.squash_output, ppo.policy.full_std) = (on(0), on(1), on(2));
        (ppo.policy.net_arch.shared, ppo.policy.ortho_init) = (vec![7; on(3).into()], false);
        (ppo.n_epochs, ppo.batch_size) = (1, 1000);
        let rows = Rows::of(start(&ppo, copies(Echo::new(space.clone()).unwrap(), 2), 100));
        assert!(rows.column("train/approx_kl").iter().all(|&kl| kl < 1e-9), "options {options}");
    }
}

#[test]
fn equal_bounds_never_give_nan() {
    let mut ppo = ppo();
    ppo.policy.squash_output = true;
    let envs = copies(Echo::new(Space::uniform_box(&[1], 3.0, 3.0)).unwrap(), 1);
    assert!(
        Rows::of(start(&ppo, envs, 64)).column("train/loss").iter().all(|loss| loss.is_finite())
    );
}

#[test]
fn sde_noise_lasts_for_its_period_or_else_the_rollout() {
    for (sde_sample_freq, period) in [(4, 4), (-1, 16)] {
        let mut ppo = ppo();
        (ppo.use_sde, ppo.sde_sample_freq, ppo.learning_rate) = (true, sde_sample_freq, 0.0.into());
        ppo.policy.ortho_init = false;
        let envs = copies(ConstantReward::new(3, Ending::Truncated, Space::unbounded(&[1])), 2);
        let mut trainer = start(&ppo, envs, 100);
        let agent = trainer.agent_mut();
        let step = agent.new_step();
        agent.start(&step.obs).unwrap();
        let mut previous = vec![0.0; 2];
        for index in 0..40 {
            let actions = agent.act().unwrap().planes().floats.to_vec();
            agent.observe(&step).unwrap();
            assert_ne!(actions[0], actions[1]);
            assert!(
                (0..2).all(|env| (actions[env] == previous[env]) == (index % period != 0)),
                "step {index}"
            );
            previous = actions;
        }
    }
}

/// Runs the calling test again in a process of its own, and returns false; true in that process.
///
/// Allocations are counted per thread, and burn frees one thread's graphs on another.
fn is_alone() -> bool {
    if std::env::var_os("TOLMAN_TEST_ALONE").is_some() {
        return true;
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).env("TOLMAN_TEST_ALONE", "1");
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    false
}

fn memory_is_flat_after_warm_up(algorithm: impl Algorithm) {
    if !is_alone() {
        return;
    }
    let mut trainer = start(&algorithm, tasks_for(&algorithm, 1), u64::MAX);
    let mut run_until = |updates| {
        while trainer.agent().clock().updates < updates {
            trainer.step().unwrap();
        }
    };
    run_until(1000);
    let growth = allocation_counter::measure(|| run_until(11_000)).bytes_current;
    assert!(growth < 10_000, "{growth} bytes");
}

#[test]
fn updates_that_stop_early_leak_nothing() {
    if !is_alone() {
        return;
    }
    let mut ppo = ppo();
    ppo.target_kl = Some(1e-9);
    let mut trainer = start(&ppo, pendulums(1), u64::MAX);
    let mut run = |steps| (0..steps).for_each(|_| _ = trainer.step().unwrap());
    run(3200);
    let growth = allocation_counter::measure(|| run(16_000)).bytes_current;
    assert!(growth < 10_000, "{growth} bytes");
    assert_eq!(trainer.agent().clock().updates, 1200);
}

fn two_models_share_nothing(algorithm: impl Algorithm) {
    let idle = start(&algorithm, tasks_for(&algorithm, 2), 200);
    let (before, trained) =
        (idle.policy(), learn(start(&algorithm, tasks_for(&algorithm, 2), 200)));
    assert_ne!(trained.policy().weights_hash(), before.weights_hash());
    assert_eq!((idle.policy(), idle.agent().steps()), (before, 0));
    assert_eq!(learn(idle).policy(), trained.policy());
}
