//! The algorithms and environments that a program has added to the built-in ones.

pub(super) mod algorithms;
pub(super) mod environments;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use algorithms::{Registered, register_algorithm};
pub use environments::{register_environment, register_game};

use crate::{Error, Result};

/// Values by name, for the whole process. Names that differ only in letter case are one name.
struct Registry<N, T> {
    /// What messages call a value.
    kind: &'static str,
    entries: Mutex<Vec<(N, T)>>,
}

impl<N: AsRef<str> + Clone, T: Clone> Registry<N, T> {
    const fn new(kind: &'static str) -> Self {
        Self { kind, entries: Mutex::new(Vec::new()) }
    }

    fn entries(&self) -> MutexGuard<'_, Vec<(N, T)>> {
        // No panic can leave the list half changed.
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(
        &self,
        name: N,
        value: T,
        mut built_in: impl Iterator<Item = &'static str>,
    ) -> Result<()> {
        let text = name.as_ref();
        let is_same = |other: &str| other.eq_ignore_ascii_case(text);
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
        let mut entries = self.entries();
        if !text.starts_with(|first: char| first.is_ascii_alphanumeric())
            || !text.chars().all(is_allowed)
        {
            let rule =
                "a name is a letter or a digit, and then any of those, `-`, `_`, `.` and `/`";
            return Err(self.refusal(text, rule));
        }
        if built_in.any(is_same) {
            return Err(self.refusal(text, "a built-in one has that name"));
        }
        if entries.iter().any(|(other, _)| is_same(other.as_ref())) {
            return Err(self.refusal(text, "that name is registered already"));
        }
        entries.push((name, value));
        Ok(())
    }

    fn refusal(&self, name: &str, reason: &str) -> Error {
        let kind = self.kind;
        let name = name.escape_debug();
        Error::Setting(format!("cannot register the {kind} `{name}`: {reason}"))
    }

    fn names(&self) -> Vec<N> {
        self.entries().iter().map(|(name, _)| name.clone()).collect()
    }

    fn find(&self, name: &str) -> Option<T> {
        let entries = self.entries();
        let found = entries.iter().find(|(own, _)| own.as_ref().eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.clone())
    }
}
