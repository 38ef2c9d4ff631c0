//! The settings of a run, which decide its curve and that curve's label.

use std::path::Path;
use std::{fs, io};

use toml::{Table, Value};

use crate::{Error, Result};

pub(super) const RUN_FILE: &str = "run.toml";
/// Names the weights that a run began with, unless they were fresh.
const STARTED_FROM: &str = "started_from.txt";

/// A run file but for its seed.
#[derive(PartialEq)]
pub(super) struct Settings {
    /// The algorithm and the environment.
    name: String,
    table: Table,
}

impl Settings {
    /// The environment's name, whichever library runs it.
    pub(super) fn task(&self) -> Option<&str> {
        let name = self.table.get("env")?.as_str()?;
        name.rsplit(':').next()
    }

    /// Also returns any seed. `None` if the folder has no run file.
    pub(super) fn read(folder: &Path) -> Result<Option<(Self, Option<String>)>> {
        let path = folder.join(RUN_FILE);
        let Some(text) = read_if_there(&path)? else { return Ok(None) };
        let mut table: Table = text.parse().map_err(|cause| Error::read(&path, cause))?;
        let seed = table.get("seed").map(brief);
        // When a run saves cannot change its results.
        table.retain(|key, _| key != "seed" && key != "checkpoint");
        if let Some(source) = read_if_there(&folder.join(STARTED_FROM))? {
            table.insert("init".into(), source.trim_end().into());
        }
        let name = |key| {
            let name = table.get(key).and_then(Value::as_str);
            name.ok_or_else(|| Error::read(&path, format!("it names no `{key}`")))
        };
        Ok(Some((Self { name: format!("{} {}", name("algo")?, name("env")?), table }, seed)))
    }

    /// The name, and the settings that tell this from the others of that name. Between algorithms
    /// or environments nearly every setting differs, and the name is enough.
    pub(super) fn label(&self, all: &[&Self]) -> String {
        let namesakes = all.iter().filter(|other| other.name == self.name);
        let others: Vec<_> = namesakes.map(|other| &other.table).collect();
        let mut parts = vec![self.name.clone()];
        list_differences(&self.table, &others, "", &mut parts);
        parts.join(", ")
    }
}

fn read_if_there(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|cause| Error::read(path, cause)),
    }
}

fn list_differences(own: &Table, others: &[&Table], prefix: &str, parts: &mut Vec<String>) {
    for (key, value) in own {
        let tables: Option<Vec<_>> =
            others.iter().map(|other| other.get(key)?.as_table()).collect();
        if let (Value::Table(inner), Some(tables)) = (value, tables) {
            // An algorithm's own settings are well known by their bare names.
            let prefix = if key == "params" { prefix.into() } else { format!("{prefix}{key}.") };
            list_differences(inner, &tables, &prefix, parts);
        } else if others.iter().any(|other| other.get(key) != Some(value)) {
            parts.push(format!("{prefix}{key}={}", brief(value)));
        }
    }
}

fn brief(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Table(table) => {
            let pairs = table.iter().map(|(key, value)| format!("{key}={}", brief(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
