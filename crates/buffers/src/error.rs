use crate::ReplayKind;

/// The result of building or using a buffer.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a buffer cannot do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument cannot work.
    #[error("{0}")]
    Setting(String),
    /// The buffer holds nothing that it may draw.
    #[error("cannot sample yet: {0}")]
    TooEarly(String),
    /// A task's [`Goal`](tolman_spaces::Goal) could not judge a step.
    #[error("cannot judge a step against a hindsight goal: {0}")]
    Goal(Box<dyn std::error::Error + Send + Sync>),
    /// A file holds another kind of replay buffer than was asked for.
    #[error("{file} holds a buffer of the kind `{found}`, but `{expected}` is needed")]
    Kind {
        /// The file's path.
        file: String,
        /// The kind that was saved.
        found: ReplayKind,
        /// The kind that was asked for.
        expected: ReplayKind,
    },
    /// A value belongs to another space, or the buffer would not fit in memory.
    #[error(transparent)]
    Space(#[from] tolman_spaces::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
}
