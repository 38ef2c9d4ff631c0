use std::sync::Arc;

use tolman_buffers::Dataset;
use tolman_env::{Batch, Error, Goal, Layout, Result, VecEnv, VecStep};

/// Takes the place of environments that are elsewhere: it has their number, spaces and goal, and cannot
/// step. It keeps any state that it is given, so that saving again loses nothing.
pub struct PlaceholderEnv {
    observations: Layout,
    actions: Layout,
    n_envs: usize,
    goal: Option<Arc<dyn Goal>>,
    error: &'static str,
    state: Option<Vec<u8>>,
}

impl PlaceholderEnv {
    /// `error` is the message for whoever makes it step.
    pub fn new(
        layouts: [&Layout; 2],
        n_envs: usize,
        goal: Option<Arc<dyn Goal>>,
        error: &'static str,
    ) -> Self {
        let [observations, actions] = layouts.map(Layout::clone);
        Self { observations, actions, n_envs, goal, error, state: None }
    }

    /// A placeholder for the environment in which some data were recorded.
    pub fn for_data(data: &Dataset) -> Self {
        let layouts = [data.observation_layout(), data.action_layout()];
        Self::new(layouts, 1, None, "this algorithm needs an environment as well as data")
    }

    /// A placeholder for `n_envs` environments like those of `example`, which run on workers.
    pub fn for_workers(example: &dyn VecEnv, n_envs: usize) -> Self {
        let layouts = [example.observation_layout(), example.action_layout()];
        let error = "these environments run on workers, and the trainer has none";
        Self::new(layouts, n_envs, example.goal(), error)
    }
}

impl VecEnv for PlaceholderEnv {
    fn n_envs(&self) -> usize {
        self.n_envs
    }

    fn observation_layout(&self) -> &Layout {
        &self.observations
    }

    fn action_layout(&self) -> &Layout {
        &self.actions
    }

    fn reset(&mut self, _: u64, _: &mut Batch) -> Result<()> {
        Err(Error::Setting(self.error.into()))
    }

    fn step(&mut self, _: &Batch, _: &mut VecStep) -> Result<()> {
        Err(Error::Setting(self.error.into()))
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.goal.clone()
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.state.clone())
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        self.state = Some(state.to_vec());
        Ok(())
    }
}
