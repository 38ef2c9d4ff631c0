use tolman_env::{
    Env, EnvResult, Picture, Rng, Space, Step, TaskFamily, Value, ValueMut, decode_state,
    encode_state,
};

use crate::action::choice;
use crate::options::TaskOption;
use crate::{Error, pictures};

pub(crate) const ARMS: TaskOption = TaskOption {
    name: "arms",
    allowed: "a whole number from 2 to 1024",
    allows: |x| (2.0..=1024.0).contains(&x) && x.fract() == 0.0,
};

/// A family of Bernoulli bandits, in which each arm's chance is drawn uniformly from 0 to 1.
///
/// An episode is one pull, which earns 1 with the arm's chance and otherwise 0, and terminates.
/// The observation is always `[1]`. Until a task is drawn, every chance is a half.
#[derive(Clone, Debug)]
pub struct Bandits {
    chances: Vec<f64>,
    /// Each arm's pulls in this task, only for pictures: a vector never shows an episode's end.
    pulls: Vec<u64>,
    /// The latest action, only for pictures.
    pulled: Option<usize>,
}

impl Bandits {
    /// Takes from 2 to 1024 arms.
    pub fn new(arms: usize) -> Result<Self, Error> {
        ARMS.check("Bandits-v0", arms as f64)?;
        Ok(Self { chances: vec![0.5; arms], pulls: vec![0; arms], pulled: None })
    }

    fn forget_pulls(&mut self) {
        self.pulls.fill(0);
        self.pulled = None;
    }
}

impl TaskFamily for Bandits {
    fn draw_task(&mut self, rng: &mut Rng) -> EnvResult {
        self.chances.fill_with(|| rng.unit());
        self.forget_pulls();
        Ok(())
    }
}

impl Env for Bandits {
    fn observation_space(&self) -> Space {
        Space::uniform_box(&[1], 0.0, 1.0)
    }

    fn action_space(&self) -> Space {
        Space::discrete(self.chances.len())
    }

    fn reset(&mut self, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.pulled = None;
        Ok(obs.set(&[1f32])?)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        let arm = choice(action, self.chances.len())?;
        self.pulls[arm] += 1;
        self.pulled = Some(arm);
        obs.set(&[1f32])?;
        Ok(Step::new((rng.unit() < self.chances[arm]).into()).terminated_if(true))
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        pictures::bandits::draw(&self.chances, &self.pulls, self.pulled)
    }

    fn frames_per_second(&self) -> f64 {
        10.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&self.chances)
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let chances: Vec<f64> = decode_state(state)?;
        let (saved, own) = (chances.len(), self.chances.len());
        if saved != own {
            return Err(format!("the state is for {saved} arms, not {own}").into());
        }
        if let Some(bad) = chances.iter().find(|&chance| !(0.0..=1.0).contains(chance)) {
            return Err(format!("an arm's chance is {bad}, but must be from 0 to 1").into());
        }
        self.chances = chances;
        self.forget_pulls();
        Ok(())
    }
}
