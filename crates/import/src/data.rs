//! The zip's `data`: the model's attributes as JSON, with pickles for what JSON cannot hold.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use crate::error::{Fault, Result};
use crate::numpy;
use crate::pickle::{Object, Pickle};

const MAX_VALUES: usize = 100_000;
const PICKLE_KEY: &str = ":serialized:";

/// Named values, any of which may be pickled.
pub struct Data(Map<String, Value>);

impl Data {
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(&standard_json(json)?).map(Self).map_err(Fault::damaged)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether there is such a value, other than `None`.
    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null())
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

    /// A dict of settings. Of those that are pickled, all but numbers and `None` become names.
    pub fn dict(&self, key: &str) -> Result<Self> {
        match self.0.get(key) {
            Some(Value::Object(map)) if !map.contains_key(PICKLE_KEY) => Ok(Self(map.clone())),
            _ => self.unpickle(key, |dict| {
                let plain =
                    dict.entries()?.map(|(key, value)| Ok((key.text()?.into(), plain(value))));
                plain.collect::<Result<_>>().map(Self)
            }),
        }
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
        self.0.get(key).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    }
}

fn plain(object: Object<'_>) -> Value {
    match numpy::number(object) {
        Ok(number) => number.clamp(f64::MIN, f64::MAX).into(),
        Err(_) if object.is_none() => Value::Null,
        Err(_) => object.name().into(),
    }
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
