//! The classic control tasks. Each saves its state as an array of `f64`.

mod acrobot;
mod cart_pole;
mod mountain_car;
mod no_velocity;
mod pendulum;

use std::f64::consts::{PI, TAU};

pub use acrobot::Acrobot;
pub use cart_pole::CartPole;
pub use mountain_car::{MountainCar, MountainCarContinuous};
pub use no_velocity::NoVelocity;
pub use pendulum::Pendulum;
use tolman_env::{EnvResult, Space, Value, ValueMut};

use crate::action::choice;

/// Reads a Discrete action whose choices stand for these efforts.
#[inline]
fn discrete_effort(action: Value<'_>, efforts: &[f64]) -> EnvResult<f64> {
    Ok(efforts[choice(action, efforts.len())?])
}

/// Reads an action of one real number, which may lie beyond its bounds.
#[inline]
fn real_effort(action: Value<'_>) -> EnvResult<f64> {
    match action.floats()? {
        &[effort] if effort.is_finite() => Ok(effort.into()),
        other => Err(format!("the action is {other:?}, but must be one finite number").into()),
    }
}

/// A vector whose elements lie within ± their limits.
fn symmetric<const N: usize>(limits: [f64; N]) -> Space {
    Space::vector(&limits.map(|x| -x as f32), &limits.map(|x| x as f32))
}

#[inline]
fn observe<const N: usize>(mut obs: ValueMut<'_>, values: [f64; N]) -> EnvResult {
    Ok(obs.set(&values.map(|x| x as f32))?)
}

/// The same direction, from −π to π.
#[inline]
fn wrap_angle(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { angle - TAU * (angle / TAU).round() }
}
