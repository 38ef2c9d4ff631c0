//! Turns TOML values into settings. Unlike `toml`'s own deserializer, this one takes `1e6` for a
//! count, names the whole key of a bad value, and suggests the nearest name for an unknown one.

use std::fmt::Display;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor};
use toml::{Table, Value};

use super::names::unknown;
use crate::{Error, Result};

/// Decodes the value of the key `path`, which is empty for a whole file.
pub(crate) fn decode<T: DeserializeOwned>(value: Value, path: &str) -> Result<T> {
    T::deserialize(At { value, path: path.into() }).map_err(|Problem { path, message, .. }| {
        Error::Setting(match path.filter(|path| !path.is_empty()) {
            Some(path) => format!("{path}: {message}"),
            None => message,
        })
    })
}

/// The keys that the type of a struct of settings takes.
pub(super) fn keys_of<T: DeserializeOwned>(_: &T) -> Vec<&'static str> {
    // Serde tells them only when it meets one that it does not know.
    let probe = Value::Table(Table::from_iter([(String::new(), 0.into())]));
    T::deserialize(At { value: probe, path: String::new() })
        .err()
        .map_or(Vec::new(), |problem| problem.known.to_vec())
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Problem {
    /// Set by the innermost value that the problem passes through.
    path: Option<String>,
    message: String,
    /// After an unknown key, the known ones.
    known: &'static [&'static str],
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self { path: None, message: message.to_string(), known: &[] }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u64" | "usize" => "a whole number from 0 up",
            "i64" => "a whole number",
            "f64" => "a number",
            "a boolean" => "true or false",
            "a sequence" => "a list",
            other if other.starts_with("struct ") => "a table",
            other if other.starts_with("enum ") => "a name in quotes",
            other => other,
        };
        Self::custom(format_args!("found {found}, but it must be {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("value", name, known.iter().copied()))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self { known, ..Self::custom(unknown("key", name, known.iter().copied())) }
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("the key `{name}` is missing"))
    }
}

struct At {
    value: Value,
    path: String,
}

impl At {
    fn whole_number<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        const EXACT: f64 = (1u64 << 53) as f64;
        let number = match &self.value {
            Value::Float(x) if x.fract() == 0.0 && x.abs() <= EXACT => visitor.visit_i64(*x as i64),
            // TOML's integers end at 2⁶³, so the largest seeds are written as text.
            Value::String(text) if let Ok(number) = text.parse() => visitor.visit_u64(number),
            _ => return de::Deserializer::deserialize_any(self, visitor),
        };
        located(number, self.path)
    }
}

fn located<T>(result: Result<T, Problem>, path: String) -> Result<T, Problem> {
    result.map_err(|problem| Problem { path: problem.path.or(Some(path)), ..problem })
}

impl<'de> de::Deserializer<'de> for At {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let Self { value, path } = self;
        let result = match value {
            Value::String(text) => visitor.visit_string(text),
            Value::Integer(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Boolean(flag) => visitor.visit_bool(flag),
            Value::Datetime(_) => {
                Err(de::Error::invalid_type(Unexpected::Other("a date"), &visitor))
            }
            Value::Array(items) => {
                let item = |(index, value)| At { value, path: format!("{path}[{index}]") };
                SeqDeserializer::new(items.into_iter().enumerate().map(item))
                    .deserialize_any(visitor)
            }
            Value::Table(table) => {
                let dot = if path.is_empty() { "" } else { "." };
                let entry = |(key, value): (String, Value)| {
                    let path = format!("{path}{dot}{key}");
                    (key, At { value, path })
                };
                MapDeserializer::new(table.into_iter().map(entry)).deserialize_any(visitor)
            }
        };
        located(result, path)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.whole_number(visitor)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.whole_number(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        // TOML has no null, so `false` or "none" turns an optional setting off.
        let is_none = self.value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("none"));
        if is_none || self.value == Value::Boolean(false) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        known: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let letters = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        match &self.value {
            Value::String(typed) => {
                let meant = known.iter().find(|name| letters(name) == letters(typed));
                located(
                    visitor.visit_enum(meant.unwrap_or(&&**typed).into_deserializer()),
                    self.path,
                )
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        // Serde would fill the fields from a list by their position.
        if self.value.is_array() {
            return located(
                Err(de::Error::invalid_type(Unexpected::Other("a list"), &visitor)),
                self.path,
            );
        }
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i128 u8 u16 u32 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Problem> for At {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
