//! The zip's `data`: the model's attributes as JSON, with pickles for what JSON cannot hold.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use crate::error::{Fault, Result};
use crate::numpy;
use crate::pickle::{Object, Pickle};

const MAX_VALUES: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// The key under which the name stands of what is no plain data.
pub const OBJECT: &str = ":object:";
const PICKLE_KEY: &str = ":serialized:";

/// Named values, any of which may be pickled.
#[derive(Clone, Debug)]
pub struct Data(Map<String, Value>);

impl Data {
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(&standard_json(json)?).map(Self).map_err(Fault::damaged)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether there is such a value, other than `None` or an empty dict.
    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null() && *value != json!({}))
    }

    /// Shows a pickled value to `read`.
    pub fn unpickle<T>(&self, key: &str, read: impl FnOnce(Object<'_>) -> Result<T>) -> Result<T> {
        let unpickle = || {
            let text = self.pickle(key).ok_or_else(|| Fault::damaged("the pickle is missing"))?;
            let bytes = STANDARD.decode(text).map_err(Fault::damaged)?;
            read(Pickle::read(&mut &bytes[..])?.root())
        };
        unpickle().map_err(|fault| fault.within(key))
    }

    fn pickle(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.get(PICKLE_KEY)?.as_str()
    }

    /// A value as plain data. Anything else within it becomes a table with its name under [`OBJECT`].
    pub fn value(&self, key: &str) -> Result<Value> {
        match self.pickle(key) {
            Some(_) => self.unpickle(key, plain),
            None => Ok(self.0.get(key).cloned().unwrap_or_default()),
        }
    }

    /// A dict of settings.
    pub fn dict(&self, key: &str) -> Result<Self> {
        match self.value(key)? {
            Value::Object(map) if !map.contains_key(OBJECT) => Ok(Self(map)),
            Value::Null => Ok(Self(Map::new())),
            _ => Err(Fault::Damaged(format!("`{key}` is not a dict"))),
        }
    }

    pub fn is_pickled(&self, key: &str) -> bool {
        self.pickle(key).is_some()
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(&Value::Bool(flag)) => Ok(Some(flag.into())),
            Some(Value::Number(number)) => Ok(number.as_f64()),
            _ if self.pickle(key).is_some() => self.unpickle(key, numpy::number).map(Some),
            _ => Err(Fault::Damaged(format!("`{key}` is not a number"))),
        }
    }

    /// A value's truth in Python.
    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        let truth = self.number(key)?.is_some_and(|number| number != 0.0);
        Ok(if self.0.contains_key(key) { truth } else { default })
    }

    /// The name of a class in a [`dict`](Self::dict).
    pub fn name(&self, key: &str) -> Option<String> {
        let value = self.0.get(key).filter(|value| !value.is_null())?;
        Some(value[OBJECT].as_str().map_or_else(|| value.to_string(), String::from))
    }
}

pub fn plain(object: Object<'_>) -> Result<Value> {
    plain_within(object, 0, &mut (0..MAX_VALUES))
}

/// A pickle may refer to itself, or to one list very many times.
fn plain_within(object: Object<'_>, depth: usize, budget: &mut Range<usize>) -> Result<Value> {
    if budget.next().is_none() || depth > MAX_DEPTH {
        return Err(Fault::TooLarge(format!(
            "a setting has over {MAX_VALUES} values or {MAX_DEPTH} levels"
        )));
    }
    let mut inner = |object| plain_within(object, depth + 1, budget);
    if let Ok(items) = object.items() {
        return items.map(inner).collect();
    }
    if let Ok(entries) = object.entries() {
        let entry = |(key, value): (Object<'_>, _)| {
            let key = key.text().map_or_else(|_| key.name(), String::from);
            Ok((key, inner(value)?))
        };
        return entries.map(entry).collect::<Result<_>>().map(Value::Object);
    }
    let scalar = (object.bool().ok().map(Value::from))
        .or(object.integer().map(Value::from))
        .or(object.text().ok().map(Value::from))
        .or(object.is_none().then_some(Value::Null))
        .or_else(|| Some(numpy::number(object).ok()?.clamp(f64::MIN, f64::MAX).into()));
    Ok(scalar.unwrap_or_else(|| json!({ OBJECT: object.name() })))
}

/// Replaces the `NaN` and `Infinity` that Python writes, and counts the values on the way, since
/// each takes far more memory once parsed.
fn standard_json(mut rest: &[u8]) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(rest.len());
    let mut quoted = false;
    let mut values = 0;
    while let Some(&byte) = rest.first() {
        let (length, text): (usize, &[u8]) = match byte {
            b'\\' if rest.len() > 1 => (2, &rest[..2]),
            b'N' if !quoted && rest.starts_with(b"NaN") => (3, b"null"),
            b'I' if !quoted && rest.starts_with(b"Infinity") => (8, b"1e308"),
            _ => (1, &rest[..1]),
        };
        quoted ^= byte == b'"';
        values += usize::from(!quoted && matches!(byte, b',' | b'[' | b'{'));
        if values > MAX_VALUES {
            return Err(Fault::TooLarge(format!("the JSON has over {MAX_VALUES} values")));
        }
        json.extend_from_slice(text);
        rest = &rest[length..];
    }
    Ok(json)
}
