//! Environments that wrap another and change one thing about it.

use std::sync::Arc;

use serde_bytes::ByteBuf;
use tolman_spaces::transform::from_unit;
use tolman_spaces::{Batch, Goal, Layout, Plane, Rng, Space, Value, ValueMut};

use crate::{
    Env, EnvResult, Error, Info, Picture, Result, Step, TaskFamily, decode_state, encode_state,
};

/// Truncates episodes after a number of steps. A step that also terminates stays terminated.
#[derive(Clone, Debug)]
pub struct TimeLimit<E> {
    env: E,
    limit: u64,
    elapsed: u64,
}

impl<E> TimeLimit<E> {
    /// Episodes last at most `limit` steps, and always at least one.
    pub fn new(env: E, limit: u64) -> Self {
        Self { env, limit, elapsed: 0 }
    }
}

impl<E: Env> Env for TimeLimit<E> {
    fn observation_space(&self) -> Space {
        self.env.observation_space()
    }

    fn action_space(&self) -> Space {
        self.env.action_space()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.elapsed = 0;
        self.env.reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.elapsed = self.elapsed.saturating_add(1);
        Ok(self.env.step(action, rng, obs)?.truncated_if(self.elapsed >= self.limit))
    }

    fn info(&self, info: &mut Info) {
        self.env.info(info);
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.env.goal()
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.env.render()
    }

    fn has_time_limit(&self) -> bool {
        true
    }

    fn frames_per_second(&self) -> f64 {
        self.env.frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        match self.env.save_state()? {
            Some(inner) => encode_state(&(self.elapsed, ByteBuf::from(inner))),
            None => Ok(None),
        }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (elapsed, inner): (u64, ByteBuf) = decode_state(state)?;
        self.elapsed = elapsed;
        self.env.load_state(&inner)
    }
}

impl<F: TaskFamily> TaskFamily for TimeLimit<F> {
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult {
        self.env.draw_task(rng)
    }
}

/// Changes the real-valued parts of each action on its way to an environment.
#[derive(Clone, Debug)]
pub struct MapAction<E> {
    env: E,
    outer: Layout,
    inner: Batch,
    /// Takes an element and the environment's own bounds for it.
    map: fn(f64, (f64, f64)) -> f64,
}

impl<E: Env> MapAction<E> {
    /// Takes any real numbers, and clips them to the environment's bounds.
    pub fn clip(env: E) -> Result<Self> {
        Self::new(env, f32::INFINITY, |value, (low, high)| value.clamp(low, high))
    }

    /// Takes real numbers in `[-1, 1]`, and stretches them to the environment's bounds, which
    /// must be finite.
    pub fn rescale(env: E) -> Result<Self> {
        let wrapped = Self::new(env, 1.0, from_unit)?;
        let inner = wrapped.inner.layout();
        if inner.leaves().iter().all(|leaf| leaf.is_bounded()) {
            return Ok(wrapped);
        }
        Err(Error::Setting(format!("cannot rescale to the infinite bounds of {}", inner.space())))
    }

    fn new(env: E, bound: f32, map: fn(f64, (f64, f64)) -> f64) -> Result<Self> {
        let inner = Layout::new(&env.action_space())?;
        if inner.widths().floats == 0 {
            let space = inner.space();
            return Err(Error::Setting(format!("{space} has no f32 Box to clip or rescale")));
        }
        let outer = inner.map_leaves(|leaf| match leaf.plane {
            Plane::Floats => Space::uniform_box(&leaf.shape, -bound, bound),
            _ => leaf.space.clone(),
        })?;
        Ok(Self { env, outer, inner: Batch::new(&inner, 1), map })
    }
}

impl<E: Env> Env for MapAction<E> {
    fn observation_space(&self) -> Space {
        self.env.observation_space()
    }

    fn action_space(&self) -> Space {
        self.outer.space().clone()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.env.reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let mut inner = self.inner.row_mut(0);
        inner.copy_from(action)?;
        for leaf in inner.layout().leaves().iter().filter(|leaf| leaf.plane == Plane::Floats) {
            for index in 0..leaf.range.len() {
                let mapped = (self.map)(inner.view().element(leaf, index), leaf.bounds(index));
                inner.set_element(leaf, index, mapped);
            }
        }
        self.env.step(self.inner.row(0), rng, obs)
    }

    fn info(&self, info: &mut Info) {
        self.env.info(info);
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.env.goal()
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.env.render()
    }

    fn has_time_limit(&self) -> bool {
        self.env.has_time_limit()
    }

    fn frames_per_second(&self) -> f64 {
        self.env.frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        self.env.save_state()
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.env.load_state(state)
    }
}
