use std::sync::Arc;

use tolman::env::{Batch, Error, Goal, Layout, Result, Value, VecEnv, VecStep};
use tolman::policy::Policy;
use tolman::spaces::GoalResult;

const ABSENT: &str = "the model has no environment: give one to `load` or to `set_env`";

/// Stands in for the environments of a model that was loaded without any. It keeps their saved
/// state, so that saving again loses nothing.
pub(crate) struct NoEnvs {
    n_envs: usize,
    policy: Policy,
    state: Option<Vec<u8>>,
}

impl NoEnvs {
    pub fn new(policy: &Policy, n_envs: usize) -> Self {
        Self { n_envs, policy: policy.clone(), state: None }
    }
}

impl VecEnv for NoEnvs {
    fn n_envs(&self) -> usize {
        self.n_envs
    }

    fn observation_layout(&self) -> &Layout {
        self.policy.observation_layout()
    }

    fn action_layout(&self) -> &Layout {
        self.policy.action_layout()
    }

    fn reset(&mut self, _: u64, _: &mut Batch) -> Result<()> {
        Err(Error::Setting(ABSENT.into()))
    }

    fn step(&mut self, _: &Batch, _: &mut VecStep) -> Result<()> {
        Err(Error::Setting(ABSENT.into()))
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        Some(Arc::new(NoGoal))
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.state.clone())
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        self.state = Some(state.to_vec());
        Ok(())
    }
}

struct NoGoal;

impl Goal for NoGoal {
    fn reward(&self, _: Value<'_>, _: Value<'_>) -> GoalResult<f64> {
        Err(ABSENT.into())
    }
}
