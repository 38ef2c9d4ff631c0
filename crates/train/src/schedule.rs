use std::fmt;
use std::sync::Arc;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Result, check};

/// A setting that may change over a run. In a run file, a number, `{ start, end }` or a list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Schedule {
    /// The same throughout.
    Constant(f64),
    /// A straight line from `start` to `end`, which then holds.
    Linear {
        /// The value at the first step.
        start: f64,
        /// The final value.
        end: f64,
        /// The share of the run after which it is reached.
        end_fraction: f64,
    },
    /// Values at even intervals from the first step to the last, joined by straight lines.
    Table(Vec<f64>),
    /// What a function says. Files hold another schedule in its place.
    Asked(Asked),
}

/// See [`Schedule::ask_first`].
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Asked {
    otherwise: Box<Schedule>,
    #[serde(skip)]
    ask: Arc<dyn Fn(f64) -> Option<f64> + Send + Sync>,
}

impl fmt::Debug for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Asked").field(&self.otherwise).finish()
    }
}

impl PartialEq for Asked {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ask, &other.ask) && self.otherwise == other.otherwise
    }
}

impl Schedule {
    /// A straight line over the whole run.
    pub fn linear(start: f64, end: f64) -> Self {
        Self::Linear { start, end, end_fraction: 1.0 }
    }

    /// From now on gives what `ask` says for the share of the run that is done, if it says anything.
    pub fn ask_first(&mut self, ask: impl Fn(f64) -> Option<f64> + Send + Sync + 'static) {
        *self = Self::Asked(Asked { otherwise: Box::new(self.clone()), ask: Arc::new(ask) });
    }

    /// The value when this share of the run is done. It never leaves the range of its ends.
    pub fn at(&self, progress: f64) -> f64 {
        match *self {
            Self::Constant(value) => value,
            Self::Asked(Asked { ref otherwise, ref ask }) => {
                ask(progress).unwrap_or_else(|| otherwise.at(progress))
            }
            Self::Table(ref values) => {
                let place = progress.clamp(0.0, 1.0) * values.len().saturating_sub(1) as f64;
                let value = |index: f64| values.get(index as usize).copied().unwrap_or(f64::NAN);
                let before = value(place.floor());
                let after = value(place.ceil());
                before + (after - before) * place.fract()
            }
            Self::Linear { end, end_fraction, .. } if progress >= end_fraction => end,
            Self::Linear { start, end, end_fraction } => {
                start + (end - start) * progress.max(0.0) / end_fraction
            }
        }
    }

    /// Applies a check from [`check`] to every value that the schedule can take.
    pub fn check(&self, name: &str, check: fn(&str, f64) -> Result<()>) -> Result<()> {
        match *self {
            Self::Constant(value) => check(name, value),
            Self::Asked(ref asked) => asked.otherwise.check(name, check),
            Self::Table(ref values) => {
                check::that(values.len() >= 2, name, values, "a list of at least two numbers")?;
                values.iter().try_for_each(|&value| check(&format!("a value of {name}"), value))
            }
            Self::Linear { start, end, end_fraction } => {
                check(&format!("{name}.start"), start)?;
                check(&format!("{name}.end"), end)?;
                check::fraction(&format!("{name}.end_fraction"), end_fraction)
            }
        }
    }
}

impl From<f64> for Schedule {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

// By hand, because an untagged enum would hide which key was wrong.
impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyForm)
    }
}

struct AnyForm;

impl<'de> Visitor<'de> for AnyForm {
    type Value = Schedule;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, { start, end } or a list")
    }

    fn visit_f64<E>(self, value: f64) -> Result<Schedule, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Schedule, E> {
        Ok((value as f64).into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Schedule, E> {
        Ok((value as f64).into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Schedule, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Schedule::Table)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Schedule, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Line {
            start: f64,
            end: f64,
            end_fraction: Option<f64>,
        }
        let Line { start, end, end_fraction } = Line::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Schedule::Linear { start, end, end_fraction: end_fraction.unwrap_or(1.0) })
    }
}
