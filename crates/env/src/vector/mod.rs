//! Several environments stepped together.

mod serial;
mod threaded;

use std::sync::Arc;

pub use serial::SerialVecEnv;
pub use threaded::ThreadedVecEnv;
use tolman_spaces::{Batch, Ending, Goal, Layout};

use crate::env::DEFAULT_FRAMES_PER_SECOND;
use crate::{Error, Info, Picture, Result};

/// The most environments that one vector can hold. Asking for more is an error.
pub const MAX_ENVS: usize = 1 << 20;

/// Environments of the same spaces, one per row. Each restarts by itself when its episode ends.
pub trait VecEnv: Send {
    /// How many environments there are.
    fn n_envs(&self) -> usize;

    /// The layout of their observations.
    fn observation_layout(&self) -> &Layout;

    /// The layout of their actions.
    fn action_layout(&self) -> &Layout;

    /// Gives each environment its own random stream of `seed`, and starts an episode in each.
    fn reset(&mut self, seed: u64, obs: &mut Batch) -> Result<()>;

    /// Makes them the part of a larger vector that begins at its environment `first`, so that from
    /// the next reset they have the random streams that they would have there.
    fn number_from(&mut self, _first: usize) -> Result<()> {
        Err(Error::Setting("this vector does not implement `number_from`".into()))
    }

    /// Takes one action in each environment.
    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> Result<()>;

    /// The rules of their task, if it is goal-conditioned.
    fn goal(&self) -> Option<Arc<dyn Goal>> {
        None
    }

    /// A picture of one environment, or `None` if it draws none. After a step that restarted the
    /// environment, this shows the new episode.
    fn render(&self, _env: usize) -> Result<Option<Picture>> {
        Ok(None)
    }

    /// Whether every episode is sure to end. If not, an evaluation cuts very long ones.
    fn has_time_limit(&self) -> bool {
        false
    }

    /// How many steps a recording shows each second. The default is 30.
    fn frames_per_second(&self) -> f64 {
        DEFAULT_FRAMES_PER_SECOND
    }

    /// The state for a checkpoint, or `None` if it cannot be saved.
    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Returns to a state from [`save_state`](Self::save_state).
    fn load_state(&mut self, _state: &[u8]) -> Result<()> {
        Err(Error::State("this vector does not implement `load_state`".into()))
    }
}

/// The outcome of one step of every environment, a row each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VecStep {
    /// What to act on next. Where an episode ended, the first observation of the next one.
    pub obs: Batch,
    /// Where an episode ended, its last observation. Other rows mean nothing.
    pub final_obs: Batch,
    /// The reward for each action.
    pub rewards: Vec<f64>,
    /// How each episode ended, if it did.
    pub endings: Vec<Option<Ending>>,
    /// Where an episode ended, the numbers that its environment reported.
    pub infos: Vec<Info>,
    /// Marks filler steps. Some vectors restart an environment only on the step after its episode
    /// ended, and ignore that step's action. Such a row has the new episode's first observation
    /// and nothing else; it is neither stored nor counted.
    pub filler: Vec<bool>,
    /// Marks those filler rows whose environment has no outcome yet, as while other agents take their
    /// turns or its worker has nothing to report. Its episode goes on, its latest action stands
    /// until the outcome comes, and the row's observation means nothing.
    pub paused: Vec<bool>,
}

impl VecStep {
    /// Room for `n_envs` outcomes, with no episode ended.
    pub fn new(observations: &Layout, n_envs: usize) -> Self {
        Self {
            obs: Batch::new(observations, n_envs),
            final_obs: Batch::new(observations, n_envs),
            rewards: vec![0.0; n_envs],
            endings: vec![None; n_envs],
            infos: vec![Info::default(); n_envs],
            filler: vec![false; n_envs],
            paused: vec![false; n_envs],
        }
    }

    /// How an environment's episode ended. A filler step ends nothing.
    #[inline]
    pub fn ending(&self, env: usize) -> Option<Ending> {
        self.endings[env].filter(|_| !self.filler[env])
    }

    /// Whether an environment's row of [`obs`](Self::obs) is no part of the episode that it was in.
    #[inline]
    pub fn restarts(&self, env: usize) -> bool {
        !self.paused[env] && (self.filler[env] || self.endings[env].is_some())
    }

    /// The indices of the environments that are not [paused](Self::paused), in order.
    #[inline]
    pub fn moved(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.paused.len()).filter(|&env| !self.paused[env])
    }

    pub(crate) fn check(&self, observations: &Layout, n_envs: usize) -> Result<()> {
        check_batch(&self.obs, observations, n_envs, "observations")?;
        check_batch(&self.final_obs, observations, n_envs, "final observations")?;
        let lengths = [
            self.rewards.len(),
            self.endings.len(),
            self.infos.len(),
            self.filler.len(),
            self.paused.len(),
        ];
        lengths.into_iter().try_for_each(|rows| check_rows(rows, n_envs, "outcomes"))
    }
}

#[inline]
pub(crate) fn check_batch(batch: &Batch, layout: &Layout, n_envs: usize, what: &str) -> Result<()> {
    layout.check_same(batch.layout(), what)?;
    check_rows(batch.rows(), n_envs, what)
}

#[inline]
fn check_rows(rows: usize, n_envs: usize, what: &str) -> Result<()> {
    if rows == n_envs {
        return Ok(());
    }
    Err(Error::Setting(format!("there are {rows} {what} for {n_envs} environments")))
}

pub(crate) fn check_count(n_envs: usize) -> Result<()> {
    if (1..=MAX_ENVS).contains(&n_envs) {
        return Ok(());
    }
    Err(Error::Setting(format!("n_envs is {n_envs}, but must be from 1 to {MAX_ENVS}")))
}

impl<V: VecEnv + ?Sized> VecEnv for Box<V> {
    fn n_envs(&self) -> usize {
        (**self).n_envs()
    }

    fn observation_layout(&self) -> &Layout {
        (**self).observation_layout()
    }

    fn action_layout(&self) -> &Layout {
        (**self).action_layout()
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> Result<()> {
        (**self).reset(seed, obs)
    }

    fn number_from(&mut self, first: usize) -> Result<()> {
        (**self).number_from(first)
    }

    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> Result<()> {
        (**self).step(actions, step)
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        (**self).goal()
    }

    fn render(&self, env: usize) -> Result<Option<Picture>> {
        (**self).render(env)
    }

    fn has_time_limit(&self) -> bool {
        (**self).has_time_limit()
    }

    fn frames_per_second(&self) -> f64 {
        (**self).frames_per_second()
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        (**self).save_state()
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        (**self).load_state(state)
    }
}
