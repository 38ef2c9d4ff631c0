//! The named values that make up one row of a log.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One logged value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// A real number, which need not be finite.
    Real(f64),
    /// A whole number.
    Integer(i64),
    /// True or false.
    Bool(bool),
    /// Any text.
    Text(String),
}

impl Metric {
    /// The value as a number: a boolean is 0 or 1, and text is `None`.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Real(real) => Some(real),
            Self::Integer(integer) => Some(integer as f64),
            Self::Bool(flag) => Some(f64::from(flag)),
            Self::Text(_) => None,
        }
    }

    /// The value in JSON, where a number that is not finite is `null`.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Real(real) => (*real).into(),
            Self::Integer(integer) => (*integer).into(),
            Self::Bool(flag) => (*flag).into(),
            Self::Text(text) => text.as_str().into(),
        }
    }
}

impl From<f64> for Metric {
    fn from(real: f64) -> Self {
        Self::Real(real)
    }
}

/// Keeps the shortest decimal form, so `0.1_f32` is logged as 0.1, not 0.10000000149011612.
impl From<f32> for Metric {
    fn from(real: f32) -> Self {
        Self::Real(real.to_string().parse().unwrap_or(f64::from(real)))
    }
}

impl From<i64> for Metric {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl From<i32> for Metric {
    fn from(integer: i32) -> Self {
        Self::Integer(integer.into())
    }
}

impl From<u32> for Metric {
    fn from(count: u32) -> Self {
        Self::Integer(count.into())
    }
}

/// A number above `i64::MAX` becomes the nearest real.
impl From<u64> for Metric {
    fn from(count: u64) -> Self {
        i64::try_from(count).map_or(Self::Real(count as f64), Self::Integer)
    }
}

impl From<usize> for Metric {
    fn from(count: usize) -> Self {
        Self::from(count as u64)
    }
}

impl From<bool> for Metric {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<&str> for Metric {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Metric {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// Values sorted by key. The part of a key before `/`, as in `train/loss`, is its group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics(BTreeMap<Cow<'static, str>, Metric>);

impl Metrics {
    /// Sets `key` to `value`, replacing any earlier value.
    pub fn record(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Metric>) {
        self.0.insert(key.into(), value.into());
    }

    /// The value of `key`, if it was recorded.
    pub fn get(&self, key: &str) -> Option<&Metric> {
        self.0.get(key)
    }

    /// Every key and its value, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), value))
    }

    /// Whether nothing is recorded.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets every value.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Records every value of `other`, copying only the keys that are not static.
    pub(crate) fn merge(&mut self, other: &Self) {
        for (key, value) in &other.0 {
            self.record(key.clone(), value.clone());
        }
    }
}
