use serde::{Deserialize, Serialize};
use tolman_spaces::transform::{from_unit, to_unit};
use tolman_spaces::{Batch, Rng, Stream};

use super::ActionNoise;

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

    pub fn perturb(&mut self, process: &ActionNoise, actions: &mut Batch) {
        for (env, Walk { rng, noise }) in self.0.iter_mut().enumerate() {
            let mut action = actions.row_mut(env);
            noise.resize(action.layout().features(), 0.0);
            process.advance(noise, rng);

            for ((leaf, index), noise) in action.layout().elements().zip(noise) {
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
