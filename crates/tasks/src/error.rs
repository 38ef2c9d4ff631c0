/// Why an environment could not be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// No task has this name.
    #[error("unknown task `{name}`; the tasks are: {}", known.join(", "))]
    #[non_exhaustive]
    UnknownTask { name: String, known: Vec<&'static str> },
    /// The task has no such option.
    #[error("{task} has no option `{name}`; its options are: {}", known.join(", "))]
    #[non_exhaustive]
    UnknownOption { task: &'static str, name: String, known: Vec<&'static str> },
    /// An option cannot take this value.
    #[error("the option `{name}` of {task} is {value}, but must be {allowed}")]
    #[non_exhaustive]
    BadOption { task: &'static str, name: &'static str, value: f64, allowed: &'static str },
    /// No game for several agents has this name.
    #[error("unknown game `{name}`; the games are: {}", known.join(", "))]
    #[non_exhaustive]
    UnknownGame { name: String, known: Vec<&'static str> },
    /// The game was given an option.
    #[error("{game} takes no options, but was given `{name}`")]
    #[non_exhaustive]
    NoOptions { game: &'static str, name: String },
    /// A probe's space is invalid.
    #[error(transparent)]
    Space(#[from] tolman_env::spaces::Error),
    /// A probe needs finite bounds.
    #[error("the bounds of {space} must be finite")]
    #[non_exhaustive]
    Unbounded { space: String },
}
