use std::array;
use std::f64::consts::PI;

use tolman_env::{
    Env, EnvResult, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use super::{discrete_effort, observe, symmetric, wrap_angle};
use crate::pictures;

const GRAVITY: f64 = 9.8;
// The two links are alike, with unit mass and length.
const CENTRE_OF_MASS: f64 = 0.5;
/// A link's moment of inertia about its joint; about its centre it is 1.
const INERTIA: f64 = 1.0 + CENTRE_OF_MASS * CENTRE_OF_MASS;
const MAX_SPINS: [f64; 2] = [4.0 * PI, 9.0 * PI];
const TORQUES: [f64; 3] = [-1.0, 0.0, 1.0];
const STEP_SECONDS: f64 = 0.2;

/// Swing up a chain of two links whose only motor is in the joint between them.
///
/// The observation is the cosine and sine of the first link's angle from hanging down, the same
/// for the second link's angle from the first, and then the two angular velocities. Actions 0, 1
/// and 2 are torques of −1, 0 and 1. The episode terminates when the tip is more than a link's
/// length above the pivot; each step before that earns −1.
///
/// From Sutton (1996), *Generalization in Reinforcement Learning: Successful Examples Using Sparse
/// Coarse Coding*, with the fuller equations of Sutton and Barto's *Reinforcement Learning: An
/// Introduction*.
#[derive(Clone, Debug)]
pub struct Acrobot {
    pose: Pose,
    /// The latest action, only for pictures.
    torque: f64,
}

/// A state (two angles, then their velocities) with the sine and cosine of each angle.
#[derive(Clone, Debug)]
struct Pose {
    state: [f64; 4],
    sin_cos: [(f64, f64); 2],
}

impl Pose {
    fn new(state: [f64; 4]) -> Self {
        Self { state, sin_cos: [state[0].sin_cos(), state[1].sin_cos()] }
    }

    /// The rate of change of each part of the state.
    fn rates(&self, torque: f64) -> [f64; 4] {
        let [_, _, spin1, spin2] = self.state;
        let [(sin1, cos1), (sin2, cos2)] = self.sin_cos;

        // The mass matrix is [[whole, shared], [shared, INERTIA]].
        let shared = INERTIA + CENTRE_OF_MASS * cos2;
        let whole = 1.0 + 2.0 * shared;

        let weight2 = GRAVITY * CENTRE_OF_MASS * (sin1 * cos2 + cos1 * sin2);
        let weight1 = GRAVITY * (CENTRE_OF_MASS + 1.0) * sin1 + weight2;
        let bend = CENTRE_OF_MASS * sin2;
        let net1 = bend * spin2 * (spin2 + 2.0 * spin1) - weight1;
        let net2 = torque - bend * spin1 * spin1 - weight2;

        let determinant = whole * INERTIA - shared * shared;
        let rate1 = (INERTIA * net1 - shared * net2) / determinant;
        let rate2 = (whole * net2 - shared * net1) / determinant;
        [spin1, spin2, rate1, rate2]
    }

    /// The state one step later, by the classic Runge–Kutta method.
    fn integrate(&self, torque: f64) -> [f64; 4] {
        let after = |share: f64, rates: [f64; 4]| {
            array::from_fn(|i| self.state[i] + share * STEP_SECONDS * rates[i])
        };
        let k1 = self.rates(torque);
        let k2 = Self::new(after(0.5, k1)).rates(torque);
        let k3 = Self::new(after(0.5, k2)).rates(torque);
        let k4 = Self::new(after(1.0, k3)).rates(torque);
        after(1.0 / 6.0, array::from_fn(|i| k1[i] + 2.0 * (k2[i] + k3[i]) + k4[i]))
    }

    fn tip_height(&self) -> f64 {
        let [(sin1, cos1), (sin2, cos2)] = self.sin_cos;
        -cos1 - (cos1 * cos2 - sin1 * sin2)
    }

    fn observation(&self) -> [f64; 6] {
        let [(sin1, cos1), (sin2, cos2)] = self.sin_cos;
        [cos1, sin1, cos2, sin2, self.state[2], self.state[3]]
    }
}

impl Default for Acrobot {
    fn default() -> Self {
        Self { pose: Pose::new([0.0; 4]), torque: 0.0 }
    }
}

impl Env for Acrobot {
    fn observation_space(&self) -> Space {
        symmetric([1.0, 1.0, 1.0, 1.0, MAX_SPINS[0], MAX_SPINS[1]])
    }

    fn action_space(&self) -> Space {
        Space::discrete(TORQUES.len())
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.pose = Pose::new(array::from_fn(|_| rng.uniform(-0.1, 0.1)));
        self.torque = 0.0;
        observe(obs, self.pose.observation())
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.torque = discrete_effort(action, &TORQUES)?;
        let [angle1, angle2, spin1, spin2] = self.pose.integrate(self.torque);
        self.pose = Pose::new([
            wrap_angle(angle1),
            wrap_angle(angle2),
            spin1.clamp(-MAX_SPINS[0], MAX_SPINS[0]),
            spin2.clamp(-MAX_SPINS[1], MAX_SPINS[1]),
        ]);
        observe(obs, self.pose.observation())?;
        let up = self.pose.tip_height() > 1.0;
        Ok(Step::new(if up { 0.0 } else { -1.0 }).terminated_if(up))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        let [angle1, angle2, ..] = self.pose.state;
        pictures::acrobot::draw([angle1, angle2], self.torque)
    }

    fn frames_per_second(&self) -> f64 {
        1.0 / STEP_SECONDS
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.pose.state)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.pose = Pose::new(decode_state(state)?);
        self.torque = 0.0;
        Ok(())
    }
}
