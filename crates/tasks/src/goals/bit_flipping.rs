use std::sync::Arc;

use tolman_env::{
    Env, EnvResult, Goal, Info, Picture, Rng, Space, Step, Value, ValueMut, decode_state,
    encode_state,
};

use super::{observation_space, observe, reward};
use crate::pictures;

/// Flip one bit a step until a random string equals another (Andrychowicz and others, 2017).
///
/// Reaching the goal terminates the episode. With more than about 13 bits, random play hardly ever
/// does, so there is nothing to learn from without hindsight.
#[derive(Clone, Debug)]
pub struct BitFlipping {
    bits: Vec<u8>,
    goal: Vec<u8>,
    /// The latest action, only for pictures.
    flipped: Option<usize>,
}

impl BitFlipping {
    /// Strings of `n_bits` bits, and at least one.
    pub fn new(n_bits: usize) -> Self {
        Self { bits: vec![0; n_bits.max(1)], goal: vec![1; n_bits.max(1)], flipped: None }
    }
}

impl Env for BitFlipping {
    fn observation_space(&self) -> Space {
        observation_space(&Space::multi_binary(&[self.bits.len()]))
    }

    fn action_space(&self) -> Space {
        Space::discrete(self.bits.len())
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.flipped = None;
        loop {
            self.bits.iter_mut().chain(&mut self.goal).for_each(|bit| *bit = rng.below(2) as u8);
            if self.bits != self.goal {
                return observe(&self.bits, &self.goal, obs);
            }
        }
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let index = crate::action::choice(action, self.bits.len())?;
        self.bits[index] ^= 1;
        self.flipped = Some(index);
        observe(&self.bits, &self.goal, obs)?;
        let reached = self.bits == self.goal;
        Ok(Step::new(reward(reached)).terminated_if(reached))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", (self.bits == self.goal).into());
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        Some(Arc::new(SameBits))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::bit_flipping::draw(&self.bits, &self.goal, self.flipped)
    }

    fn frames_per_second(&self) -> f64 {
        2.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(&self.bits, &self.goal))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (bits, goal): (Vec<u8>, Vec<u8>) = decode_state(state)?;
        if [bits.len(), goal.len()] != [self.bits.len(); 2] {
            return Err(
                format!("the state is for {} bits, not {}", bits.len(), self.bits.len()).into()
            );
        }
        (self.bits, self.goal, self.flipped) = (bits, goal, None);
        Ok(())
    }
}

struct SameBits;

impl Goal for SameBits {
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64> {
        self.terminates(achieved, desired, false).map(reward)
    }

    fn terminates(&self, achieved: Value<'_>, desired: Value<'_>, _: bool) -> EnvResult<bool> {
        Ok(achieved.get::<u8>()? == desired.get::<u8>()?)
    }
}
