//! Online algorithms that start from a clone.

use std::path::Path;

use tolman::data::DatasetBuilder;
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

/// Saves what an offline algorithm makes of the pushes to the left in random play, if it takes this
/// task. Such a clone has a clear preference, which the rewards are against.
fn clone_into(path: &Path, algo: &str, env: &str) -> Option<Policy> {
    let mut evaluation = Evaluation::new(2);
    evaluation.deterministic = false;
    let player = file("ppo", env).resolve().unwrap().trainer().unwrap().policy();
    let mut envs = EnvConfig::new(env).vector(1).unwrap();
    let (_, episodes) = evaluate_and_store(&player, &mut envs, &evaluation).unwrap();
    let small = [("policy.net_arch", "[8]"), ("params.batch_size", "8")];
    let mut trainer =
        with_known(file(algo, env), &small).resolve().unwrap().trainer_in(envs).ok()?;
    let (obs, actions) = (episodes.observation_layout(), episodes.action_layout());
    let mut data = DatasetBuilder::new(obs, actions, episodes.len()).unwrap();
    for (_, step) in episodes.transitions(0) {
        if step.action.element(&actions.leaves()[0], 0) <= 0.0 {
            data.add(step).unwrap();
        }
    }
    trainer.agent_mut().set_data(&data.finish().unwrap()).unwrap();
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

/// How far a policy's actions are from a clone's, in the states that the clone comes to.
fn distance(policy: &Policy, clone: &Policy) -> f32 {
    let mut envs = EnvConfig::of_policy(clone).unwrap().unwrap().vector(1).unwrap();
    let (_, played) = evaluate_and_store(clone, &mut envs, &Evaluation::new(2)).unwrap();
    let (mut predictor, mut sum) = (policy.predictor(), 0.0);
    for (_, step) in played.transitions(0) {
        let own = predictor.predict(step.obs).unwrap().flatten().unwrap();
        sum +=
            own.iter().zip(step.action.flatten().unwrap()).map(|(a, b)| (a - b).abs()).sum::<f32>();
    }
    sum / played.len() as f32
}

fn online_algorithms(env: &str) -> impl Iterator<Item = &'static str> {
    Algo::names().filter(move |algo| {
        let config = with_known(file(algo, env), &[("params.buffer_size", "9")]).resolve().unwrap();
        // A memory cannot come from a clone that has none, nor can IQN's embedding, and two need a family of tasks.
        !["ppo-lstm", "iqn", "maml", "pearl"].contains(algo)
            && !config.algo.is_offline()
            && config.trainer().is_ok()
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
    assert_eq!(pairs, 2 * 18 + 4 * 16);
}

#[test]
fn the_hold_keeps_the_actor_near_the_clone_and_a_run_resumes_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let [path, saved] = ["clone", "saved"].map(|name| folder.path().join(name));
    for (env, algos) in TASKS
        .into_iter()
        .zip([&["dqn", "pqn", "acer", "sac"][..], &["ppo", "a2c", "trpo", "reps", "td3", "sac"]])
    {
        let clone = clone_into(&path, "bc", env).unwrap();
        for algo in algos {
            let [free, mut held] = ["0", "300"].map(|hold| {
                let tuning = format!("{{ critic_warmup = 3, hold = {hold} }}");
                let settings = [("params.fine_tuning", &*tuning), ("params.learning_rate", "2e-3")];
                let mut trainer = start(&path, algo, env, &settings);
                // A greedy policy agrees only once its values have fitted the clone's boundary.
                step(&mut trainer, if env == TASKS[0] { 6000 } else { 600 });
                trainer
            });
            let [far, near] = [&free, &held].map(|trainer| distance(&trainer.policy(), &clone));
            println!("{algo}: {near} when held, and {far} when free");
            assert!(near < far / 2.0);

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
