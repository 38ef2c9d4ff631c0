//! The options that tasks take, and the values that each allows.

use crate::Error;

/// An option of a task.
pub(crate) struct TaskOption {
    pub name: &'static str,
    pub allowed: &'static str,
    pub allows: fn(f64) -> bool,
}

impl TaskOption {
    pub const fn real(name: &'static str) -> Self {
        Self { name, allowed: "a finite number", allows: f64::is_finite }
    }

    pub const fn flag(name: &'static str) -> Self {
        Self { name, allowed: "0 (false) or 1 (true)", allows: |x| x == 0.0 || x == 1.0 }
    }

    pub const fn chance(name: &'static str) -> Self {
        Self { name, allowed: "from 0 to 1", allows: |x| (0.0..=1.0).contains(&x) }
    }

    pub const fn count(name: &'static str) -> Self {
        Self { name, allowed: "a whole number from 1 up", allows: |x| x >= 1.0 && x.fract() == 0.0 }
    }

    /// Refuses a value that is not allowed, in the name of this task.
    pub fn check(&self, task: &'static str, value: f64) -> Result<(), Error> {
        let &Self { name, allowed, allows } = self;
        if allows(value) { Ok(()) } else { Err(Error::BadOption { task, name, value, allowed }) }
    }

    /// The last value given for this option.
    pub fn find(&self, given: &[(&str, f64)]) -> Option<f64> {
        given.iter().rfind(|(name, _)| *name == self.name).map(|&(_, value)| value)
    }
}
