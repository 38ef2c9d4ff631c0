use std::array;

use tolman_env::{
    Env, EnvResult, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use super::{discrete_effort, observe, symmetric};
use crate::pictures;

const GRAVITY: f64 = 9.8;
const CART_MASS: f64 = 1.0;
const POLE_MASS: f64 = 0.1;
const HALF_POLE: f64 = 0.5;
const FORCES: [f64; 2] = [-10.0, 10.0];
const STEP_SECONDS: f64 = 0.02;
const MAX_POSITION: f64 = 2.4;
const MAX_ANGLE: f64 = 12f64.to_radians();

/// Keep a pole upright by pushing the cart that it stands on.
///
/// The observation is the cart's position and velocity, then the pole's angle and angular
/// velocity. Action 0 pushes left and 1 right. Each step earns 1. The episode terminates when the
/// cart is more than 2.4 from the centre, or the pole more than 12° from upright.
///
/// From Barto, Sutton and Anderson (1983), *Neuronlike Adaptive Elements That Can Solve Difficult
/// Learning Control Problems*, without friction.
#[derive(Clone, Debug, Default)]
pub struct CartPole {
    state: [f64; 4],
    sutton_barto_reward: bool,
    /// The latest action, only for pictures.
    force: f64,
}

impl CartPole {
    pub(crate) fn new(sutton_barto_reward: bool) -> Self {
        Self { state: [0.0; 4], sutton_barto_reward, force: 0.0 }
    }
}

/// The rate of change of each part of the state.
fn rates([_, velocity, angle, spin]: [f64; 4], force: f64) -> [f64; 4] {
    const MASS: f64 = CART_MASS + POLE_MASS;
    const POLE_SHARE: f64 = POLE_MASS / MASS;
    let (sin, cos) = angle.sin_cos();
    let drive = force / MASS + POLE_SHARE * HALF_POLE * spin * spin * sin;
    let spin_rate =
        (GRAVITY * sin - drive * cos) / (HALF_POLE * (4.0 / 3.0 - POLE_SHARE * cos * cos));
    [velocity, drive - POLE_SHARE * HALF_POLE * spin_rate * cos, spin, spin_rate]
}

impl Env for CartPole {
    fn observation_space(&self) -> Space {
        symmetric([2.0 * MAX_POSITION, f64::INFINITY, 2.0 * MAX_ANGLE, f64::INFINITY])
    }

    fn action_space(&self) -> Space {
        Space::discrete(FORCES.len())
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.state = array::from_fn(|_| rng.uniform(-0.05, 0.05));
        self.force = 0.0;
        observe(obs, self.state)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.force = discrete_effort(action, &FORCES)?;
        let rates = rates(self.state, self.force);
        self.state = array::from_fn(|i| self.state[i] + STEP_SECONDS * rates[i]);
        observe(obs, self.state)?;

        let [position, _, angle, _] = self.state;
        let failed = position.abs() > MAX_POSITION || angle.abs() > MAX_ANGLE;
        let reward = match (self.sutton_barto_reward, failed) {
            (false, _) => 1.0,
            (true, false) => 0.0,
            (true, true) => -1.0,
        };
        Ok(Step::new(reward).terminated_if(failed))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        let [position, _, angle, _] = self.state;
        pictures::cart_pole::draw(position / MAX_POSITION, angle, self.force / FORCES[1])
    }

    fn frames_per_second(&self) -> f64 {
        1.0 / STEP_SECONDS
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.state)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.state = decode_state(state)?;
        self.force = 0.0;
        Ok(())
    }
}
