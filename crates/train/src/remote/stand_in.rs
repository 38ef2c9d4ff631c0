use std::sync::Arc;

use tolman_env::{Batch, Error, Goal, Layout, Result, VecEnv, VecStep};

/// Speaks for environments that are elsewhere: it has their number, spaces and goal, and cannot step.
pub struct StandIn {
    example: Box<dyn VecEnv>,
    n_envs: usize,
}

impl StandIn {
    /// Stands in for `n_envs` environments like those of `example`.
    pub fn new(example: Box<dyn VecEnv>, n_envs: usize) -> Self {
        Self { example, n_envs }
    }
}

fn elsewhere() -> Result<()> {
    Err(Error::Setting("these environments run on workers, and the trainer has none".into()))
}

impl VecEnv for StandIn {
    fn n_envs(&self) -> usize {
        self.n_envs
    }

    fn observation_layout(&self) -> &Layout {
        self.example.observation_layout()
    }

    fn action_layout(&self) -> &Layout {
        self.example.action_layout()
    }

    fn reset(&mut self, _: u64, _: &mut Batch) -> Result<()> {
        elsewhere()
    }

    fn step(&mut self, _: &Batch, _: &mut VecStep) -> Result<()> {
        elsewhere()
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.example.goal()
    }

    /// A checkpoint of local environments loads, and workers then start new episodes.
    fn load_state(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}
