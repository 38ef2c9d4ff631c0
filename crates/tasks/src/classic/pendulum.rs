use std::f64::consts::PI;

use tolman_env::{
    Env, EnvResult, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use super::{observe, real_effort, symmetric, wrap_angle};
use crate::pictures;

const MAX_SPIN: f64 = 8.0;
const MAX_TORQUE: f64 = 2.0;
const STEP_SECONDS: f64 = 0.05;
// A uniform rod of unit mass and length, about one end.
const INERTIA: f64 = 1.0 / 3.0;
const CENTRE_OF_MASS: f64 = 0.5;

/// Swing a pendulum up and hold it there, with a motor too weak to lift it directly.
///
/// The observation is the cosine and sine of the angle θ from upright, then the angular velocity
/// ω. The action is a torque u, clipped to ±2. The reward is −(θ² + 0.1 ω² + 0.001 u²), with θ
/// from −π to π. No episode terminates.
///
/// The equations are those of a uniform rod; the constants are from Gymnasium's `Pendulum-v1`,
/// which credits Carlos Luis.
#[derive(Clone, Debug)]
pub struct Pendulum {
    gravity: f64,
    angle: f64,
    spin: f64,
    /// Of the angle: one step observes it, and the next needs it for gravity's torque.
    sin_cos: (f64, f64),
    /// The latest action, only for pictures.
    torque: f64,
}

impl Default for Pendulum {
    fn default() -> Self {
        Self::new(10.0)
    }
}

impl Pendulum {
    pub(crate) fn new(gravity: f64) -> Self {
        Self { gravity, angle: 0.0, spin: 0.0, sin_cos: (0.0, 1.0), torque: 0.0 }
    }

    fn move_to(&mut self, [angle, spin]: [f64; 2], torque: f64) {
        (self.angle, self.spin, self.sin_cos) = (angle, spin, angle.sin_cos());
        self.torque = torque;
    }

    fn observation(&self) -> [f64; 3] {
        let (sin, cos) = self.sin_cos;
        [cos, sin, self.spin]
    }
}

impl Env for Pendulum {
    fn observation_space(&self) -> Space {
        symmetric([1.0, 1.0, MAX_SPIN])
    }

    fn action_space(&self) -> Space {
        symmetric([MAX_TORQUE])
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.move_to([rng.uniform(-PI, PI), rng.uniform(-1.0, 1.0)], 0.0);
        observe(obs, self.observation())
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let torque = real_effort(action)?.clamp(-MAX_TORQUE, MAX_TORQUE);
        let tilt = wrap_angle(self.angle);
        let cost = tilt * tilt + 0.1 * self.spin * self.spin + 0.001 * torque * torque;

        let spin_rate = (self.gravity * CENTRE_OF_MASS * self.sin_cos.0 + torque) / INERTIA;
        let spin = (self.spin + STEP_SECONDS * spin_rate).clamp(-MAX_SPIN, MAX_SPIN);
        self.move_to([self.angle + STEP_SECONDS * spin, spin], torque);
        observe(obs, self.observation())?;
        Ok(Step::new(-cost))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::pendulum::draw(self.angle, self.torque / MAX_TORQUE)
    }

    fn frames_per_second(&self) -> f64 {
        1.0 / STEP_SECONDS
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&[self.angle, self.spin])
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.move_to(decode_state(state)?, 0.0);
        Ok(())
    }
}
