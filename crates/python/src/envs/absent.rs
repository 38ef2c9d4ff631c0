use std::sync::Arc;

use tolman::env::{EnvResult, Goal, Layout, Value};
use tolman::train::remote::PlaceholderEnv;

const ABSENT: &str = "the model has no environment: give one to `load` or to `set_env`";

/// Stands in for the environments of a model that was loaded without any.
pub(crate) fn no_envs(layouts: [&Layout; 2], n_envs: usize) -> PlaceholderEnv {
    PlaceholderEnv::new(layouts, n_envs, Some(Arc::new(NoGoal)), ABSENT)
}

struct NoGoal;

impl Goal for NoGoal {
    fn reward(&self, _: Value<'_>, _: Value<'_>) -> EnvResult<f64> {
        Err(ABSENT.into())
    }
}
