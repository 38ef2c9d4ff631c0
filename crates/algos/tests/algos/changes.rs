//! Changing an agent between steps.

use tolman_env::Normalize;
use tolman_train::{Algorithm, Interrupt, Schedule, Settings, Trainer};

use crate::{Rows, for_each_algorithm, learn, pendulums, ppo, sac, start, tasks_for};

for_each_algorithm!(weights_carry_the_policy_and_the_values);

fn weights_carry_the_policy_and_the_values(algorithm: impl Algorithm) {
    let mut trained = learn(start(&algorithm, tasks_for(&algorithm, 2), 200));
    let mut fresh = start(&algorithm, tasks_for(&algorithm, 2), 200);
    assert_ne!(fresh.policy().weights_hash(), trained.policy().weights_hash());
    fresh.agent_mut().set_weights(&trained.agent_mut().weights().unwrap()).unwrap();
    assert_eq!(fresh.policy().weights_hash(), trained.policy().weights_hash());
    let values =
        |trainer: &Trainer| trainer.agent().predict_values(&trained.latest_step().obs).ok();
    assert_eq!(values(&fresh), values(&trained));
}

#[test]
fn weights_carry_their_normaliser() {
    let normalizing = |seed, clip_obs| {
        let mut settings = Settings::new(200).with_seed(seed);
        settings.normalize = Normalize::new(true, true);
        settings.normalize.clip_obs = clip_obs;
        Trainer::new(&ppo(), pendulums(2), &settings).unwrap()
    };
    let (mut trained, mut fresh) = (learn(normalizing(0, 10.0)), normalizing(1, 10.0));
    let weights = trained.agent_mut().weights().unwrap();
    fresh.agent_mut().set_weights(&weights).unwrap();
    assert_eq!(fresh.policy().preparer(), trained.policy().preparer());
    let returns = |trainer: &Trainer| trainer.agent().pipeline().return_moments();
    assert_eq!(returns(&fresh), returns(&trained));

    for (mut other, reason) in
        [(start(&ppo(), pendulums(2), 200), "no normaliser"), (normalizing(1, 5.0), "clip_obs")]
    {
        assert!(other.agent_mut().set_weights(&weights).unwrap_err().to_string().contains(reason));
    }
}

#[test]
fn other_settings_and_back_again_change_nothing() {
    let (mut trainer, mut other) = (start(&sac(), pendulums(2), 200), sac());
    other.tau = 0.9;
    (0..37).for_each(|_| _ = trainer.step().unwrap());
    for algorithm in [other, sac()] {
        trainer.agent_mut().reconfigure(&algorithm, Normalize::default()).unwrap();
    }
    let refused = trainer.agent_mut().reconfigure(&ppo(), Normalize::default());
    assert!(refused.unwrap_err().to_string().contains("other networks"));
    assert_eq!(learn(trainer).policy(), learn(start(&sac(), pendulums(2), 200)).policy());
}

#[test]
fn an_interrupt_ends_each_update_after_one_minibatch() {
    let mut sac = sac();
    (sac.gradient_steps, sac.learning_starts) = (50, 0);
    // Four rollouts of 16 steps, and 64 rounds of one.
    for (mut trainer, updates) in
        [(start(&ppo(), pendulums(1), 64), 4), (start(&sac, pendulums(1), 64), 64)]
    {
        trainer.agent_mut().set_interrupt(Interrupt::when(|| true));
        assert_eq!(learn(trainer).agent().clock().updates, updates);
    }
}

#[test]
fn a_table_is_a_schedule_that_starts_over_with_the_clock() {
    let mut ppo = ppo();
    ppo.learning_rate = Schedule::Table(vec![0.004, 0.0, 0.002]);
    let mut trainer = learn(start(&ppo, pendulums(1), 64));
    trainer.agent_mut().set_clock_back();
    assert_eq!(Rows::of(trainer).column("train/learning_rate"), [0.002, 0.0, 0.001, 0.002]);
}
