use std::io;
use std::path::Path;

/// Why a model cannot be imported. `file` is the path of the zip or the pickle, as text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The system refused to read the file.
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: io::Error },
    /// The file was cut short or altered, or is something else.
    #[error("{file} is damaged, or not from Stable-Baselines3: {reason}")]
    Damaged { file: String, reason: String },
    /// The file uses something that has no equal in a Tolman policy.
    #[error("{file} uses {what}, which Tolman cannot convert")]
    Unsupported { file: String, what: String },
    /// The file is past one of the limits on size.
    #[error("{file} is too large to import: {reason}")]
    TooLarge { file: String, reason: String },
    /// The file is for another model.
    #[error("{file} does not fit the model: {reason}")]
    Mismatch { file: String, reason: String },
    /// Some tensors are not those of the model.
    #[error("the weights do not fit the model: {0}")]
    Weights(String),
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// An [`Error`] that does not know its file yet.
#[derive(Debug)]
pub(crate) enum Fault {
    Read(io::Error),
    Damaged(String),
    Unsupported(String),
    TooLarge(String),
    Mismatch(String),
}

impl Fault {
    pub fn damaged(reason: impl ToString) -> Self {
        Self::Damaged(reason.to_string())
    }

    /// Says which part of the file is damaged or too large.
    pub fn within(self, part: &str) -> Self {
        match self {
            Self::Damaged(reason) => Self::Damaged(format!("in `{part}`, {reason}")),
            Self::TooLarge(reason) => Self::TooLarge(format!("in `{part}`, {reason}")),
            other => other,
        }
    }

    /// For tensors that came of no file.
    pub fn of_weights(self) -> Error {
        Error::Weights(printable(&self.into_reason()))
    }

    /// For a file that is sound, and is being put into a model that may be another.
    pub fn into_mismatch(self) -> Self {
        Self::Mismatch(self.into_reason())
    }

    pub fn into_reason(self) -> String {
        match self {
            Self::Read(cause) => cause.to_string(),
            Self::Unsupported(what) => format!("there is {what}"),
            Self::Damaged(reason) | Self::TooLarge(reason) | Self::Mismatch(reason) => reason,
        }
    }

    pub fn of_file(self, path: &Path) -> Error {
        let file = path.display().to_string();
        match self {
            Self::Read(cause) => Error::Read { file, cause },
            Self::Damaged(reason) => Error::Damaged { file, reason: printable(&reason) },
            Self::Unsupported(what) => Error::Unsupported { file, what: printable(&what) },
            Self::TooLarge(reason) => Error::TooLarge { file, reason: printable(&reason) },
            Self::Mismatch(reason) => Error::Mismatch { file, reason: printable(&reason) },
        }
    }
}

/// Messages quote the file, which must not flood or steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars().take(1000).map(|c| if c.is_control() { '?' } else { c }).collect()
}
