//! Goal-conditioned tasks with sparse rewards: −1 for each step that does not end at the goal.

mod bit_flipping;
mod point_reach;

pub use bit_flipping::BitFlipping;
pub use point_reach::PointReach;
use tolman_env::spaces::{ACHIEVED_GOAL, DESIRED_GOAL, Element};
use tolman_env::{EnvResult, Space, ValueMut};

/// In both tasks, the whole state is also the achieved goal.
const KEYS: [&str; 3] = ["observation", ACHIEVED_GOAL, DESIRED_GOAL];

fn observation_space(goals: &Space) -> Space {
    Space::dict(KEYS.map(|key| (key, goals.clone())))
}

fn observe<T: Element>(state: &[T], goal: &[T], mut obs: ValueMut<'_>) -> EnvResult {
    for (key, value) in KEYS.into_iter().zip([state, state, goal]) {
        obs.field(key)?.set(value)?;
    }
    Ok(())
}

fn reward(reached: bool) -> f64 {
    f64::from(reached) - 1.0
}
