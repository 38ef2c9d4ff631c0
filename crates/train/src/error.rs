/// The result of setting up or running training.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why training cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a call cannot work.
    #[error("{0}")]
    Setting(String),
    /// A loss, a gradient or a target is NaN or infinite.
    #[error("the {0} is not finite; a lower learning_rate or normalised rewards may help")]
    NotFinite(&'static str),
    /// Another error, with the number of steps that had been taken before it.
    #[error("after {steps} steps: {cause}")]
    #[non_exhaustive]
    During {
        /// The steps of all environments together.
        steps: u64,
        /// What went wrong.
        cause: Box<Error>,
    },
    /// A worker failed, or could not be reached.
    #[error("{0}")]
    Worker(tolman_env::EnvError),
    /// A callback, an algorithm or an encoder of the program's own failed.
    #[error("{0}")]
    Other(tolman_env::EnvError),
    /// A space does not fit.
    #[error(transparent)]
    Space(#[from] tolman_spaces::Error),
    /// An environment failed or misbehaved.
    #[error(transparent)]
    Env(#[from] tolman_env::Error),
    /// A buffer cannot be built or used.
    #[error(transparent)]
    Buffer(#[from] tolman_buffers::Error),
    /// The policy cannot be built or used.
    #[error(transparent)]
    Policy(tolman_policy::Error),
    /// A checkpoint could not be read or written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
    /// A log could not be written.
    #[error(transparent)]
    Log(#[from] tolman_log::Error),
}

impl From<tolman_policy::Error> for Error {
    fn from(error: tolman_policy::Error) -> Self {
        match error {
            tolman_policy::Error::NotFinite(what) => Self::NotFinite(what),
            other => Self::Policy(other),
        }
    }
}

impl Error {
    /// Any error or text, for a callback, an algorithm or an encoder of your own to return.
    pub fn other(cause: impl Into<tolman_env::EnvError>) -> Self {
        Self::Other(cause.into())
    }

    /// Whether an environment failed or misbehaved, which leaves the agent as it was before.
    pub fn is_of_environment(&self) -> bool {
        match self {
            Self::During { cause, .. } => cause.is_of_environment(),
            Self::Env(_) | Self::Worker(_) | Self::Buffer(tolman_buffers::Error::Goal(_)) => true,
            _ => false,
        }
    }

    pub(crate) fn during(steps: u64, cause: impl Into<Self>) -> Self {
        Self::During { steps, cause: Box::new(cause.into()) }
    }
}
