//! Turns TOML values into settings. Unlike `toml`'s own deserializer, this one takes `1e6` for a
//! count, refuses unknown keys in any struct, and says in a run file's words what a value must be.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Unexpected, Visitor,
};
use toml::{Table, Value};

use super::mistake::{Mistake, Problem};
use super::tidy::into_table;
use crate::Result;

/// TOML has no null, so this or `false` turns an optional setting off.
pub(super) const NONE: &str = "none";

/// Decodes the value of the key `path`, which is empty for a whole file.
pub(crate) fn decode<T: DeserializeOwned>(value: Value, path: &str) -> Result<T> {
    try_decode(value).map_err(|mistake| mistake.under(path))
}

/// Decodes a value, and leaves it to the caller to say where it came from.
pub(super) fn try_decode<T: DeserializeOwned>(value: Value) -> Result<T, Mistake> {
    Ok(serde_path_to_error::deserialize(Decoder(value))?)
}

/// The keys that a struct of settings takes, or those of the struct that `path` leads to within it.
/// None if that is no struct.
pub(super) fn keys_of<T: DeserializeOwned>(path: &[&str]) -> Option<&'static [&'static str]> {
    // Serde tells them only when it meets one that it does not know.
    let nest = |inner, key: &&str| Table::from_iter([((*key).into(), inner)]).into();
    let probe = path.iter().chain(&[""]).rev().fold(Value::Integer(0), nest);
    try_decode::<T>(probe).err()?.problem.known_keys
}

struct Decoder(Value);

impl Decoder {
    fn refuse<T>(&self, wanted: &str) -> Result<T, Problem> {
        let found = match self.0 {
            Value::String(ref text) => Unexpected::Str(text),
            Value::Integer(number) => Unexpected::Signed(number),
            Value::Float(number) => Unexpected::Float(number),
            Value::Boolean(flag) => Unexpected::Bool(flag),
            Value::Datetime(_) => Unexpected::Other("a date"),
            Value::Array(_) => Unexpected::Seq,
            Value::Table(_) => Unexpected::Map,
        };
        Err(Problem::invalid_type(found, &wanted))
    }

    /// Refuses anything but a table with `known` keys, whether or not the type itself would.
    fn expect_keys(&self, known: &'static [&'static str]) -> Result<(), Problem> {
        match &self.0 {
            Value::Table(table) => match table.keys().find(|key| !known.contains(&key.as_str())) {
                Some(key) => Err(Problem::unknown_key(key, known)),
                None => Ok(()),
            },
            Value::Array(_) => Err(Problem::invalid_type(Unexpected::Other("a list"), &"a table")),
            _ => self.refuse("a table"),
        }
    }

    fn whole_number<T: TryFrom<i128>>(&self, wanted: &str) -> Result<T, Problem> {
        const EXACT: f64 = (1u64 << 53) as f64;
        let number = match self.0 {
            Value::Integer(number) => Some(number.into()),
            Value::Float(x) if x.fract() == 0.0 && x.abs() <= EXACT => Some(x as i128),
            // TOML's integers end at 2⁶³, so the largest seeds are written as text.
            Value::String(ref text) => text.parse::<u64>().ok().map(i128::from),
            _ => None,
        };
        number.and_then(|number| T::try_from(number).ok()).map_or_else(|| self.refuse(wanted), Ok)
    }
}

/// Methods that pass on the values of one pattern, and refuse any other.
macro_rules! only {
    ($($method:ident: $pattern:pat, $wanted:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            match self.0 {
                $pattern => self.deserialize_any(visitor),
                _ => self.refuse($wanted),
            }
        }
    )*};
}

/// Methods for the types of integer.
macro_rules! whole_numbers {
    ($($method:ident: $visit:ident, $wanted:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.whole_number($wanted)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.0 {
            Value::String(text) => visitor.visit_string(text),
            Value::Integer(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Boolean(flag) => visitor.visit_bool(flag),
            Value::Datetime(_) => Err(Problem::invalid_type(Unexpected::Other("a date"), &visitor)),
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Decoder)).deserialize_any(visitor)
            }
            Value::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| (key, Decoder(value)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
        }
    }

    only! {
        deserialize_bool: Value::Boolean(_), "true or false";
        deserialize_f32: Value::Float(_) | Value::Integer(_), "a number";
        deserialize_f64: Value::Float(_) | Value::Integer(_), "a number";
        deserialize_seq: Value::Array(_), "a list";
    }

    whole_numbers! {
        deserialize_u8: visit_u8, "a whole number from 0 to 255";
        deserialize_u16: visit_u16, "a whole number from 0 to 65535";
        deserialize_u32: visit_u32, "a whole number from 0 to 4294967295";
        deserialize_u64: visit_u64, "a whole number from 0 up";
        deserialize_i8: visit_i8, "a whole number from -128 to 127";
        deserialize_i16: visit_i16, "a whole number from -32768 to 32767";
        deserialize_i32: visit_i32, "a whole number from -2147483648 to 2147483647";
        deserialize_i64: visit_i64, "a whole number";
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let is_none = self.0.as_str().is_some_and(|text| text.eq_ignore_ascii_case(NONE));
        if is_none || self.0 == Value::Boolean(false) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    /// `()` stands for a table that takes no keys.
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.expect_keys(&[])?;
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        known: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if let Value::Table(table) = &self.0
            && table.len() == 1
        {
            let entries = into_table(self.0).into_iter().map(|(key, value)| (key, Decoder(value)));
            return visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries)));
        }
        let Some(typed) = self.0.as_str() else { return self.refuse("a name in quotes") };
        let letters = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        let meant = known.iter().find(|name| letters(name) == letters(typed));
        visitor.visit_enum(meant.unwrap_or(&typed).into_deserializer())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.expect_keys(known)?;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        i128 u128 char str string bytes byte_buf unit_struct tuple tuple_struct map identifier
        ignored_any
    }
}

impl IntoDeserializer<'_, Problem> for Decoder {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
