use tolman_env::{Env, EnvResult, Rng, Space, Step, Value, ValueMut, decode_state, encode_state};

/// Tests that values depend on the observation: it is `[-1]` or `[1]` at random, and the only
/// step earns that number and terminates.
///
/// V(−1) = −1 and V(1) = 1.
#[derive(Clone, Debug)]
pub struct ObservedReward {
    actions: Space,
    sign: f32,
}

impl ObservedReward {
    /// The probe, with any action space.
    pub fn new(action_space: Space) -> Self {
        Self { actions: action_space, sign: 1.0 }
    }
}

impl Env for ObservedReward {
    fn observation_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn action_space(&self) -> Space {
        self.actions.clone()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.sign = [-1.0, 1.0][rng.below(2)];
        Ok(obs.set(&[self.sign])?)
    }

    fn step(&mut self, _: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        obs.set(&[self.sign])?;
        Ok(Step::new(self.sign.into()).terminated_if(true))
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.sign)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.sign = decode_state(state)?;
        Ok(())
    }
}
