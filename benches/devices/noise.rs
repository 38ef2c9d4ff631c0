//! A task of any spaces, in which everything is random.

use tolman::prelude::*;
use tolman::spaces::ACTION_MASK;

#[derive(Clone)]
pub struct Noise {
    pub observations: Space,
    pub actions: Space,
    /// The chance that a step ends its episode.
    pub end_rate: f64,
}

impl Noise {
    pub fn copies(&self, n_envs: usize) -> crate::Result<SerialVecEnv<Trials<Self>>> {
        // Only the algorithms that adapt take note of the trials.
        Ok(SerialVecEnv::try_new(n_envs, |_| Trials::new(self.clone(), 4))?)
    }
}

impl TaskFamily for Noise {
    fn draw_task(&mut self, _: &mut Rng) -> EnvResult {
        Ok(())
    }
}

impl Env for Noise {
    fn observation_space(&self) -> Space {
        self.observations.clone()
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        match obs.get_mut::<u8>() {
            // Drawing each pixel of a long rollout would take a debug build a minute.
            Ok(frame) => frame.chunks_mut(1000).for_each(|part| part.fill(rng.below(256) as u8)),
            Err(_) => obs.sample(rng),
        }
        if let Ok(mut mask) = obs.field(ACTION_MASK) {
            // It must allow something.
            mask.get_mut::<u8>()?[0] = 1;
        }
        Ok(())
    }

    fn step(&mut self, _: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.reset(rng, obs)?;
        Ok(Step::new(rng.unit()).terminated_if(rng.unit() < self.end_rate))
    }
}
