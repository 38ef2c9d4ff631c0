use tolman_env::{
    Env, EnvResult, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use super::{discrete_effort, observe, real_effort, symmetric};
use crate::pictures;

const LEFT_WALL: f64 = -1.2;
const RIGHT_END: f64 = 0.6;
const MAX_SPEED: f64 = 0.07;
const GRAVITY: f64 = 0.0025;
const THRUSTS: [f64; 3] = [-0.001, 0.0, 0.001];
const GOAL: f64 = 0.5;
const CONTINUOUS_THRUST: f64 = 0.0015;
const CONTINUOUS_GOAL: f64 = 0.45;

/// The valley and the car that both tasks share.
#[derive(Clone, Debug, Default)]
struct Car {
    /// Position and velocity.
    state: [f64; 2],
    goal_velocity: f64,
    /// The latest action, only for pictures.
    thrust: f64,
}

impl Car {
    fn new(goal_velocity: f64) -> Self {
        Self { state: [0.0; 2], goal_velocity, thrust: 0.0 }
    }

    fn observation_space() -> Space {
        Space::vector(&[LEFT_WALL as f32, -MAX_SPEED as f32], &[RIGHT_END as f32, MAX_SPEED as f32])
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.state = [rng.uniform(-0.6, -0.4), 0.0];
        self.thrust = 0.0;
        observe(obs, self.state)
    }

    /// Takes a step, and tells whether the car has reached the goal.
    fn drive(&mut self, thrust: f64, goal: f64, obs: ValueMut<'_>) -> EnvResult<bool> {
        let [position, velocity] = self.state;
        let acceleration = thrust - GRAVITY * (3.0 * position).cos();
        let velocity = (velocity + acceleration).clamp(-MAX_SPEED, MAX_SPEED);
        let position = (position + velocity).clamp(LEFT_WALL, RIGHT_END);
        let velocity = if position == LEFT_WALL { velocity.max(0.0) } else { velocity };
        (self.state, self.thrust) = ([position, velocity], thrust);
        observe(obs, self.state)?;
        Ok(position >= goal && velocity >= self.goal_velocity)
    }

    fn render(&self, full_thrust: f64, goal: f64) -> EnvResult<Option<Picture>> {
        pictures::mountain_car::draw(self.state[0], LEFT_WALL, goal, self.thrust / full_thrust)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.state, self.thrust) = (decode_state(state)?, 0.0);
        Ok(())
    }
}

/// Drive out of a valley in a car too weak to climb it without a run-up.
///
/// The observation is the position and the velocity. Action 0 accelerates left, 1 coasts and 2
/// accelerates right. Each step earns −1. The episode terminates at position 0.5.
///
/// From Moore (1990), *Efficient Memory-based Learning for Robot Control*.
#[derive(Clone, Debug, Default)]
pub struct MountainCar(Car);

impl MountainCar {
    pub(crate) fn new(goal_velocity: f64) -> Self {
        Self(Car::new(goal_velocity))
    }
}

impl Env for MountainCar {
    fn observation_space(&self) -> Space {
        Car::observation_space()
    }

    fn action_space(&self) -> Space {
        Space::discrete(THRUSTS.len())
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.0.reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let arrived = self.0.drive(discrete_effort(action, &THRUSTS)?, GOAL, obs)?;
        Ok(Step::new(-1.0).terminated_if(arrived))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.0.render(THRUSTS[2], GOAL)
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.0.state)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.0.load_state(state)
    }
}

/// [`MountainCar`] with a throttle, and a price on using it.
///
/// The action is the throttle u. It is clipped to ±1 for the motor, but not for its price: each
/// step earns −0.1 u². At position 0.45 the episode terminates, and earns 100 more.
///
/// From Moore (1990), *Efficient Memory-based Learning for Robot Control*, with the rewards of
/// Gymnasium's `MountainCarContinuous-v0`.
#[derive(Clone, Debug, Default)]
pub struct MountainCarContinuous(Car);

impl MountainCarContinuous {
    pub(crate) fn new(goal_velocity: f64) -> Self {
        Self(Car::new(goal_velocity))
    }
}

impl Env for MountainCarContinuous {
    fn observation_space(&self) -> Space {
        Car::observation_space()
    }

    fn action_space(&self) -> Space {
        symmetric([1.0])
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.0.reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let throttle = real_effort(action)?;
        let thrust = CONTINUOUS_THRUST * throttle.clamp(-1.0, 1.0);
        let arrived = self.0.drive(thrust, CONTINUOUS_GOAL, obs)?;
        let prize = if arrived { 100.0 } else { 0.0 };
        Ok(Step::new(prize - 0.1 * throttle * throttle).terminated_if(arrived))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.0.render(CONTINUOUS_THRUST, CONTINUOUS_GOAL)
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.0.state)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.0.load_state(state)
    }
}
