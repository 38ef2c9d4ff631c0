//! What can go wrong while logging.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a logging operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a log could not be opened or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to read or write a file or a folder.
    #[error("cannot log to {path}: {cause}")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// An existing file is not a log that can be continued. It is left untouched.
    #[error("cannot continue the log {path}: {reason}; repair it or move it away")]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and where.
        reason: String,
    },
    /// The columns asked of a monitor file, or the values given for them, do not fit.
    #[error("cannot log episodes: {0}")]
    Columns(String),
    /// The console refused a table.
    #[error("cannot print to the console: {0}")]
    Console(io::Error),
}

impl Error {
    /// Adds the path to an error. Readers report bad content as [`io::ErrorKind::InvalidData`].
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| {
            let path = path.to_owned();
            if cause.kind() == io::ErrorKind::InvalidData {
                let reason = cause.to_string();
                Self::Malformed { path, reason }
            } else {
                Self::Io { path, cause }
            }
        }
    }
}

/// An error that [`Error::at`] turns into [`Error::Malformed`].
pub(crate) fn malformed(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
