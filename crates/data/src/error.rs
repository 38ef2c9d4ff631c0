//! What can go wrong, always with the file's path.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// Why a data set could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {file}: {cause}")]
    Read {
        /// The file's path.
        file: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A file could not be written.
    #[error("cannot write {file}: {cause}")]
    Write {
        /// The file's path.
        file: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A file does not hold what it should. The message begins with its path.
    #[error("{0}")]
    Invalid(String),
}

/// The result of reading or writing a data set.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { file: path.display().to_string(), cause }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { file: path.display().to_string(), cause }
    }

    pub(crate) fn invalid(path: &Path, reason: impl Display) -> Self {
        Self::Invalid(format!("{}: {reason}", path.display()))
    }
}
