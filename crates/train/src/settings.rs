use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tolman_env::Normalize;

use crate::{DeviceKind, Error, Result};

/// The settings of a run that do not belong to its algorithm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// How long the run is, in steps of all environments together. Schedules follow this.
    /// On-policy algorithms go on to the end of the rollout.
    pub steps: u64,
    /// The source of all randomness. Without it, a fresh one is drawn and recorded.
    pub seed: Option<u64>,
    /// Running normalisation of observations and rewards.
    pub normalize: Normalize,
    /// How many of the latest observations the networks see.
    pub frame_stack: usize,
    /// How many of the latest episodes the agent and its checkpoints keep, step by step.
    pub store_episodes: usize,
    /// Notes that are saved with every policy and checkpoint. Names that begin with `tolman.` are taken.
    pub labels: BTreeMap<String, String>,
    /// Where the networks learn. It is not saved.
    #[serde(skip)]
    pub device: DeviceKind,
}

impl Settings {
    /// A run of this many steps, with a fresh seed and raw observations.
    pub fn new(steps: u64) -> Self {
        Self {
            steps,
            seed: None,
            normalize: Normalize::default(),
            frame_stack: 1,
            store_episodes: 0,
            labels: BTreeMap::new(),
            device: DeviceKind::Auto,
        }
    }

    /// The same with a fixed seed.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }
}

/// A seed from the operating system, below 2⁵³ so that it survives JSON and spreadsheets' doubles.
pub fn fresh_seed() -> Result<u64> {
    let bits =
        getrandom::u64().map_err(|error| Error::Setting(format!("cannot draw a seed: {error}")))?;
    Ok(bits >> 11)
}
