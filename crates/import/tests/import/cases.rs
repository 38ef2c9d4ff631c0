//! What Stable-Baselines3 did with each recorded model.

use std::collections::BTreeMap;

use serde::Deserialize;
use tolman_policy::{Batch, Policy, Predictor};

use crate::files::fixture_bytes;

/// Each field's numbers; the key is empty unless the space is a Dict.
pub type Observation = BTreeMap<String, Vec<f64>>;

#[derive(Deserialize)]
pub struct Case {
    pub algo: String,
    pub version: String,
    pub steps: u64,
    pub exploration_rate: f32,
    pub observations: Vec<Observation>,
    pub actions: Vec<Vec<f64>>,
    pub first_gaussians: Option<Gaussians>,
}

#[derive(Deserialize)]
pub struct Gaussians {
    pub means: Vec<f64>,
    pub stds: Vec<f64>,
}

pub fn all() -> BTreeMap<String, Case> {
    let read = |name| serde_json::from_slice::<BTreeMap<_, _>>(&fixture_bytes(name)).unwrap();
    ["v1.json", "v2.json"].into_iter().flat_map(read).collect()
}

pub fn batch(policy: &Policy, observations: &[Observation]) -> Batch {
    let layout = policy.observation_layout();
    let mut batch = Batch::new(layout, observations.len());
    for (row, observation) in observations.iter().enumerate() {
        for (leaf, index) in layout.elements() {
            batch.row_mut(row).set_element(leaf, index, observation[&leaf.path][index]);
        }
    }
    batch
}

impl Case {
    /// The largest difference between a policy's deterministic actions and the recorded ones.
    pub fn difference(&self, policy: &Policy) -> f64 {
        let mut predictor = Predictor::deterministic(policy, self.observations.len());
        let actions = predictor.predict_batch(&batch(policy, &self.observations)).unwrap();
        let mut largest: f64 = 0.0;
        for (row, expected) in self.actions.iter().enumerate() {
            assert_eq!(policy.action_layout().elements().count(), expected.len());
            for ((leaf, index), expected) in policy.action_layout().elements().zip(expected) {
                largest = largest.max((actions.row(row).element(leaf, index) - expected).abs());
            }
        }
        largest
    }
}
