use std::f64::consts::TAU;

use tolman_env::{
    Env, EnvResult, Info, Picture, Rng, Space, Step, TaskFamily, Value, ValueMut, decode_state,
    encode_state,
};

use crate::options::TaskOption;
use crate::{Error, PointGoal, pictures};

pub(crate) const ANGLE: TaskOption = TaskOption::real("angle");
const NEAR: f64 = 0.2;

/// A family of [`PointGoal`]s whose unobserved goal is drawn uniformly on the unit circle.
///
/// Episodes never terminate, and succeed if they end nearer than 0.2. Until a task is drawn, the
/// default's goal is (1, 0).
#[derive(Clone, Debug)]
pub struct PointNavigation {
    point: PointGoal,
    angle: f64,
    is_pinned: bool,
}

impl PointNavigation {
    /// A family of one task, whose goal is at this angle: in radians, anticlockwise from (1, 0).
    pub fn pinned(angle: f64) -> Result<Self, Error> {
        ANGLE.check("PointNavigation-v0", angle)?;
        Ok(Self::at(angle, true))
    }

    fn at(angle: f64, is_pinned: bool) -> Self {
        Self { point: PointGoal::new([angle.cos() as f32, angle.sin() as f32]), angle, is_pinned }
    }
}

impl Default for PointNavigation {
    fn default() -> Self {
        Self::at(0.0, false)
    }
}

impl TaskFamily for PointNavigation {
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult {
        if !self.is_pinned {
            *self = Self::at(rng.uniform(0.0, TAU), false);
        }
        Ok(())
    }
}

impl Env for PointNavigation {
    fn observation_space(&self) -> Space {
        self.point.observation_space()
    }

    fn action_space(&self) -> Space {
        self.point.action_space()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.point.reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.point.step(action, rng, obs)
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", (self.point.distance() < NEAR).into());
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        let PointGoal { position, goal, effort } = self.point;
        pictures::point_goals::draw_on_circle(position, goal, NEAR, effort)
    }

    fn frames_per_second(&self) -> f64 {
        self.point.frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.angle, self.point.position))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (angle, position): (f64, _) = decode_state(state)?;
        if !angle.is_finite() || (self.is_pinned && angle != self.angle) {
            return Err(format!("the state has the angle {angle}, which is not played here").into());
        }
        let mut loaded = Self::at(angle, self.is_pinned);
        loaded.point.place(position)?;
        *self = loaded;
        Ok(())
    }
}
