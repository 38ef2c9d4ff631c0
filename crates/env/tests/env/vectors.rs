use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tolman_env::Ending::{Terminated, Truncated};
use tolman_env::{
    Batch, Env, EnvResult, Error, MAX_ENVS, Rng, SerialVecEnv, Space, Step, ThreadedVecEnv,
    TimeLimit, Value, ValueMut, VecEnv, VecStep,
};

use crate::support::{Driver, Walk, assert_mentions, layout};

const N_ENVS: usize = 7;
const THREADS: [usize; 5] = [1, 2, 3, 7, 20];

/// Observes 100 at a reset and then counts from 1. Its reward is a draw from its stream.
#[derive(Default)]
struct Dice {
    steps: f32,
}

const FAIL: i64 = 1;
const PANIC: i64 = 2;

impl Env for Dice {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[1])
    }

    fn action_space(&self) -> Space {
        Space::discrete(3)
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.steps = 0.0;
        Ok(obs.set(&[100.0])?)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        match action.discrete()? {
            FAIL => return Err("the die is lost".into()),
            PANIC => panic!("the die broke"),
            _ => self.steps += 1.0,
        }
        obs.set(&[self.steps])?;
        Ok(Step::new(rng.unit()))
    }
}

/// With no threads, a serial vector.
fn driver<E: Env + 'static>(make: fn(usize) -> E, threads: Option<usize>, seed: u64) -> Driver {
    let envs = SerialVecEnv::new(N_ENVS, make).unwrap();
    match threads {
        Some(threads) => Driver::new(ThreadedVecEnv::new(envs, threads).unwrap(), seed),
        None => Driver::new(envs, seed),
    }
}

fn every_kind() -> impl Iterator<Item = Option<usize>> {
    THREADS.map(Some).into_iter().chain([None])
}

fn walks(threads: Option<usize>, seed: u64) -> Driver {
    driver(|_| Walk::default(), threads, seed)
}

fn dice(threads: Option<usize>, seed: u64) -> Driver {
    driver(|_| Dice::default(), threads, seed)
}

/// Thirty steps, without the rows that mean nothing.
fn play(driver: &mut Driver) -> Vec<VecStep> {
    let mut rng = Rng::new(1);
    let step = |_| {
        driver.step_at_random(&mut rng);
        let mut step = driver.step.clone();
        for env in (0..N_ENVS).filter(|&env| step.endings[env].is_none()) {
            step.final_obs.copy_row(env, &step.obs, env);
        }
        step
    };
    (0..30).map(step).collect()
}

#[test]
fn the_factory_is_called_once_per_environment() {
    let mut calls = Vec::new();
    let make = |index| {
        calls.push(index);
        Walk::default()
    };
    let envs = ThreadedVecEnv::new(SerialVecEnv::new(3, make).unwrap(), 2).unwrap();
    Driver::new(envs, 0).step().unwrap();
    assert_eq!(calls, [0, 1, 2]);
}

#[test]
fn an_ended_episode_leaves_its_last_observation_and_restarts() {
    for threads in every_kind() {
        let mut driver =
            driver(|env| TimeLimit::new(Dice::default(), 2 + env as u64 % 2), threads, 0);
        driver.step().unwrap();
        driver.step().unwrap();
        let step = &driver.step;
        assert_eq!(step.obs.planes().floats, [100.0, 2.0, 100.0, 2.0, 100.0, 2.0, 100.0]);
        assert_eq!(step.endings[5..], [None, Some(Truncated)]);
        assert_eq!(step.final_obs.row(6).floats().unwrap(), [2.0]);
    }
}

#[test]
fn info_is_of_the_episode_that_ended() {
    for step in play(&mut walks(None, 0)) {
        for env in 0..N_ENVS {
            let steps = f64::from(step.final_obs.row(env).planes().bytes[0]);
            let expected: Vec<_> =
                step.endings[env].map(|_| ("steps", steps)).into_iter().collect();
            assert_eq!(step.infos[env].iter().collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn no_two_environments_share_a_stream_within_a_run_or_between_seeds() {
    let mut seen = HashSet::new();
    for seed in [0, 1, 2, 7, 1 << 32, u64::MAX - 1, u64::MAX] {
        let mut driver = dice(Some(3), seed);
        // Several draws each, so that a stream that only lags another shows too.
        for _ in 0..20 {
            driver.step().unwrap();
            assert!(driver.step.rewards.iter().all(|draw| seen.insert(draw.to_bits())), "{seed}");
        }
    }
}

#[test]
fn a_reset_with_the_same_seed_repeats_the_run() {
    let mut driver = walks(None, 5);
    let first = play(&mut driver);
    driver.envs.reset(5, &mut driver.step.obs).unwrap();
    assert_eq!(play(&mut driver), first);
}

#[test]
fn threads_change_nothing() {
    let mut serial = walks(None, 3);
    let (start, steps) = (serial.step.obs.clone(), play(&mut serial));
    for ending in [Terminated, Truncated] {
        assert!(steps.iter().any(|step| step.endings.contains(&Some(ending))));
    }
    for threads in THREADS {
        let mut threaded = walks(Some(threads), 3);
        assert_eq!(threaded.step.obs, start);
        assert_eq!(play(&mut threaded), steps, "{threads} threads");
    }
}

#[test]
fn a_state_loads_with_any_number_of_threads() {
    for saving in every_kind() {
        let mut saver = walks(saving, 3);
        play(&mut saver);
        let state = saver.envs.save_state().unwrap().unwrap();
        let continuation = play(&mut saver);
        for loading in every_kind() {
            let mut loader = walks(loading, 99);
            loader.envs.load_state(&state).unwrap();
            assert_eq!(play(&mut loader), continuation, "from {saving:?} to {loading:?}");
        }
    }
}

#[test]
fn a_state_may_be_missing_or_unusable() {
    let of_two = SerialVecEnv::new(2, |_| Walk::default()).unwrap().save_state().unwrap().unwrap();
    for threads in every_kind() {
        assert_eq!(dice(threads, 0).envs.save_state().unwrap(), None);
        for state in [&of_two[..], &of_two[..9], &[]] {
            assert!(matches!(walks(threads, 0).envs.load_state(state), Err(Error::State(_))));
        }
    }
}

#[test]
fn an_error_names_its_environment() {
    for threads in every_kind() {
        for env in 0..N_ENVS {
            let mut driver = dice(threads, 0);
            driver.actions.planes_mut().ints[env..].fill(FAIL);
            let error = driver.step().unwrap_err().to_string();
            assert_eq!(error, format!("environment {env} failed: the die is lost"));

            driver.actions.planes_mut().ints.fill(0);
            driver.step().expect("no error is left over");
        }
    }
}

#[test]
fn a_panic_reaches_the_caller() {
    for threads in every_kind() {
        for env in [0, N_ENVS - 1] {
            let mut driver = dice(threads, 0);
            driver.actions.planes_mut().ints[env] = PANIC;
            let panic = catch_unwind(AssertUnwindSafe(|| driver.step())).unwrap_err();
            assert_eq!(panic.downcast_ref(), Some(&"the die broke"));
        }
    }
}

#[test]
fn impossible_vectors_are_refused() {
    for n_envs in [0, MAX_ENVS + 1] {
        let error = SerialVecEnv::new(n_envs, |_| Dice::default()).err().unwrap();
        assert_mentions(error, &[&format!("n_envs is {n_envs}")]);
    }
    let one = SerialVecEnv::new(1, |_| Dice::default()).unwrap();
    assert_mentions(ThreadedVecEnv::new(one, 0).err().unwrap(), &["threads is 0"]);

    let mixed = |env| -> Box<dyn Env> {
        if env < 2 { Box::new(Dice::default()) } else { Box::new(Walk::default()) }
    };
    assert_mentions(SerialVecEnv::new(3, mixed).err().unwrap(), &["environment 2 has the space"]);
}

#[test]
fn batches_of_another_size_or_space_are_refused() {
    for threads in every_kind() {
        let mut driver = dice(threads, 0);
        driver.actions.resize(2);
        assert_mentions(driver.step().unwrap_err(), &["2 actions for 7 environments"]);
        driver.actions = Batch::new(&layout(Space::discrete(9)), N_ENVS);
        assert_mentions(driver.step().unwrap_err(), &["Discrete(3)", "Discrete(9)"]);
    }
}
