//! Checks of settings, with errors that name the setting, its value and what is allowed.

use std::fmt::Debug;

use crate::{Error, Result};

/// An error unless `holds`.
pub fn that(holds: bool, name: &str, value: impl Debug, allowed: &str) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::Setting(format!("{name} is {value:?}, but must be {allowed}")))
}

/// From 0 to 1, both included.
pub fn fraction(name: &str, value: f64) -> Result<()> {
    that((0.0..=1.0).contains(&value), name, value, "from 0 to 1")
}

/// Within the range of an `f32`.
pub fn finite(name: &str, value: f64) -> Result<()> {
    that((value as f32).is_finite(), name, value, "a finite number")
}

/// Finite and 0 or more.
pub fn non_negative(name: &str, value: f64) -> Result<()> {
    finite(name, value)?;
    that(value >= 0.0, name, value, "0 or more")
}

/// Above 0. Infinity is allowed, to turn a limit off.
pub fn positive(name: &str, value: f64) -> Result<()> {
    that(value > 0.0, name, value, "above 0")
}

/// At least 1.
pub fn count(name: &str, value: u64) -> Result<()> {
    that(value > 0, name, value, "at least 1")
}
