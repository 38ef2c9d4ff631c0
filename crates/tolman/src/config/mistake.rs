//! What is wrong with a setting, and under which key.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};
use serde_path_to_error::Segment;

use super::names::unknown;
use crate::Error;

/// What is wrong with one value.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Problem {
    message: String,
    /// After an unknown key, the known ones.
    pub known_keys: Option<&'static [&'static str]>,
    /// An unknown key that was refused while it was being read, and so ends the path.
    read_key: Option<String>,
}

impl Problem {
    /// A table has a key that is not among the `known` ones.
    pub fn unknown_key(name: &str, known: &'static [&'static str]) -> Self {
        let message = unknown("key", name, known.iter().copied());
        Self { message, known_keys: Some(known), read_key: None }
    }
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), known_keys: None, read_key: None }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("found {found}, but it must be {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("value", name, known.iter().copied()))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self { read_key: Some(name.into()), ..Self::unknown_key(name, known) }
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("the key `{name}` is missing"))
    }
}

/// A problem, with its place in the value that was decoded.
pub(super) struct Mistake {
    path: Vec<Segment>,
    pub problem: Problem,
}

impl From<serde_path_to_error::Error<Problem>> for Mistake {
    fn from(error: serde_path_to_error::Error<Problem>) -> Self {
        let mut path = Vec::from_iter(error.path().iter().cloned());
        let problem = error.into_inner();
        // The message names an unknown key already, so the path ends at its table.
        path.pop_if(|last| {
            key_of(last).is_some_and(|key| Some(key) == problem.read_key.as_deref())
        });
        Self { path, problem }
    }
}

impl Mistake {
    /// The outermost key on the way to it.
    pub fn first_key(&self) -> Option<&str> {
        self.path.first().and_then(key_of)
    }

    /// The error for a value that a run file has under the key `root`, which is empty for a whole
    /// file.
    pub fn under(self, root: &str) -> Error {
        let mut path = root.to_owned();
        for segment in &self.path {
            let is_key = !matches!(segment, Segment::Seq { .. });
            let dot = if is_key && !path.is_empty() { "." } else { "" };
            path += &format!("{dot}{segment}");
        }
        let message = self.problem.message;
        Error::Setting(if path.is_empty() { message } else { format!("{path}: {message}") })
    }
}

fn key_of(segment: &Segment) -> Option<&str> {
    match segment {
        Segment::Map { key } => Some(key),
        _ => None,
    }
}
