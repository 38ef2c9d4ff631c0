use tolman_env::{
    Env, EnvResult, Info, MultiTask, Picture, Rng, Space, Step, Value, ValueMut, decode_state,
    encode_state,
};

use crate::action::steer;
use crate::pictures;

const GOALS: [[f32; 2]; 4] = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]];
const BOUND: f32 = 2.0;
const NEAR: f64 = 0.15;

/// Four tasks that differ only in their goal: (1, 0), (0, 1), (−1, 0) and (0, −1). Only the task's
/// index tells the agent where to go.
pub fn point_goals() -> MultiTask<PointGoal> {
    let tasks = GOALS.map(PointGoal::new);
    MultiTask::new(tasks.into()).expect("the tasks have the same valid spaces")
}

/// One task of [`point_goals`]: steer a point from the origin to a goal that it does not observe.
///
/// An action is a velocity, at most 0.1 a step along each axis, and the point stays within ±2. The
/// reward is minus the distance to the goal after the move. Episodes never terminate, and succeed
/// if they end nearer than 0.15.
#[derive(Clone, Debug)]
pub struct PointGoal {
    pub(crate) goal: [f32; 2],
    pub(crate) position: [f32; 2],
    /// The latest action, only for pictures.
    pub(crate) effort: [f32; 2],
}

impl PointGoal {
    pub(crate) fn new(goal: [f32; 2]) -> Self {
        Self { goal, position: [0.0; 2], effort: [0.0; 2] }
    }

    /// Puts the point at a saved position.
    pub(crate) fn place(&mut self, position: [f32; 2]) -> EnvResult {
        if !position.iter().all(|x| x.abs() <= BOUND) {
            return Err(format!("the position {position:?} is not within ±{BOUND}").into());
        }
        (self.position, self.effort) = (position, [0.0; 2]);
        Ok(())
    }

    pub(crate) fn distance(&self) -> f64 {
        let [x, y] = [0, 1].map(|axis| f64::from(self.position[axis] - self.goal[axis]));
        (x * x + y * y).sqrt()
    }
}

impl Env for PointGoal {
    fn observation_space(&self) -> Space {
        Space::uniform_box(&[2], -BOUND, BOUND)
    }

    fn action_space(&self) -> Space {
        Space::uniform_box(&[2], -1.0, 1.0)
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        (self.position, self.effort) = ([0.0; 2], [0.0; 2]);
        Ok(obs.set(&self.position)?)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        self.effort = steer(action, &mut self.position, BOUND)?;
        obs.set(&self.position)?;
        Ok(Step::new(-self.distance()))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", (self.distance() < NEAR).into());
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::point_goals::draw(self.position, self.goal, &GOALS, NEAR, self.effort)
    }

    fn frames_per_second(&self) -> f64 {
        10.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.position)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        self.place(decode_state(state)?)
    }
}
