//! How the algorithms behave on the shared loops.

mod changes;
mod curiosity;
mod custom;
mod data;
mod failures;
mod layers;
mod learning;
mod masks;
mod meta;
mod networks;
mod off_policy;
mod offline;
mod resuming;
mod search;
mod task_embedding;
mod trust_region;
mod updates;
mod variants;

use std::sync::{Arc, Mutex};

use tolman_algos::{
    A2c, Acer, Ars, Cem, CmaEs, Dqn, EntCoef, NetArch, Ppo, Pqn, Reps, Sac, Td3, Trpo,
};
use tolman_env::{Batch, Env, SerialVecEnv, Space, TimeLimit, VecEnv};
use tolman_log::{Metrics, Writer};
use tolman_tasks::{CartPole, Pendulum};
use tolman_train::{ActionNoise, Algorithm, NoiseKind, Schedule, Settings, TrainFreq, Trainer};

/// Makes a test of a generic function for the quick settings of each algorithm, of each that has
/// a critic, or of those listed.
macro_rules! for_each_algorithm {
    ($test:ident) => {
        for_each_algorithm!($test: ppo, a2c, trpo, npg, reps, dqn, rainbow, iqn, pqn, acer, impala, td3, sac, tqc, crossq, droq, xqc, cem, cma_es, ars);
    };
    ($test:ident with critics) => {
        for_each_algorithm!($test: ppo, a2c, trpo, npg, reps, dqn, rainbow, iqn, pqn, acer, impala, td3, sac, tqc, crossq, xqc);
    };
    ($test:ident: $($algorithm:ident),*) => {
        mod $test {$(
            #[test]
            fn $algorithm() {
                super::$test(crate::$algorithm());
            }
        )*}
    };
}
pub(crate) use for_each_algorithm;

fn ppo() -> Ppo {
    let mut ppo = Ppo::default();
    (ppo.n_steps, ppo.batch_size, ppo.n_epochs, ppo.gamma) = (16, 32, 4, 0.5);
    (ppo.learning_rate, ppo.policy.net_arch) = (3e-3.into(), NetArch::separate(&[32]));
    ppo
}

fn a2c() -> A2c {
    let mut a2c = A2c::default();
    (a2c.n_steps, a2c.gamma, a2c.log_interval) = (8, 0.5, 1);
    (a2c.learning_rate, a2c.policy.net_arch) =
        (Schedule::linear(5e-3, 0.0), NetArch::separate(&[32]));
    a2c
}

fn impala() -> A2c {
    let mut impala = a2c();
    impala.vtrace = A2c::impala().vtrace;
    impala
}

fn acer() -> Acer {
    let mut acer = Acer::default();
    (acer.n_steps, acer.batch_size, acer.replay_ratio, acer.gamma) = (4, 4, 1, 0.5);
    (acer.learning_rate, acer.learning_starts) = (Schedule::linear(5e-3, 0.0), 20);
    (acer.buffer_size, acer.policy.net_arch) = (200, NetArch::separate(&[32]));
    acer
}

fn trpo() -> Trpo {
    let mut trpo = Trpo::default();
    (trpo.n_steps, trpo.batch_size, trpo.n_critic_updates, trpo.gamma) = (32, 32, 4, 0.5);
    (trpo.learning_rate, trpo.policy.net_arch) = (3e-3.into(), NetArch::separate(&[32]));
    trpo
}

fn npg() -> Trpo {
    let mut npg = trpo();
    npg.line_search_max_iter = 0;
    npg
}

fn reps() -> Reps {
    let mut reps = Reps::default();
    (reps.n_steps, reps.batch_size, reps.n_epochs, reps.gamma) = (32, 32, 4, 0.5);
    (reps.learning_rate, reps.policy.net_arch) = (3e-3.into(), NetArch::separate(&[32]));
    reps
}

fn cem() -> Cem {
    let mut cem = Cem::default();
    cem.population_size = 10;
    cem
}

fn cma_es() -> CmaEs {
    let mut cma_es = CmaEs::default();
    cma_es.policy.net_arch = vec![4];
    cma_es
}

fn ars() -> Ars {
    let mut ars = Ars::default();
    (ars.n_delta, ars.policy.net_arch) = (4, vec![8]);
    ars
}

fn quick_dqn(mut dqn: Dqn) -> Dqn {
    (dqn.learning_rate, dqn.gamma, dqn.learning_starts) = (Schedule::linear(5e-3, 5e-4), 0.5, 20);
    (dqn.train_freq, dqn.target_update_interval, dqn.policy.net_arch) =
        (TrainFreq::Steps(1), 50, vec![32]);
    dqn
}

fn dqn() -> Dqn {
    quick_dqn(Dqn::default())
}

fn rainbow() -> Dqn {
    let mut rainbow = quick_dqn(Dqn::rainbow());
    (rainbow.policy.n_atoms, rainbow.policy.v_min, rainbow.policy.v_max) = (11, -2.0, 3.0);
    rainbow
}

fn iqn() -> Dqn {
    let mut iqn = quick_dqn(Dqn::iqn());
    (iqn.policy.n_quantiles, iqn.batch_size, iqn.policy.net_arch) = (4, 8, vec![16, 16]);
    iqn.train_freq = TrainFreq::Steps(2);
    iqn
}

fn pqn() -> Pqn {
    let mut pqn = Pqn::default();
    (pqn.n_steps, pqn.batch_size, pqn.gamma, pqn.log_interval) = (8, 8, 0.5, 1);
    (pqn.learning_rate, pqn.policy.net_arch) = (Schedule::linear(5e-3, 0.0), vec![32]);
    pqn
}

fn td3() -> Td3 {
    let mut td3 = Td3::default();
    (td3.learning_rate, td3.gamma, td3.learning_starts) = (Schedule::linear(3e-3, 3e-4), 0.5, 20);
    (td3.tau, td3.batch_size, td3.policy.net_arch) = (0.05, 32, NetArch::separate(&[32, 32]));
    td3.action_noise = Some(ActionNoise::new(NoiseKind::Normal, 0.3));
    td3
}

/// The temperature is so low that values are plain returns.
fn quick_sac(mut sac: Sac) -> Sac {
    (sac.learning_rate, sac.gamma, sac.learning_starts) = (Schedule::linear(3e-3, 3e-4), 0.5, 20);
    (sac.tau, sac.batch_size, sac.policy.net_arch) = (0.05, 32, NetArch::separate(&[32, 32]));
    sac.ent_coef = EntCoef::Fixed(0.01);
    sac
}

fn sac() -> Sac {
    quick_sac(Sac::default())
}

fn tqc() -> Sac {
    quick_sac(Sac::tqc())
}

fn crossq() -> Sac {
    let mut crossq = quick_sac(Sac::crossq());
    crossq.policy.batch_renorm.iter_mut().for_each(|renorm| renorm.warmup_steps = 50);
    crossq
}

fn droq() -> Sac {
    let mut droq = quick_sac(Sac::droq());
    (droq.gradient_steps, droq.policy_delay, droq.policy.simba) = (2, 2, true);
    droq.policy.net_arch = NetArch::separate(&[8]);
    droq
}

fn xqc() -> Sac {
    let mut xqc = sac();
    (xqc.policy.batch_norm, xqc.policy.joint_batch, xqc.policy.unit_weights) = (true, true, true);
    (xqc.policy.n_atoms, xqc.policy.v_min, xqc.policy.v_max) = (Some(11), -2.0, 3.0);
    xqc
}

fn chooses(algorithm: &impl Algorithm) -> bool {
    ["dqn", "pqn", "acer"].contains(&algorithm.name())
}

/// An action space that the algorithm can take.
fn actions_for(algorithm: &impl Algorithm) -> Space {
    if chooses(algorithm) { Space::discrete(1) } else { unit_box() }
}

/// A control task that the algorithm can take.
fn tasks_for(algorithm: &impl Algorithm, n_envs: usize) -> SerialVecEnv<Box<dyn Env>> {
    let (name, steps) =
        if chooses(algorithm) { ("CartPole-v1", 15.0) } else { ("Pendulum-v1", 11.0) };
    SerialVecEnv::new(n_envs, |_| {
        tolman_tasks::make(name, &[("max_episode_steps", steps)]).unwrap()
    })
    .unwrap()
}

fn copies<E: Env + Clone>(env: E, n_envs: usize) -> SerialVecEnv<E> {
    SerialVecEnv::new(n_envs, |_| env.clone()).unwrap()
}

fn cart_poles(n_envs: usize) -> SerialVecEnv<TimeLimit<CartPole>> {
    SerialVecEnv::new(n_envs, |_| TimeLimit::new(CartPole::default(), 30)).unwrap()
}

fn pendulums(n_envs: usize) -> SerialVecEnv<TimeLimit<Pendulum>> {
    SerialVecEnv::new(n_envs, |_| TimeLimit::new(Pendulum::default(), 11)).unwrap()
}

fn unit_box() -> Space {
    Space::uniform_box(&[1], -1.0, 1.0)
}

fn start(algorithm: &impl Algorithm, envs: impl VecEnv + 'static, steps: u64) -> Trainer {
    Trainer::new(algorithm, envs, &Settings::new(steps).with_seed(0)).unwrap()
}

fn learn(mut trainer: Trainer) -> Trainer {
    trainer.learn(&mut []).unwrap();
    trainer
}

fn value(trainer: &Trainer, obs: f32) -> f32 {
    let mut batch = Batch::new(trainer.agent().observation_layout(), 1);
    batch.row_mut(0).set(&[obs]).unwrap();
    trainer.agent().predict_values(&batch).unwrap()[0]
}

/// Keeps every row of a log.
#[derive(Clone, Default)]
struct Rows(Arc<Mutex<Vec<Metrics>>>);

impl Rows {
    fn of(mut trainer: Trainer) -> Self {
        let rows = Self::default();
        trainer.agent_mut().log_to(rows.clone());
        learn(trainer);
        rows
    }

    fn column(&self, key: &str) -> Vec<f64> {
        let column: Vec<f64> =
            self.0.lock().unwrap().iter().filter_map(|row| row.get(key)?.as_f64()).collect();
        assert!(!column.is_empty(), "{key} was never logged");
        column
    }
}

impl Writer for Rows {
    fn write(&mut self, _: u64, metrics: &Metrics) -> tolman_log::Result<()> {
        self.0.lock().unwrap().push(metrics.clone());
        Ok(())
    }

    fn flush(&mut self) -> tolman_log::Result<()> {
        Ok(())
    }
}
