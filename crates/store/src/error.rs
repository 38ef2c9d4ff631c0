use std::io;

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. `file` is its path, as text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The system refused to read the file.
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: io::Error },
    /// The system refused to write the file.
    #[error("cannot write {file}: {cause}")]
    Write { file: String, cause: io::Error },
    /// The file is in some other format.
    #[error("{file} is not a Tolman file")]
    Foreign { file: String },
    /// The file is a zip archive that holds no Tolman file, as Stable-Baselines3's models are.
    #[error(
        "{file} is a zip, not a Tolman file; `tolman import` converts a model of Stable-Baselines3"
    )]
    Zip { file: String },
    /// The file is a Tolman file of another kind.
    #[error("{file} is a {found} file, but a {expected} file is needed")]
    Kind { file: String, found: String, expected: String },
    /// The file comes from a later release.
    #[error("{file} has format version {found}, and this release reads versions up to {newest}")]
    Version { file: String, found: u32, newest: u32 },
    /// The file was cut short or altered, or its content makes no sense.
    #[error("{file} is damaged: {reason}")]
    Damaged { file: String, reason: String },
    /// A value could not be turned into MessagePack, or back.
    #[error("cannot convert a saved value: {0}")]
    Value(String),
}
