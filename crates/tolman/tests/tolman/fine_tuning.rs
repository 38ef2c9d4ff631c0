//! Online algorithms that start from a clone.

use std::path::Path;

use tolman::prelude::*;
use tolman::train::evaluate_and_store;
use tolman::{Pretrained, RunFile};

const TASKS: [&str; 2] = ["CartPole-v1", "Pendulum-v1"];

/// Those of the settings that the algorithm knows.
fn with_known(mut file: RunFile, settings: &[(&str, &str)]) -> RunFile {
    for (key, value) in settings {
        let mut changed = file.clone();
        if changed.set(key, value).is_ok() && changed.clone().resolve().is_ok() {
            file = changed;
        }
    }
    file
}

fn file(algo: &str, env: &str) -> RunFile {
    RunFile::parse(&format!("algo = {algo:?}\nenv = {env:?}\nseed = 0\nsteps = 40")).unwrap()
}

/// Saves what an offline algorithm makes of random play, if it takes this task.
fn clone_into(path: &Path, algo: &str, env: &str) -> Option<Policy> {
    let mut evaluation = Evaluation::new(2);
    evaluation.deterministic = false;
    let player = file("ppo", env).resolve().unwrap().trainer().unwrap().policy();
    let mut envs = EnvConfig::new(env).vector(1).unwrap();
    let (_, episodes) = evaluate_and_store(&player, &mut envs, &evaluation).unwrap();
    let small = [("policy.net_arch", "[8]"), ("params.batch_size", "8")];
    let mut trainer =
        with_known(file(algo, env), &small).resolve().unwrap().trainer_in(envs).ok()?;
    trainer.agent_mut().set_data(&Dataset::from_buffer(episodes).unwrap()).unwrap();
    trainer.learn(&mut []).unwrap();
    trainer.save(path).unwrap();
    Some(trainer.policy())
}

fn start(clone: &Path, algo: &str, env: &str, settings: &[(&str, &str)]) -> Trainer {
    let (clone, mut file) = (Pretrained::open(clone, None).unwrap(), file(algo, env));
    clone.shape(&mut file).unwrap();
    let quick = [
        ("params.n_steps", "16"),
        ("params.batch_size", "8"),
        ("params.n_epochs", "2"),
        ("params.learning_starts", "16"),
        ("params.train_freq", "3"),
        ("params.gradient_steps", "1"),
        ("params.policy_delay", "1"),
        ("params.buffer_size", "1000"),
    ];
    let mut trainer =
        with_known(with_known(file, &quick), settings).resolve().unwrap().trainer().unwrap();
    clone.give_to(trainer.agent_mut()).unwrap();
    trainer
}

/// Its actions for some fixed observations.
fn actions(policy: &Policy) -> Vec<f32> {
    let (mut predictor, rng) = (policy.predictor(), &mut Rng::new(0));
    let width = policy.observation_layout().features();
    let mut act = |_| {
        let obs = Vec::from_iter((0..width).map(|_| 0.2 * rng.normal() as f32));
        predictor.predict_floats(&obs).unwrap().flatten().unwrap()
    };
    (0..50).flat_map(&mut act).collect()
}

fn distance(a: &Policy, b: &Policy) -> f32 {
    actions(a).iter().zip(actions(b)).map(|(a, b)| (a - b).abs()).sum::<f32>() / 50.0
}

fn online_algorithms(env: &str) -> impl Iterator<Item = &'static str> {
    Algo::names().filter(move |algo| {
        let config = with_known(file(algo, env), &[("params.buffer_size", "9")]).resolve().unwrap();
        // A memory cannot come from a clone that has none.
        *algo != "ppo-lstm" && !config.algo.is_offline() && config.trainer().is_ok()
    })
}

fn step(trainer: &mut Trainer, count: usize) {
    (0..count).for_each(|_| _ = trainer.step().unwrap());
}

#[test]
fn every_online_algorithm_acts_as_any_clone_does_and_goes_on_so_while_its_critic_warms_up() {
    let path = tempfile::tempdir().unwrap();
    let (path, mut pairs) = (path.path().join("clone"), 0);
    for env in TASKS {
        let algos = Vec::from_iter(online_algorithms(env));
        for offline in ["bc", "td3-bc", "iql", "cql"] {
            let Some(clone) = clone_into(&path, offline, env) else { continue };
            for &algo in &algos {
                let mut trainer = start(&path, algo, env, &[]);
                assert!(distance(&trainer.policy(), &clone) < 1e-6, "{offline} to {algo}");
                pairs += 1;
                if !["cem", "cma-es", "ars"].contains(&algo) {
                    let before = trainer.agent_mut().weights().unwrap();
                    step(&mut trainer, 50);
                    assert!(distance(&trainer.policy(), &clone) < 1e-6, "{offline} to {algo}");
                    let after = trainer.agent_mut().weights().unwrap();
                    let is_critics =
                        |name: &&String| name.starts_with("critic") || name.starts_with("q_net.");
                    assert!(
                        before.keys().filter(is_critics).any(|name| before[name] != after[name])
                    );
                }
            }
        }
    }
    assert_eq!(pairs, 2 * 12 + 4 * 14);
}

#[test]
fn the_hold_keeps_the_actor_near_the_clone_and_a_run_resumes_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let [path, saved] = ["clone", "saved"].map(|name| folder.path().join(name));
    for (env, algos) in
        TASKS.into_iter().zip([&["dqn", "pqn"][..], &["ppo", "a2c", "trpo", "reps", "td3", "sac"]])
    {
        let clone = clone_into(&path, "bc", env).unwrap();
        for algo in algos {
            let [free, mut held] = ["0", "300"].map(|hold| {
                let tuning = format!("{{ critic_warmup = 3, hold = {hold} }}");
                let settings = [("params.fine_tuning", &*tuning), ("params.learning_rate", "2e-3")];
                let mut trainer = start(&path, algo, env, &settings);
                step(&mut trainer, 600);
                trainer
            });
            let [far, near] = [&free, &held].map(|trainer| distance(&trainer.policy(), &clone));
            assert!(near < far / 2.0, "{algo}: {near} and {far}");

            held.save(&saved).unwrap();
            let envs = EnvConfig::new(env).vector(1).unwrap();
            let mut resumed = tolman::load_trainer(&saved, envs, DeviceKind::Cpu).unwrap();
            [&mut held, &mut resumed].into_iter().for_each(|trainer| step(trainer, 40));
            assert_eq!(held.policy().weights_hash(), resumed.policy().weights_hash(), "{algo}");
        }
    }
}

#[test]
fn a_setting_that_was_chosen_outlasts_the_safe_defaults() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("clone");
    clone_into(&path, "bc", TASKS[1]);
    let shaped = |settings: &[(&str, &str)]| {
        let mut file = with_known(file("sac", TASKS[1]), settings);
        Pretrained::open(&path, None).unwrap().shape(&mut file).unwrap();
        let Algo::Sac(sac) = file.resolve().unwrap().algo else { unreachable!() };
        (sac.ent_coef, sac.fine_tuning.is_some())
    };
    use tolman::algos::EntCoef::{Auto, Fixed};
    assert_eq!(shaped(&[("params.ent_coef", "auto")]), (Auto(0.01), true));
    assert_eq!(
        shaped(&[("params.ent_coef", "0.3"), ("params.fine_tuning", "false")]),
        (Fixed(0.3), false)
    );
}
