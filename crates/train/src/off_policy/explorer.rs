use std::ops::Range;

use serde::{Deserialize, Serialize};
use tolman_env::{Pipeline, VecStep};
use tolman_policy::{Actor, Head};
use tolman_spaces::transform::{from_unit, to_unit};
use tolman_spaces::{Batch, Rng, Stream};

use super::ActionNoise;
use crate::Result;

/// How to explore, beyond what the network itself does. The default adds nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Exploration {
    pub(crate) is_warming_up: bool,
    pub(crate) noise: Option<ActionNoise>,
    pub(crate) reports_probabilities: bool,
}

/// Warm-up actions and action noise, with separate state for each environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Explorer(Vec<Walk>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Walk {
    rng: Rng,
    /// The latest noise on each element. Empty at an episode's start.
    noise: Vec<f64>,
}

impl Explorer {
    pub fn new(envs: Range<usize>, seed: u64) -> Self {
        let walk =
            |env| Walk { rng: Rng::stream(seed, Stream::Exploration, env), noise: Vec::new() };
        Self((envs.start as u64..envs.end as u64).map(walk).collect())
    }

    pub fn n_envs(&self) -> usize {
        self.0.len()
    }

    /// Chooses an action for each of the pipeline's observations.
    pub fn act(
        &mut self,
        actor: &mut Actor,
        pipeline: &Pipeline,
        is_warming_up: bool,
        noise: Option<&ActionNoise>,
        actions: &mut Batch,
    ) -> Result<()> {
        let spec = actor.network().spec();
        if !is_warming_up {
            actor.act(pipeline.obs(), false, actions)?;
        } else {
            let epsilon = spec.head.epsilon();
            let has_values = matches!(spec.head, Head::Values { .. });
            // The actor knows how to choose evenly among what a mask allows, and its memory must
            // follow the episode.
            let needs_actor = pipeline.preparer().mask_width() > 0 || spec.memory_width() > 0;
            if needs_actor {
                actor.set_epsilon(1.0);
                let acted = actor.act(pipeline.obs(), false, actions);
                actor.set_epsilon(epsilon);
                acted?;
            }
            if pipeline.preparer().mask_width() == 0 && !(needs_actor && has_values) {
                self.randomize(actions);
            }
        }
        noise.into_iter().for_each(|noise| self.perturb(noise, actions));
        Ok(())
    }

    fn randomize(&mut self, actions: &mut Batch) {
        for (env, walk) in self.0.iter_mut().enumerate() {
            actions.row_mut(env).sample(&mut walk.rng);
        }
    }

    fn perturb(&mut self, process: &ActionNoise, actions: &mut Batch) {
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

    /// Hears of a step, after which some environments may be in new episodes.
    pub fn follow(&mut self, step: &VecStep) {
        let restarted = step.moved().filter(|&env| step.restarts(env));
        restarted.for_each(|env| self.start_episode(env));
    }

    pub fn start_episode(&mut self, env: usize) {
        self.0[env].noise.clear();
    }
}
