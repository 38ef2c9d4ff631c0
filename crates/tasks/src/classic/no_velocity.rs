use tolman_env::{Env, EnvResult, Info, Picture, Rng, Space, Step, Value, ValueMut};

use super::{CartPole, Pendulum};

/// A classic task whose velocities always read 0, so that an agent must infer them from the past.
///
/// Make one `from` a [`CartPole`] or a [`Pendulum`]. The spaces, dynamics and rewards stay the
/// same, as in the `NoVel` tasks of RL Baselines3 Zoo.
#[derive(Clone, Debug)]
pub struct NoVelocity<E> {
    env: E,
    /// Their places in the observation.
    velocities: &'static [usize],
}

impl From<CartPole> for NoVelocity<CartPole> {
    fn from(env: CartPole) -> Self {
        Self { env, velocities: &[1, 3] }
    }
}

impl From<Pendulum> for NoVelocity<Pendulum> {
    fn from(env: Pendulum) -> Self {
        Self { env, velocities: &[2] }
    }
}

impl<E> NoVelocity<E> {
    fn hide(&self, mut obs: ValueMut<'_>) -> EnvResult {
        let values = obs.get_mut::<f32>()?;
        self.velocities.iter().for_each(|&place| values[place] = 0.0);
        Ok(())
    }
}

impl<E: Env> Env for NoVelocity<E> {
    fn observation_space(&self) -> Space {
        self.env.observation_space()
    }

    fn action_space(&self) -> Space {
        self.env.action_space()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.env.reset(rng, obs.reborrow())?;
        self.hide(obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        let step = self.env.step(action, rng, obs.reborrow())?;
        self.hide(obs)?;
        Ok(step)
    }

    fn info(&self, info: &mut Info) {
        self.env.info(info);
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.env.render()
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
