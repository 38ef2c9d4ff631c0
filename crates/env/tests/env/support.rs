//! An environment and helpers that several tests share.

use tolman_env::{
    Batch, Env, EnvResult, Info, Layout, Rng, Space, Step, Value, ValueMut, VecEnv, VecStep,
    decode_state, encode_state,
};

/// A noisy walk that ends at random in both ways, and uses every plane.
#[derive(Clone, Default)]
pub struct Walk {
    position: f32,
    steps: u8,
}

impl Walk {
    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        obs.field("position")?.set(&[self.position])?;
        obs.field("side")?.set_discrete((self.position > 0.0).into())?;
        Ok(obs.field("steps")?.set(&[self.steps; 4])?)
    }
}

impl Env for Walk {
    fn observation_space(&self) -> Space {
        Space::dict([
            ("position", Space::unbounded(&[1])),
            ("side", Space::discrete(2)),
            ("steps", Space::bytes(&[2, 2, 1])),
        ])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        *self = Self { position: rng.normal() as f32, steps: 0 };
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.position += action.floats()?[0] + rng.normal() as f32;
        self.steps += 1;
        self.observe(obs)?;
        let step = Step::new(self.position.into());
        Ok(step.terminated_if(self.position.abs() > 2.0).truncated_if(self.steps == 5))
    }

    fn info(&self, info: &mut Info) {
        info.record("steps", self.steps.into());
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.position, self.steps))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.position, self.steps) = decode_state(state)?;
        Ok(())
    }
}

/// A vector with room for its steps.
pub struct Driver {
    pub envs: Box<dyn VecEnv>,
    pub actions: Batch,
    pub step: VecStep,
}

impl Driver {
    /// Leaves the first observations in `step.obs`.
    pub fn new(mut envs: impl VecEnv + 'static, seed: u64) -> Self {
        let actions = Batch::new(envs.action_layout(), envs.n_envs());
        let mut step = VecStep::new(envs.observation_layout(), envs.n_envs());
        envs.reset(seed, &mut step.obs).unwrap();
        Self { envs: Box::new(envs), actions, step }
    }

    pub fn step(&mut self) -> tolman_env::Result<()> {
        self.envs.step(&self.actions, &mut self.step)
    }

    pub fn step_at_random(&mut self, rng: &mut Rng) {
        (0..self.actions.rows()).for_each(|env| self.actions.row_mut(env).sample(rng));
        self.step().unwrap();
    }
}

pub fn layout(space: Space) -> Layout {
    Layout::new(&space).unwrap()
}

#[track_caller]
pub fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[f64]) {
    let actual: Vec<f64> = actual.iter().map(|&x| x.into()).collect();
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-6 * b.abs().max(1.0);
    let all_close = actual.len() == expected.len() && actual.iter().zip(expected).all(close);
    assert!(all_close, "{actual:?} is not {expected:?}");
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}
