use serde::{Deserialize, Serialize};
use tolman_spaces::transform::{from_unit, to_unit};
use tolman_spaces::{Batch, Rng, Stream};

use crate::{Result, check};

/// Noise that is added to continuous actions while training, on the scale where their bounds are ±1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ActionNoise {
    /// The process.
    pub kind: NoiseKind,
    /// Its scale.
    pub sigma: f64,
    /// For Ornstein-Uhlenbeck, the pull back to 0; 0.15 without it.
    pub theta: Option<f64>,
    /// For Ornstein-Uhlenbeck, the time of one step; 0.01 without it.
    pub dt: Option<f64>,
}

/// The process behind an [`ActionNoise`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NoiseKind {
    /// Independent draws.
    Normal,
    /// A random walk that is pulled back to 0, and starts there in each episode.
    OrnsteinUhlenbeck,
}

impl ActionNoise {
    /// Noise of this kind and scale.
    pub fn new(kind: NoiseKind, sigma: f64) -> Self {
        Self { kind, sigma, theta: None, dt: None }
    }

    /// The share of the noise that is left after a step, and the deviation of what is added.
    fn recurrence(&self) -> (f64, f64) {
        let (theta, dt) = (self.theta.unwrap_or(0.15), self.dt.unwrap_or(0.01));
        match self.kind {
            NoiseKind::Normal => (0.0, self.sigma),
            NoiseKind::OrnsteinUhlenbeck => (1.0 - theta * dt, self.sigma * dt.sqrt()),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        check::non_negative("action_noise.sigma", self.sigma)?;
        for (name, value) in [("action_noise.theta", self.theta), ("action_noise.dt", self.dt)] {
            if let Some(value) = value {
                check::that(
                    self.kind != NoiseKind::Normal,
                    name,
                    value,
                    "left out for normal noise",
                )?;
                check::non_negative(name, value)?;
            }
        }
        check::fraction("action_noise.theta times dt", 1.0 - self.recurrence().0)
    }
}

/// Warm-up actions and action noise, with separate state for each environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Explorer(Vec<Walk>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Walk {
    rng: Rng,
    /// The latest noise on each element. Empty at an episode's start.
    noise: Vec<f64>,
}

impl Explorer {
    pub fn new(n_envs: usize, seed: u64) -> Self {
        let walk =
            |env| Walk { rng: Rng::stream(seed, Stream::Exploration, env), noise: Vec::new() };
        Self((0..n_envs as u64).map(walk).collect())
    }

    pub fn n_envs(&self) -> usize {
        self.0.len()
    }

    pub fn randomize(&mut self, actions: &mut Batch) {
        for (env, walk) in self.0.iter_mut().enumerate() {
            actions.row_mut(env).sample(&mut walk.rng);
        }
    }

    pub fn perturb(&mut self, noise: &ActionNoise, actions: &mut Batch) {
        let (kept, deviation) = noise.recurrence();
        for (env, Walk { rng, noise }) in self.0.iter_mut().enumerate() {
            let mut action = actions.row_mut(env);
            noise.resize(action.layout().features(), 0.0);

            for ((leaf, index), noise) in action.layout().elements().zip(noise) {
                *noise = kept * *noise + deviation * rng.normal();
                let bounds = leaf.bounds(index);
                let unit = to_unit(action.view().element(leaf, index), bounds) + *noise;
                action.set_element(leaf, index, from_unit(unit, bounds));
            }
        }
    }

    pub fn start_episode(&mut self, env: usize) {
        self.0[env].noise.clear();
    }
}
