//! The names in a run file: synonyms, and help with those that are misspelt or misplaced.

use toml::{Table, Value};

use crate::{Error, Result};

/// Keys that have two names. Setting one replaces the other.
const SYNONYMS: [[&str; 2]; 6] = [
    ["activation", "activation_fn"],
    ["obs", "norm_obs"],
    ["reward", "norm_reward"],
    ["vf", "qf"],
    ["critic_dropout", "dropout_rate"],
    ["critic_learning_rate", "qf_learning_rate"],
];

/// Replaces a table's entries with `changes`, under whichever name they have.
pub(super) fn overlay(table: &mut Table, changes: Table) {
    for synonym in
        SYNONYMS.iter().filter(|pair| pair.iter().any(|name| changes.contains_key(*name))).flatten()
    {
        table.remove(*synonym);
    }
    table.extend(changes);
}

/// Like [`overlay`], but a table that gives only some keys keeps the default's others.
pub(super) fn overlay_defaults(defaults: &mut Table, mut changes: Table) {
    for (key, change) in &mut changes {
        if let (Some(Value::Table(default)), Value::Table(change)) = (defaults.get_mut(key), change)
        {
            overlay(default, std::mem::take(change));
            *change = std::mem::take(default);
        }
    }
    overlay(defaults, changes);
}

/// A table of a run file, with its keys. The top level has the empty name.
pub(super) type Section = (&'static str, Vec<&'static str>);

/// Refuses a key that its section does not have, saying where it belongs if another section has it.
pub(super) fn check_keys(file: &Table, sections: &[Section]) -> Result<()> {
    for (name, known) in sections {
        let table = if name.is_empty() {
            Some(file)
        } else {
            file.get(*name).and_then(|value| value.as_table())
        };
        let Some(key) =
            table.into_iter().flat_map(Table::keys).find(|key| !known.contains(&key.as_str()))
        else {
            continue;
        };
        let problem = match sections.iter().find(|(_, keys)| keys.contains(&key.as_str())) {
            _ if key == "policy_kwargs" => "the keys of `policy_kwargs` belong in [policy]".into(),
            Some(("", _)) => format!("`{key}` belongs at the top level"),
            Some((home, _)) => format!("`{key}` belongs in [{home}], as `{home}.{key}`"),
            None => unknown("key", key, known.iter().copied()),
        };
        return Err(Error::Setting(if name.is_empty() {
            problem
        } else {
            format!("{name}: {problem}")
        }));
    }
    Ok(())
}

/// Says that `name` is no known `kind`, suggests the nearest of `known` and lists them all.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    // Longer text is no misspelling, and comparing it would be slow.
    let name: String = name.chars().take(64).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest.filter(|nearest| likeness(nearest) > 0.7) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None => ".".into(),
    };
    let valid = match known.is_empty() {
        true => "None is valid here".into(),
        false => format!("The valid ones are: {}", known.join(", ")),
    };
    format!("unknown {kind} `{}`{hint} {valid}", name.escape_debug())
}
