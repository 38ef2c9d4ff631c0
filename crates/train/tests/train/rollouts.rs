//! What algorithms and callbacks can do with a rollout.

use serde::{Deserialize, Serialize};
use tolman_buffers::Rollout;
use tolman_env::Ending;
use tolman_log::{Metric, Metrics};
use tolman_policy::{Activation, Head, MlpSpec, NetworkSpec, Visitor};
use tolman_spaces::Batch;
use tolman_store::{Reader, Writer};
use tolman_train::callbacks::{Callback, Control};
use tolman_train::{
    Algorithm, Learner, Model, OnPolicy, OnPolicySettings, OnPolicyUpdate, Result, RolloutUpdate,
    Settings, Setup, Stateful, Trainer,
};

use crate::{Fixed, counters, start};

/// Keeps the rewards and returns of each rollout, and stops after `.1` of them.
struct Reading(Vec<(Vec<f32>, Vec<f32>)>, usize);

impl Callback for Reading {
    fn after_step(&mut self, _: &mut Trainer) -> Result<Control> {
        Ok(Control::Continue)
    }

    fn after_rollout(&mut self, rollout: &Rollout, row: &mut Metrics) -> Result<Control> {
        self.0.push((rollout.rewards().into(), rollout.returns().into()));
        row.record("rollouts", self.0.len() as u64);
        Ok(Control::stop_if(self.0.len() == self.1))
    }
}

#[test]
fn a_callback_reads_each_rollout_once_and_can_log_and_stop() {
    let (mut trainer, rows) = start(counters(&[3], Ending::Terminated, 2.0), &Settings::new(100));
    let mut reading = Reading(Vec::new(), 2);
    trainer.learn(&mut [&mut reading]).unwrap();
    // Each return is 2 plus half the next count, or 2 alone at an episode's end.
    let expected = [[2.5, 3.0, 2.0, 2.5], [3.0, 2.0, 2.5, 3.0]];
    assert_eq!(reading.0, expected.map(|returns| (vec![2.0; 4], returns.to_vec())));
    assert_eq!((trainer.agent().steps(), rows.last("rollouts")), (8, Metric::from(2u64)));

    assert!(trainer.agent().finished_rollout().is_some());
    trainer.step().unwrap();
    assert!(trainer.agent().finished_rollout().is_none());
}

/// Sums rewards with no discount, and explores only in the first half of its run.
#[derive(Serialize, Deserialize)]
struct Greedy;

struct Values(Fixed);

impl Algorithm for Greedy {
    const NAMES: &'static [&'static str] = &["greedy"];

    fn gamma(&self) -> f64 {
        0.5
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        let model = Values(Fixed(MlpSpec::new(1, &[], 2, Activation::Relu).try_into()?));
        Ok(Box::new(OnPolicy::new(model, Greedy, OnPolicySettings::new(40, 0.5, 0.0, 1), setup)?))
    }
}

impl OnPolicyUpdate<Values> for Greedy {
    fn estimate(&self, _: &Values, rollout: &mut Rollout, _: &OnPolicySettings) {
        for row in (0..rollout.rewards().len()).rev() {
            let later = rollout
                .next_row(row)
                .map_or(rollout.next_value(row), |next| rollout.returns()[next]);
            rollout.set_estimate(row, rollout.rewards()[row] + later, 0.0);
        }
    }

    fn epsilon(&self, progress: f64) -> Option<f64> {
        Some(f64::from(progress < 0.5))
    }

    fn update(&self, _: &mut Values, _: RolloutUpdate<'_>) -> Result<u64> {
        Ok(1)
    }
}

impl Model for Values {
    fn network_spec(&self) -> NetworkSpec {
        NetworkSpec::new(self.0.0.clone(), Head::Values { support: None, epsilon: 0.0 }, true)
    }

    fn actor_weights(&self, weights: &mut Vec<f32>) {
        self.0.actor_weights(weights);
    }

    fn values(&self, prepared: &Batch, values: &mut Vec<f32>) {
        self.0.values(prepared, values);
    }
}

impl Stateful for Values {
    fn visit_weights(&mut self, _: &mut Visitor<'_>) {}

    fn write(&mut self, _: &mut Writer<'_>) -> tolman_store::Result<()> {
        Ok(())
    }

    fn read(&mut self, _: &mut Reader<'_>) -> tolman_store::Result<()> {
        Ok(())
    }
}

#[test]
fn an_on_policy_algorithm_brings_its_own_returns_and_exploration() {
    let envs = counters(&[3], Ending::Truncated, 1.0);
    let mut trainer = Trainer::new(&Greedy, envs, &Settings::new(80).with_seed(0)).unwrap();
    let [exploring, greedy] = [(); 2].map(|()| {
        (0..40).for_each(|_| _ = trainer.step().unwrap());
        trainer.agent().finished_rollout().unwrap().clone()
    });
    // A truncated episode goes on from the value of its last count, which is 3.
    assert_eq!(exploring.returns()[..4], [6.0, 5.0, 4.0, 6.0]);
    assert!(exploring.samples().contains(&0.0) && exploring.samples().contains(&1.0));
    assert_eq!(greedy.samples(), [0.0; 40]);
}
