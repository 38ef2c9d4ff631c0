//! IMPALA and APPO on workers, of which one is slow. Time is counted in the cluster's own ticks.

use std::sync::{Arc, Mutex};

use tolman::RunFile;
use tolman::prelude::*;
use tolman::train::remote::WorkerSettings;

use crate::cluster::{Cluster, Controls};

fn quick(algo: &str) -> RunConfig {
    let text = format!(
        "algo = {algo:?}\nenv = 'CartPole-v1'\nsteps = 4000\nn_envs = 8\nseed = 0
        policy.net_arch = [4]\nparams = {{ n_steps = 5, log_interval = 1000 }}"
    );
    RunFile::parse(&text).unwrap().resolve().unwrap()
}

fn serve(config: &RunConfig, slowness: usize, max_lag: u64) -> (Trainer, Arc<Mutex<Controls>>) {
    let (mut trainer, env) = (config.trainer().unwrap(), config.env.clone());
    let mut settings = WorkerSettings::new(8);
    settings.max_lag = max_lag;
    let cluster = Cluster::new(move |n_envs| env.vector(n_envs).unwrap()).with_straggler(slowness);
    let controls = cluster.serve(&mut trainer, settings);
    (trainer, controls)
}

/// The steps for each tick, the straggler's share of them, and the greatest lag.
fn collect(algo: &str, slowness: usize, max_lag: u64) -> [f64; 3] {
    let (mut trainer, controls) = serve(&quick(algo), slowness, max_lag);
    let (mut its_steps, mut greatest) = (0.0, 0f64);
    while !trainer.agent().is_finished() {
        its_steps += f64::from(!trainer.step().unwrap().filler[0]);
        let lag = trainer.agent_mut().metrics_mut().get("workers/max_lag");
        greatest = greatest.max(lag.and_then(|lag| lag.as_f64()).unwrap_or(0.0));
    }
    let (steps, ticks) = (trainer.agent().steps() as f64, controls.lock().unwrap().ticks as f64);
    [steps / ticks, its_steps / steps, greatest]
}

/// At full speed, seven workers give 5 steps each tick and the eighth gives 1.
#[test]
fn nobody_waits_for_a_straggler_and_its_steps_count() {
    assert_eq!(collect("ppo", 5, 32), [8.0, 1.0 / 8.0, 0.0]);
    for algo in ["appo", "impala"] {
        let [rate, share, lag] = collect(algo, 5, 32);
        assert!(rate > 35.0 && (share - 1.0 / 36.0).abs() < 0.003, "{algo}: {rate}, {share}");
        assert!((5.0..=16.0).contains(&lag), "{algo}: {lag}");
    }
}

#[test]
fn no_report_is_further_behind_than_max_lag() {
    for max_lag in [0, 1, 3, 8] {
        assert_eq!(collect("impala", 20, max_lag)[2], max_lag as f64);
    }
}

#[test]
fn with_no_lag_allowed_the_weights_are_those_of_one_process() {
    let mut config = quick("appo");
    config.steps = 400;
    let [local, remote] = [config.trainer().unwrap(), serve(&config, 3, 0).0].map(|mut trainer| {
        trainer.learn(&mut []).unwrap();
        trainer.policy().weights_hash()
    });
    assert_eq!(local, remote);
}

#[test]
fn appo_balances_the_cart_pole_beside_a_straggler_and_through_deaths() {
    let mut config = RunConfig::preset("appo", "CartPole-v1").unwrap();
    config.seed = Some(0);
    let (mut trainer, controls) = serve(&config, 5, 32);
    (0..500).for_each(|_| _ = trainer.step().unwrap());
    controls.lock().unwrap().doomed = vec![0, 3];
    trainer.learn(&mut []).unwrap();
    let scores =
        evaluate(&trainer.policy(), &mut config.env.vector(4).unwrap(), &Evaluation::new(20));
    assert!(scores.unwrap().mean_return() >= 475.0);
    assert_eq!(controls.lock().unwrap().started, 10);
}
