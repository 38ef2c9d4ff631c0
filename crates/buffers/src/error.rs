/// The result of building or using a buffer.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a buffer cannot do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument cannot work.
    #[error("{0}")]
    Setting(String),
    /// A value belongs to another space, or the buffer would not fit in memory.
    #[error(transparent)]
    Space(#[from] tolman_spaces::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] tolman_store::Error),
}
