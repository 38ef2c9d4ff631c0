//! Probes whose episodes are all the same.

use tolman_env::{
    Ending, Env, EnvResult, Rng, Space, Step, TaskFamily, Value, ValueMut, decode_state,
    encode_state,
};

/// An episode of a fixed length, with only the count of steps for its state.
#[derive(Clone, Debug)]
struct Script {
    length: u64,
    ending: Ending,
    /// The observation is the count of steps, up to this.
    top: u64,
    /// The reward of each step but the last.
    reward: f64,
    last_reward: f64,
    actions: Space,
    count: u64,
}

impl Script {
    fn counter(length: u64, ending: Ending, reward: f64, actions: Space) -> Self {
        let length = length.max(1);
        Self { length, ending, top: length, reward, last_reward: reward, actions, count: 0 }
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        Ok(obs.set(&[self.count.min(self.top) as f32])?)
    }

    fn step(&mut self, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.count = self.count.saturating_add(1);
        self.observe(obs)?;
        let last = self.count >= self.length;
        let mut step = Step::new(if last { self.last_reward } else { self.reward });
        step.ending = last.then_some(self.ending);
        Ok(step)
    }
}

/// Tests the value of an ending: the observation is always `[0]`, and each step earns 1.
///
/// With a length of 1, V = 1 if episodes terminate. If they are truncated, V = 1 / (1 − γ) for
/// any length.
#[derive(Clone, Debug)]
pub struct ConstantReward(Script);

impl ConstantReward {
    /// Episodes end with `ending` after `length` steps, and at least one.
    pub fn new(length: u64, ending: Ending, action_space: Space) -> Self {
        Self(Script { top: 0, ..Script::counter(length, ending, 1.0, action_space) })
    }
}

/// Tests discounting: the step from `[0]` to `[1]` earns 0, and the next earns 1 and terminates,
/// still at `[1]`.
///
/// V(0) = γ and V(1) = 1.
#[derive(Clone, Debug)]
pub struct DelayedReward(Script);

impl DelayedReward {
    /// The probe, with any action space.
    pub fn new(action_space: Space) -> Self {
        let counter = Script::counter(2, Ending::Terminated, 0.0, action_space);
        Self(Script { top: 1, last_reward: 1.0, ..counter })
    }
}

/// Tests what is stored and reported: the observations are `[0]`, `[1]`, … `[length]`, and each
/// step earns the same reward r.
///
/// An episode's return is r × length. If episodes terminate, V(t) = r (1 + γ + … + γⁿ⁻¹), where
/// n = length − t. If they are truncated, γⁿ V(length) is added, which no step determines.
#[derive(Clone, Debug)]
pub struct Counter(Script);

impl Counter {
    /// Episodes end with `ending` after `length` steps, and at least one.
    pub fn new(length: u64, ending: Ending, reward: f64, action_space: Space) -> Self {
        Self(Script::counter(length, ending, reward, action_space))
    }
}

macro_rules! follow_script {
    ($($probe:ty),*) => {$(
        impl Env for $probe {
            fn observation_space(&self) -> Space {
                // The same for every length, so that probes of different lengths share a vector.
                Space::vector(&[0.0], &[f32::INFINITY])
            }

            fn action_space(&self) -> Space {
                self.0.actions.clone()
            }

            fn reset(&mut self, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
                self.0.count = 0;
                self.0.observe(obs)
            }

            fn step(&mut self, _: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
                self.0.step(obs)
            }

            fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
                encode_state(&self.0.count)
            }

            fn load_state(&mut self, state: &[u8]) -> EnvResult {
                self.0.count = decode_state(state)?;
                Ok(())
            }
        }
    )*};
}

follow_script!(ConstantReward, DelayedReward, Counter);

/// A family of one task, for the learners that need trials.
impl TaskFamily for Counter {
    fn draw_task(&mut self, _: &mut Rng) -> EnvResult {
        Ok(())
    }
}
