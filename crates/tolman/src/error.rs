use std::io;
use std::path::{Path, PathBuf};

/// The result of anything that Tolman does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of Tolman's. `?` converts those of the other crates.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A run file or a setting is wrong.
    #[error("{0}")]
    Setting(String),
    /// A run folder is taken, in use or not a run's.
    #[error("{0}")]
    Folder(String),
    /// The system refused something.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A built-in environment could not be made.
    #[error(transparent)]
    Task(#[from] tolman_tasks::Error),
    /// A file of Stable-Baselines3 could not be used.
    #[error(transparent)]
    Import(#[from] tolman_import::Error),
    /// Recorded episodes could not be read or written.
    #[error(transparent)]
    Data(#[from] tolman_data::Error),
    /// Training, or one of the parts that it is made of, failed.
    #[error(transparent)]
    Train(tolman_train::Error),
}

impl From<tolman_train::Error> for Error {
    /// A wrong setting is a [`Setting`](Self::Setting), whichever part refused it.
    fn from(error: tolman_train::Error) -> Self {
        use tolman_train::Error::{Buffer, Env, Policy, Setting};
        match error {
            Setting(text)
            | Env(tolman_env::Error::Setting(text))
            | Buffer(tolman_buffers::Error::Setting(text))
            | Policy(tolman_policy::Error::Setting(text)) => Self::Setting(text),
            other => Self::Train(other),
        }
    }
}

impl Error {
    /// Whether a file could not be written for want of room, which no setting is to blame for.
    pub fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        use tolman_train::Error::{File, Log};
        let (Self::Io { cause, .. }
        | Self::Train(
            File(tolman_store::Error::Write { cause, .. })
            | Log(tolman_log::Error::Io { cause, .. }),
        )) = self
        else {
            return false;
        };
        matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge)
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}

macro_rules! through_train {
    ($($error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                tolman_train::Error::from(error).into()
            }
        }
    )*};
}

through_train!(
    tolman_buffers::Error,
    tolman_env::Error,
    tolman_log::Error,
    tolman_policy::Error,
    tolman_spaces::Error,
    tolman_store::Error
);
