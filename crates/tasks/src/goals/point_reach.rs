use std::sync::Arc;

use tolman_env::{
    Env, EnvResult, Goal, Info, Picture, Rng, Space, Step, Value, ValueMut, decode_state,
    encode_state,
};

use super::{observation_space, observe, reward};
use crate::action::steer;
use crate::pictures;

const AXES: usize = 3;
const NEAR: f32 = 0.1;

/// Steer a point in a cube of side 2 to within 0.1 of a random target, and hold it there.
///
/// An action is a velocity, at most 0.1 a step along each axis. Episodes never terminate.
#[derive(Clone, Debug, Default)]
pub struct PointReach {
    position: [f32; AXES],
    target: [f32; AXES],
    /// The latest action, only for pictures.
    effort: [f32; AXES],
}

fn cube() -> Space {
    Space::uniform_box(&[AXES], -1.0, 1.0)
}

fn is_near(position: &[f32], target: &[f32]) -> bool {
    position.iter().zip(target).map(|(a, b)| (a - b) * (a - b)).sum::<f32>() <= NEAR * NEAR
}

impl Env for PointReach {
    fn observation_space(&self) -> Space {
        observation_space(&cube())
    }

    fn action_space(&self) -> Space {
        cube()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.position
            .iter_mut()
            .chain(&mut self.target)
            .for_each(|x| *x = rng.uniform(-1.0, 1.0) as f32);
        self.effort = [0.0; AXES];
        observe(&self.position, &self.target, obs)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.effort = steer(action, &mut self.position, 1.0)?;
        observe(&self.position, &self.target, obs)?;
        Ok(Step::new(reward(is_near(&self.position, &self.target))))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", is_near(&self.position, &self.target).into());
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        Some(Arc::new(Nearness))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::point_reach::draw(self.position, self.target, NEAR, self.effort)
    }

    fn frames_per_second(&self) -> f64 {
        10.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.position, self.target))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.position, self.target) = decode_state(state)?;
        self.effort = [0.0; AXES];
        Ok(())
    }
}

struct Nearness;

impl Goal for Nearness {
    fn reward(&self, achieved: Value<'_>, desired: Value<'_>) -> EnvResult<f64> {
        Ok(reward(is_near(achieved.floats()?, desired.floats()?)))
    }
}
