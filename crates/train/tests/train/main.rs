//! The loop, evaluation and callbacks, with an algorithm that learns nothing.

mod callbacks;
mod evaluation;
mod rollouts;
mod stepping;

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tolman_env::{Batch, Ending, SerialVecEnv, Space, VecEnv};
use tolman_log::{Metrics, Writer};
use tolman_policy::{Activation, Graph, Head, MlpSpec, NetworkSpec};
use tolman_store::Reader;
use tolman_tasks::probes::Counter;
use tolman_train::{
    Algorithm, Learner, Model, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Settings, Setup, Trainer,
};

/// Rollouts of four steps with a discount of 0.5. It logs the returns that it was given.
#[derive(Serialize, Deserialize)]
struct Idle;

/// An actor of zeros, and a critic whose value is the observation's last number.
struct Fixed(Graph);

impl Algorithm for Idle {
    const NAMES: &'static [&'static str] = &["idle"];

    fn gamma(&self) -> f64 {
        0.5
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let mlp = MlpSpec::new(
            setup.observations.layout().features(),
            &[],
            setup.actions.features(),
            Activation::Tanh,
        );
        Ok(Box::new(OnPolicy::new(
            Fixed(mlp.try_into()?),
            Idle,
            OnPolicySettings::new(4, 0.5, 0.0, 1),
            setup,
        )?))
    }
}

impl OnPolicyUpdate<Fixed> for Idle {
    fn update(&self, _: &mut Fixed, update: RolloutUpdate<'_>) -> Result<u64> {
        let RolloutUpdate { rollout, metrics, .. } = update;
        let returns: Vec<f32> = rollout.real_rows().map(|row| rollout.returns()[row]).collect();
        metrics.record("returns", format!("{returns:?}"));
        Ok(1)
    }
}

impl Model for Fixed {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.0.clone(), Head::Independent { squash: false }, true)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        weights.extend(vec![0.0; self.0.parameters()]);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        values
            .extend(prepared.planes().floats.chunks(self.0.latent()).map(|row| row[row.len() - 1]));
    }
}

impl tolman_train::Stateful for Fixed {
    fn visit_weights(&mut self, _: &mut tolman_policy::Visitor<'_>) {}

    fn write(&mut self, _: &mut tolman_store::Writer<'_>) -> tolman_store::Result<()> {
        Ok(())
    }

    fn read(&mut self, _: &mut Reader<'_>) -> tolman_store::Result<()> {
        Ok(())
    }
}

/// One environment for each length, counting up from 0.
fn counters(lengths: &[u64], ending: Ending, reward: f64) -> SerialVecEnv<Counter> {
    SerialVecEnv::new(lengths.len(), |env| {
        Counter::new(lengths[env], ending, reward, Space::discrete(2))
    })
    .unwrap()
}

fn start(envs: impl VecEnv + 'static, settings: &Settings) -> (Trainer, Rows) {
    let (mut trainer, rows) = (Trainer::new(&Idle, envs, settings).unwrap(), Rows::default());
    trainer.agent_mut().log_to(rows.clone());
    (trainer, rows)
}

/// Keeps every row of a log.
#[derive(Clone, Default)]
struct Rows(Arc<Mutex<Vec<(u64, Metrics)>>>);

impl Rows {
    fn steps(&self) -> Vec<u64> {
        self.0.lock().unwrap().iter().map(|(step, _)| *step).collect()
    }

    fn last(&self, key: &str) -> tolman_log::Metric {
        self.0.lock().unwrap().iter().rev().find_map(|(_, row)| row.get(key).cloned()).unwrap()
    }
}

impl Writer for Rows {
    fn write(&mut self, step: u64, metrics: &Metrics) -> tolman_log::Result<()> {
        self.0.lock().unwrap().push((step, metrics.clone()));
        Ok(())
    }

    fn flush(&mut self) -> tolman_log::Result<()> {
        Ok(())
    }
}
