/// The result of building or using a space.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a space or a value. A `path` is the keys to a field, joined by dots.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The space describes nothing usable.
    #[error("invalid space{}: {reason}", at(path))]
    Space { path: String, reason: String },
    /// A Dict or Tuple has no such field.
    #[error("no field `{path}`; the fields there are: {known}")]
    MissingField { path: String, known: String },
    /// A value was read or written as something that its space is not.
    #[error("wrong value{}: {reason}", at(path))]
    Mismatch { path: String, reason: String },
    /// A value lies outside its space, or is not a number.
    #[error("element {index}{} is {value}, which is not {allowed}", at(path))]
    Outside { path: String, index: usize, value: f64, allowed: String },
    /// Something would not fit in this machine's memory.
    #[error("{what} would take {bytes} bytes, which is more memory than this machine has")]
    Memory { what: String, bytes: u128 },
    /// A transform cannot work with these settings.
    #[error("{0}")]
    Transform(String),
}

fn at(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!(" at `{path}`") }
}

/// Any error of an environment's own. `?` converts other errors to it, and `.into()` text.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// What the methods of an environment or a goal return.
pub type EnvResult<T = ()> = std::result::Result<T, EnvError>;
