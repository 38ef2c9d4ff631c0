//! Settings that come from another library or another algorithm.

use serde_json::Value as Json;
use toml::{Table, Value};

use super::tidy::into_table;
use super::{Algo, RunFile};
use crate::Result;

/// The same without its nulls, which stand for defaults.
pub(crate) fn table_of_json(json: Json) -> Table {
    value_of(json).map(into_table).unwrap_or_default()
}

fn value_of(json: Json) -> Option<Value> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(flag) => flag.into(),
        Json::String(text) => text.into(),
        Json::Number(number) if number.is_f64() => number.as_f64()?.into(),
        // TOML's integers end at 2⁶³.
        Json::Number(number) => {
            number.as_i64().map_or_else(|| number.to_string().into(), Value::from)
        }
        Json::Array(items) => Value::Array(items.into_iter().filter_map(value_of).collect()),
        Json::Object(entries) => {
            let entries = entries.into_iter().filter_map(|(key, own)| Some((key, value_of(own)?)));
            Value::Table(entries.collect())
        }
    })
}

impl RunFile {
    /// Takes the entries of `other`, and those of its tables one by one, but for the settings that
    /// this file's algorithm lacks.
    pub(crate) fn take_known(&mut self, other: Table) -> Result<()> {
        let algo = self.0.get("algo").and_then(Value::as_str).unwrap_or_default();
        let sections = Algo::named(algo)?.sections();
        for (name, value) in other {
            let Value::Table(mut entries) = value else {
                self.0.insert(name, value);
                continue;
            };
            if let Some((_, keys)) = sections.iter().find(|(section, _)| *section == name) {
                entries.retain(|key, _| keys.contains(&key));
            }
            if !entries.is_empty() {
                let mut own = self.0.remove(&name).map(into_table).unwrap_or_default();
                super::names::overlay(&mut own, entries);
                self.0.insert(name, own.into());
            }
        }
        Ok(())
    }
}
