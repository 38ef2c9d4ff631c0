use crate::EnvError;

/// The result of building or stepping environments.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong with environments. `env` is an index in their vector.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// A setting or an argument cannot work.
    #[error("{0}")]
    Setting(String),
    /// A space is invalid, or a batch belongs to another space.
    #[error(transparent)]
    Space(#[from] tolman_spaces::Error),
    /// An environment returned an error.
    #[error("environment {env} failed: {cause}")]
    Failed { env: usize, cause: EnvError },
    /// An environment's observation is NaN, infinite or an unknown choice.
    #[error("environment {env} returned a bad observation: {cause}")]
    Observation { env: usize, cause: tolman_spaces::Error },
    /// An environment's reward is NaN, or too large for an `f32`.
    #[error("environment {env} returned the reward {reward:e}, which is not a finite f32")]
    Reward { env: usize, reward: f64 },
    /// A saved state does not fit these environments.
    #[error("the saved state of the environments is unusable: {0}")]
    State(String),
    /// The environments did not return to a saved state. They can still start new episodes.
    #[error("{0}")]
    NotRestored(String),
}

impl From<tolman_store::Error> for Error {
    fn from(error: tolman_store::Error) -> Self {
        Self::State(error.to_string())
    }
}
