//! Writes an environment, checks it, and trains on it: a heater that must hold a room at a target.

use tolman::env::{decode_state, encode_state};
use tolman::prelude::*;

#[derive(Default)]
struct Room {
    temperature: f32,
    target: f32,
}

impl Room {
    fn observe(&self, mut obs: ValueMut) -> EnvResult {
        Ok(obs.set(&[self.temperature, self.target])?)
    }
}

impl Env for Room {
    fn observation_space(&self) -> Space {
        Space::unbounded(&[2])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut) -> EnvResult {
        self.temperature = rng.uniform(10.0, 25.0) as f32;
        self.target = rng.uniform(18.0, 24.0) as f32;
        self.observe(obs)
    }

    fn step(&mut self, action: Value, rng: &mut Rng, obs: ValueMut) -> EnvResult<Step> {
        let heat = action.floats()?[0] + 1.0;
        let leak = 0.08 * (self.temperature - 10.0);
        self.temperature += heat - leak + 0.05 * rng.normal() as f32;
        self.observe(obs)?;
        Ok(Step::new(-f64::from((self.temperature - self.target).abs())))
    }

    // These two are optional. With them, a run resumes in mid-episode.
    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.temperature, self.target))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (self.temperature, self.target) = decode_state(state)?;
        Ok(())
    }
}

fn main() -> tolman::Result<()> {
    let steps = tolman_examples::steps(100_000)?;
    let room = || TimeLimit::new(Room::default(), 100);
    println!("{}", check_env(room));

    let mut ppo = Ppo::default();
    (ppo.n_steps, ppo.gamma) = (256, 0.9);
    let mut settings = Settings::new(steps).with_seed(0);
    settings.normalize = Normalize::new(true, true);
    let mut trainer = Trainer::new(&ppo, SerialVecEnv::new(8, |_| room())?, &settings)?;

    let mut rooms = SerialVecEnv::new(4, |_| room())?;
    let before = evaluate(&trainer.policy(), &mut rooms, &Evaluation::new(20))?;
    trainer.learn(&mut [])?;
    let after = evaluate(&trainer.policy(), &mut rooms, &Evaluation::new(20))?;
    let [before, after] =
        [before, after].map(|scores| -scores.mean_return() / scores.mean_length());
    println!("mean error: {before:.2} degrees before training, {after:.2} after");

    let mut thermostat = trainer.policy().predictor();
    println!(
        "at 15 degrees with a target of 21: {:?}",
        thermostat.predict_floats(&[15.0, 21.0])?.floats()?
    );
    Ok(())
}
