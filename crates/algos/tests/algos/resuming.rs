use std::fs;

use tolman_algos::{A2c, Ppo};
use tolman_env::{Normalize, ThreadedVecEnv, VecEnv};
use tolman_train::callbacks::Evaluate;
use tolman_train::{Agent, Algorithm, Evaluation, Settings, Trainer};

use crate::{cart_poles, for_each_algorithm, learn, pendulums, ppo, start, tasks_for};

for_each_algorithm!(a_resumed_run_equals_an_unbroken_one);
for_each_algorithm!(threads_and_evaluation_change_nothing);

fn settings(normalize_obs: bool) -> Settings {
    let mut settings = Settings::new(600).with_seed(u64::MAX);
    (settings.normalize, settings.frame_stack) = (Normalize::new(normalize_obs, true), 2);
    settings
}

fn final_checkpoint(trainer: Trainer) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    learn(trainer).save(file.path()).unwrap();
    fs::read(file.path()).unwrap()
}

fn a_resumed_run_equals_an_unbroken_one(algorithm: impl Algorithm) {
    assert_resumes_exactly(&algorithm, || tasks_for(&algorithm, 3), true);
}

pub fn assert_resumes_exactly<A: Algorithm, V: VecEnv + 'static>(
    algorithm: &A,
    envs: impl Fn() -> V,
    normalize_obs: bool,
) {
    let fresh = || Trainer::new(algorithm, envs(), &settings(normalize_obs)).unwrap();
    let (unbroken, file) = (final_checkpoint(fresh()), tempfile::NamedTempFile::new().unwrap());

    // Before the first step, then all through rollouts and episodes.
    let mut trainer = fresh();
    while trainer.agent().steps() < 500 {
        trainer.save(file.path()).unwrap();
        trainer = Trainer::load::<A>(file.path(), envs()).unwrap();
        assert!(!trainer.will_restart_episodes());
        (0..7).for_each(|_| _ = trainer.step().unwrap());
    }
    assert!(final_checkpoint(trainer) == unbroken);
}

#[test]
fn a_resumed_run_keeps_its_sde_noise() {
    let mut ppo = ppo();
    (ppo.use_sde, ppo.sde_sample_freq) = (true, 5);
    a_resumed_run_equals_an_unbroken_one(ppo);
}

fn threads_and_evaluation_change_nothing(algorithm: impl Algorithm + Sync) {
    let lone = learn(Trainer::new(&algorithm, tasks_for(&algorithm, 3), &settings(true)).unwrap())
        .policy();
    let busy = || {
        let envs = ThreadedVecEnv::new(tasks_for(&algorithm, 3), 2).unwrap();
        let mut trainer = Trainer::new(&algorithm, envs, &settings(true)).unwrap();
        let mut evaluation = Evaluation::new(2);
        evaluation.deterministic = false;
        trainer
            .learn(&mut [&mut Evaluate::new(tasks_for(&algorithm, 1), 50, evaluation).unwrap()])
            .unwrap();
        assert_eq!(trainer.agent().evaluations().count, trainer.agent().steps() / 50);
        assert_eq!(trainer.policy(), lone);
    };
    std::thread::scope(|scope| _ = [scope.spawn(busy), scope.spawn(busy)]);
}

#[test]
fn loading_adopts_another_n_envs_but_a_live_model_refuses_it() {
    let (mut ppo, file) = (ppo(), tempfile::NamedTempFile::new().unwrap());
    (ppo.n_steps, ppo.batch_size, ppo.n_epochs) = (4, 1, 1);
    let mut trainer = start(&ppo, cart_poles(1), 7);
    (0..6).for_each(|_| _ = trainer.step().unwrap());
    trainer.save(file.path()).unwrap();
    assert!(trainer.set_envs(cart_poles(3)).unwrap_err().to_string().contains("from 1 to 3"));

    let loaded = Trainer::load::<Ppo>(file.path(), cart_poles(3)).unwrap();
    assert!(loaded.will_restart_episodes());
    assert_eq!(loaded.policy(), trainer.policy());
    let clock = learn(loaded).agent().clock();
    assert_eq!((clock.steps, clock.updates), (6 + 12, 4 + 12));
}

#[test]
fn loading_keeps_the_algorithm_and_the_spaces() {
    let file = tempfile::NamedTempFile::new().unwrap();
    start(&ppo(), cart_poles(1), 1).save(file.path()).unwrap();
    let error = Trainer::load::<A2c>(file.path(), cart_poles(1)).unwrap_err().to_string();
    assert!(error.contains("saved by ppo") && error.contains("as a2c"), "{error}");
    let error = Trainer::load::<Ppo>(file.path(), pendulums(1)).unwrap_err().to_string();
    assert!(error.contains("observation space"), "{error}");
}

#[test]
fn an_agent_goes_on_in_a_world_that_outlived_it() {
    let (file, algorithm) = (tempfile::NamedTempFile::new().unwrap(), ppo());
    let [unbroken, reloaded] = [false, true].map(|reloads| {
        let mut world = cart_poles(2);
        let (observations, actions) = (world.observation_layout(), world.action_layout());
        let mut agent = Agent::new(&algorithm, observations, actions, 2, &settings(true)).unwrap();
        let mut step = agent.new_step();
        world.reset(0, &mut step.obs).unwrap();
        agent.start(&step.obs).unwrap();
        while !agent.is_finished() {
            world.step(agent.act().unwrap(), &mut step).unwrap();
            agent.observe(&step).unwrap();
            if reloads && agent.passed_multiple_of(70) {
                agent.save(file.path()).unwrap();
                agent = Agent::load::<Ppo>(file.path(), 2).unwrap();
            }
        }
        assert!(agent.clock().updates > 0);
        agent.policy().weights_hash()
    });
    assert_eq!(unbroken, reloaded);
}
