use std::fmt::Display;
use std::path::Path;

/// The result of plotting or recording.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a picture could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument cannot work.
    #[error("{0}")]
    Setting(String),
    /// A folder, a log or a run file is missing or makes no sense.
    #[error("cannot read {path}: {reason}")]
    Read {
        /// Its path, as text.
        path: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The environment draws nothing.
    #[error("the environment has no picture to record: its `render` returns nothing")]
    NoPicture,
    /// Drawing or encoding failed.
    #[error("cannot make the picture: {0}")]
    Encode(String),
    /// The file could not be written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
    /// The environment failed or misbehaved.
    #[error(transparent)]
    Env(#[from] tolman_env::Error),
    /// The policy could not act.
    #[error(transparent)]
    Policy(#[from] tolman_policy::Error),
    /// The policy does not fit the environment, or playing failed.
    #[error(transparent)]
    Train(#[from] tolman_train::Error),
}

impl Error {
    pub(crate) fn read(path: &Path, reason: impl Display) -> Self {
        Self::Read { path: path.display().to_string(), reason: reason.to_string() }
    }

    pub(crate) fn encode(cause: impl Display) -> Self {
        Self::Encode(cause.to_string())
    }
}
