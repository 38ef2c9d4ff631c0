//! How the algorithms behave on the shared loops.

mod failures;
mod learning;
mod resuming;
mod updates;

use std::sync::{Arc, Mutex};

use tolman_algos::{A2c, NetArch, Ppo};
use tolman_env::{Batch, Env, SerialVecEnv, Space, TimeLimit};
use tolman_log::{Metrics, Writer};
use tolman_tasks::{CartPole, Pendulum};
use tolman_train::{Algorithm, Settings, Trainer};

/// Makes a test of each generic function for each algorithm's quick settings.
macro_rules! for_each_algorithm {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn ppo() {
                super::$test(crate::ppo());
            }

            #[test]
            fn a2c() {
                super::$test(crate::a2c());
            }
        }
    )*};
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
        (tolman_train::Schedule::linear(5e-3, 0.0), NetArch::separate(&[32]));
    a2c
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

fn start<E: Env + 'static>(
    algorithm: &impl Algorithm,
    envs: SerialVecEnv<E>,
    steps: u64,
) -> Trainer {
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
