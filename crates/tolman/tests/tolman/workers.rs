//! Collecting on workers, beside the same run in one process.

use std::collections::BTreeSet;

use tolman::RunFile;
use tolman::prelude::*;
use tolman::train::remote::WorkerSettings;

use crate::cluster::Cluster;

const N_ENVS: usize = 6;
const PPO: &str =
    "algo = 'ppo'\nsteps = 720\nparams = { n_steps = 30, batch_size = 90, n_epochs = 2 }";
const DQN: &str = "algo = 'dqn'\nsteps = 1800\nreplay.kind = 'prioritized'
    params = { learning_starts = 0, train_freq = 2, gradient_steps = 3, batch_size = 4 }";

fn configure(run: &str, env: &str, changes: &[(&str, &str)]) -> RunConfig {
    let head = format!("env = {env:?}\nn_envs = {N_ENVS}\nseed = 5\npolicy.net_arch = [8]\n");
    let mut file = RunFile::parse(&(head + run)).unwrap();
    changes.iter().for_each(|(key, value)| file.set(key, value).unwrap());
    file.resolve().unwrap()
}

fn cluster(config: &RunConfig) -> Cluster {
    let env = config.env.clone();
    Cluster::new(move |n_envs| env.vector(n_envs).unwrap())
}

fn settings(count: usize) -> WorkerSettings {
    let mut settings = WorkerSettings::new(count);
    settings.segment_steps = 7;
    settings
}

fn on_workers(config: &RunConfig, count: usize) -> Trainer {
    let mut trainer = config.trainer().unwrap();
    cluster(config).uneven().serve(&mut trainer, settings(count));
    trainer
}

fn take_steps(trainer: &mut Trainer, steps: usize) {
    (0..steps).for_each(|_| _ = trainer.step().unwrap());
}

/// The policy, normaliser included, and the latest episodes.
fn outcome(mut trainer: Trainer) -> (String, Vec<(f64, u64)>) {
    trainer.learn(&mut []).unwrap();
    (trainer.policy().weights_hash().to_string(), trainer.agent().recent_episodes().collect())
}

#[test]
fn on_policy_weights_are_those_of_one_process_however_environments_are_divided() {
    let cases: [(&str, &[(&str, &str)]); 7] = [
        ("CartPole-v1", &[]),
        ("CartPole-v1", &[("frame_stack", "3")]),
        ("CartPole-v1", &[("policy.memory.size", "4")]),
        ("ConnectFour-v0", &[]),
        ("Pendulum-v1", &[("env_kwargs.max_episode_steps", "11")]),
        ("Pendulum-v1", &[("params.use_sde", "true")]),
        ("Pendulum-v1", &[("params.use_sde", "true"), ("params.sde_sample_freq", "4")]),
    ];
    for (env, changes) in cases {
        let config = configure(PPO, env, changes);
        let local = outcome(config.trainer().unwrap());
        for count in [1, 2, 4, 6] {
            assert_eq!(outcome(on_workers(&config, count)), local, "{env} {changes:?} on {count}");
        }
    }
}

#[test]
fn the_normaliser_is_that_of_every_workers_observations() {
    let config = configure(PPO, "Pendulum-v1", &[("normalize", "true")]);
    assert_eq!(outcome(on_workers(&config, 1)), outcome(on_workers(&config, 4)));

    let (mut trainer, mut speeds) = (on_workers(&config, 3), Vec::new());
    while !trainer.agent().is_finished() {
        speeds.extend(trainer.step().unwrap().obs.planes().floats.iter().skip(2).step_by(3));
    }
    let mean = |power| speeds.iter().map(|&x: &f32| f64::from(x).powi(power)).sum::<f64>() / 720.0;
    let moments = trainer.agent().pipeline().preparer().normalizer().unwrap().columns[2].unwrap();
    assert_eq!(moments.count.round(), (720 + N_ENVS) as f64);
    // The first observations, which this sum lacks, have speeds of at most 1.
    let share = 720.0 / 726.0;
    assert!((moments.mean - share * mean(1)).abs() <= 1.0 - share);
    let square = moments.variance + moments.mean.powi(2);
    assert!((square - share * mean(2)).abs() <= 1.0 - share);
}

#[test]
fn a_replacement_goes_on_exactly_if_the_environments_can_be_saved() {
    let config = configure(PPO, "CartPole-v1", &[]);
    let mut trainer = config.trainer().unwrap();
    let controls = cluster(&config).serve(&mut trainer, settings(3));
    take_steps(&mut trainer, 40);
    controls.lock().unwrap().doomed = vec![1, 2, 1];
    assert_eq!(outcome(trainer), outcome(config.trainer().unwrap()));
    assert_eq!(controls.lock().unwrap().started, 6);
}

#[test]
fn a_worker_that_only_dies_ends_the_run_with_its_reason() {
    let config = configure(PPO, "CartPole-v1", &[]);
    let mut trainer = config.trainer().unwrap();
    cluster(&config).serve(&mut trainer, settings(2)).lock().unwrap().doomed = vec![1; 5];
    let error = trainer.learn(&mut []).unwrap_err().to_string();
    assert!(error.contains("worker 1 died 5 times in a row: killed"), "{error}");
}

#[test]
fn a_checkpoint_in_mid_rollout_resumes_exactly_or_with_other_workers_restarts_episodes() {
    let config = configure(PPO, "CartPole-v1", &[("normalize", "true")]);
    let (mut trainer, folder) = (on_workers(&config, 3), tempfile::tempdir().unwrap());
    let path = folder.path().join("checkpoint");
    take_steps(&mut trainer, 47);
    trainer.save(&path).unwrap();
    let unbroken = outcome(trainer);
    for count in [3, 2, 0] {
        let mut loaded =
            tolman::load_trainer(&path, config.env.vector(N_ENVS).unwrap(), DeviceKind::Auto)
                .unwrap();
        if count > 0 {
            cluster(&config).serve(&mut loaded, settings(count));
        }
        assert_eq!(loaded.will_restart_episodes(), count != 3);
        assert_eq!(outcome(loaded) == unbroken, count == 3);
    }
}

#[test]
fn a_run_that_stops_whenever_it_must_wait_resumes_exactly() {
    /// Stops at its first wait after a step.
    struct Impatient(bool);

    impl Callback for Impatient {
        fn after_step(&mut self, _: &mut Trainer) -> tolman::train::Result<Control> {
            self.0 = true;
            Ok(Control::Continue)
        }

        fn while_waiting(&mut self) -> Control {
            Control::stop_if(self.0)
        }
    }

    let config = configure(PPO, "CartPole-v1", &[("normalize", "true")]);
    let (mut trainer, file) = (on_workers(&config, 3), tempfile::NamedTempFile::new().unwrap());
    // Not even the first step need have come.
    for (has_stepped, steps) in [(true, 0), (false, 180), (false, 360)] {
        trainer.learn(&mut [&mut Impatient(has_stepped)]).unwrap();
        assert_eq!(trainer.agent().steps(), steps);
        trainer.save(file.path()).unwrap();
        trainer =
            tolman::load_trainer(file.path(), config.env.vector(N_ENVS).unwrap(), DeviceKind::Auto)
                .unwrap();
        cluster(&config).uneven().serve(&mut trainer, settings(3));
    }
    assert_eq!(outcome(trainer), outcome(on_workers(&config, 3)));
}

/// Shows its episode's random tag and the steps so far. It cannot be saved.
#[derive(Default)]
struct Tagged([f32; 2]);

impl Env for Tagged {
    fn observation_space(&self) -> Space {
        Space::uniform_box(&[2], 0.0, 9.0)
    }

    fn action_space(&self) -> Space {
        Space::discrete(2)
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.0 = [rng.unit() as f32, 0.0];
        Ok(obs.set(&self.0)?)
    }

    fn step(&mut self, _: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        self.0[1] += 1.0;
        obs.set(&self.0)?;
        Ok(Step::new(1.0).terminated_if(self.0[1] == 9.0))
    }
}

/// Trains on three uneven workers, of which two die. Every step must be a new one, and counted.
fn train_with_deaths(run: &str, most_open: usize) -> Trainer {
    let envs = |n_envs| SerialVecEnv::new(n_envs, |_| Tagged::default()).unwrap();
    let mut trainer = configure(run, "Tagged", &[]).trainer_in(envs(N_ENVS)).unwrap();
    let controls = Cluster::new(envs).uneven().serve(&mut trainer, settings(3));
    let mut seen = BTreeSet::new();
    for call in 0.. {
        if call == 40 {
            controls.lock().unwrap().doomed = vec![0, 2, 2];
        }
        let step = trainer.step().unwrap();
        for env in (0..N_ENVS).filter(|&env| !step.filler[env]) {
            let obs = if step.endings[env].is_some() { &step.final_obs } else { &step.obs };
            assert!(seen.insert([0, 1].map(|at| obs.planes().floats[2 * env + at].to_bits())));
        }
        if trainer.agent().is_finished() {
            break;
        }
    }
    assert_eq!(seen.len() as u64, trainer.agent().steps());
    assert!(trainer.agent().recent_episodes().all(|episode| episode == (9.0, 9)));
    let controls = controls.lock().unwrap();
    assert_eq!((controls.started, controls.most_open), (6, most_open));
    trainer
}

#[test]
fn on_policy_no_step_counts_twice_when_workers_die() {
    assert_eq!(train_with_deaths(PPO, 1).agent().steps(), 720);
}

#[test]
fn off_policy_every_step_is_stored_once_and_updates_keep_their_ratio() {
    let trainer = train_with_deaths(DQN, 2);
    let (agent, steps) = (trainer.agent(), trainer.agent().steps());
    assert_eq!(agent.clock().updates, steps / (2 * N_ENVS as u64) * 3);

    let mut buffer = agent.replay_buffer().unwrap().clone();
    assert_eq!(buffer.len() as u64, steps);
    let mut samples = buffer.samples(20_000);
    buffer.sample(0.0, &mut samples).unwrap();
    let [before, after] =
        [&samples.obs, &samples.next_obs].map(|obs| obs.planes().floats.chunks(2));
    assert!(before.zip(after).all(|(before, after)| after == [before[0], before[1] + 1.0]));
}

#[test]
fn off_policy_workers_explore_at_their_own_rates() {
    let fixed = [
        ("params.learning_rate", "0"),
        ("params.exploration_initial_eps", "0.4"),
        ("params.exploration_final_eps", "0.4"),
        ("params.gradient_steps", "1"),
        ("steps", "24000"),
    ];
    let envs = |n_envs| SerialVecEnv::new(n_envs, |_| Tagged::default()).unwrap();
    let mut trainer = configure(DQN, "Tagged", &fixed).trainer_in(envs(N_ENVS)).unwrap();
    // With no weights, every action is worth the same and the greedy one is the first.
    let mut weights = trainer.agent_mut().weights().unwrap();
    weights.values_mut().for_each(|array| array.fill(0.0));
    trainer.agent_mut().set_weights(&weights).unwrap();
    Cluster::new(envs).serve(&mut trainer, settings(3));

    let (mut second, mut all) = ([0.0; 3], [0.0; 3]);
    while !trainer.agent().is_finished() {
        trainer.step().unwrap();
        let (actions, step) = (trainer.agent().latest_actions(), trainer.latest_step());
        for env in (0..N_ENVS).filter(|&env| !step.filler[env]) {
            second[env / 2] += actions.row(env).element(&actions.layout().leaves()[0], 0);
            all[env / 2] += 1.0;
        }
    }
    for (worker, exponent) in [1.0, 4.5, 8.0].into_iter().enumerate() {
        let (expected, found) = (0.4_f64.powf(exponent / 4.5) / 2.0, second[worker] / all[worker]);
        assert!((found - expected).abs() < 0.02, "worker {worker}: {found}, not {expected}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    for (key, value, cause) in [
        ("workers", "7", "n_envs is 6, but must be at least 7"),
        ("workers.count", "0", "workers.count is 0"),
        ("workers.queue", "0", "workers.queue is 0"),
        ("workers.segment_steps", "0", "workers.segment_steps is 0"),
        ("workers.cpus", "-1", "workers.cpus is -1"),
    ] {
        let config = configure(PPO, "CartPole-v1", &[(key, value)]);
        let transport = Box::new(cluster(&config));
        let refused = config.trainer().unwrap().collect_on(transport, config.workers.unwrap());
        let error = refused.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
