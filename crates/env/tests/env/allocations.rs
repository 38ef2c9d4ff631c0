use allocation_counter::measure;
use tolman_env::{
    Env, MapAction, MultiTask, Normalize, Pipeline, Rl2, Rng, SerialVecEnv, ThreadedVecEnv,
    TimeLimit, VecEnv,
};

use crate::support::{Driver, Walk};
use crate::trials::{lessons, trials};

fn envs() -> SerialVecEnv<impl Env> {
    SerialVecEnv::new(5, |_| TimeLimit::new(MapAction::clip(Walk::default()).unwrap(), 4)).unwrap()
}

/// Counts the caller's thread. Workers run the same code on their shards as it does on its own.
fn allocations_after_warm_up(envs: impl VecEnv + 'static) -> u64 {
    let normalize = Normalize::new(true, true);
    let mut pipeline = Pipeline::new(envs.observation_layout(), 5, &normalize, 3).unwrap();
    let (mut driver, mut rng) = (Driver::new(envs, 0), Rng::new(0));
    pipeline.start(&driver.step.obs).unwrap();
    let mut run = || {
        for _ in 0..500 {
            driver.step_at_random(&mut rng);
            pipeline.advance(&driver.step).unwrap();
        }
    };
    run();
    measure(run).count_total
}

#[test]
fn a_serial_step_allocates_nothing() {
    assert_eq!(allocations_after_warm_up(envs()), 0);
}

#[test]
fn a_threaded_step_allocates_nothing() {
    assert_eq!(allocations_after_warm_up(ThreadedVecEnv::new(envs(), 3).unwrap()), 0);
}

#[test]
fn several_tasks_allocate_nothing_even_to_name_their_results() {
    let tasks = |_| MultiTask::new(vec![Walk::default(); 3]);
    assert_eq!(allocations_after_warm_up(SerialVecEnv::try_new(5, tasks).unwrap()), 0);
}

#[test]
fn joined_trials_allocate_nothing() {
    let mut family = lessons();
    family.report = |_, info| info.record("is_success", 1.0);
    let joined = |_| Rl2::new(trials(family.clone(), 3));
    assert_eq!(allocations_after_warm_up(SerialVecEnv::try_new(5, joined).unwrap()), 0);
}
