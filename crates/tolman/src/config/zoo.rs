//! A task's entry in a YAML file of the RL Baselines3 Zoo.

use std::path::Path;

use serde_json::Value as Json;
use serde_saphyr::DuplicateKeyPolicy;
use toml::{Table, Value, toml};

use super::env::{KWARGS, bare};
use super::{EnvConfig, RunFile, table_of_json};
use crate::{Error, Result, sb3};

impl RunFile {
    /// Reads an environment's entry in a YAML file of the RL Baselines3 Zoo, of up to 1 MiB. As
    /// there, the entry `atari` covers every game, and `default` any other environment. The
    /// file's Python expressions are read as data, and never run.
    pub fn read_zoo(path: impl AsRef<Path>, algo: &str, env: &str) -> Result<Self> {
        Self::read_with(path.as_ref(), |text| {
            let mut entries = table_of_json(yaml(text)?);
            let env = EnvConfig::new(env);
            let id = bare(env.name()).trim_start_matches("envpool:");
            let is_game =
                id.starts_with("ALE/") || id.starts_with("ale:") || id.contains("NoFrameskip");
            let fallback = if is_game { "atari" } else { "default" };
            let Some(Value::Table(entry)) = entries.remove(id).or_else(|| entries.remove(fallback))
            else {
                let known = entries.keys().map(String::as_str);
                return Err(Error::Setting(super::names::unknown("entry", id, known)));
            };
            Self::tidied(translate(entry, &algo.trim().to_lowercase().replace('_', "-"), &env)?)
        })
    }
}

fn yaml(text: &str) -> Result<Json> {
    // Some of the Zoo's own entries repeat a key, which Python's reader allows.
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    let json = serde_saphyr::from_str_with_options(text, options);
    json.map_err(|error| Error::Setting(format!("invalid YAML: {error}")))
}

fn translate(mut entry: Table, algo: &str, env: &EnvConfig) -> Result<Table> {
    let mut file = toml! { algo = algo };
    let name = entry.remove("policy");
    let mut policy = sb3::policy_defaults(
        name.as_ref().and_then(Value::as_str).unwrap_or("MlpPolicy"),
        algo,
        None,
    )?;
    let (mut params, mut replay, mut noise, mut kwargs) = <(Table, Table, Table, Table)>::default();
    for (key, value) in entry {
        match key.as_str() {
            "n_timesteps" => _ = file.insert("steps".into(), value),
            "normalize" if value.is_bool() => _ = file.insert(key, value),
            "normalize" => _ = file.insert(key.clone(), dict(&key, value)?.into()),
            "n_envs" | "frame_stack" | "seed" => _ = file.insert(key, value),
            "policy_kwargs" => policy.extend(dict(&key, value)?),
            "replay_buffer_kwargs" => replay.extend(dict(&key, value)?),
            "env_kwargs" => kwargs.extend(dict(&key, value)?),
            "replay_buffer_class" if class_name(&value) == "HerReplayBuffer" => {
                replay.insert("kind".into(), "hindsight".into());
            }
            "noise_type" => _ = noise.insert("kind".into(), value),
            "noise_std" => _ = noise.insert("sigma".into(), value),
            "env_wrapper" => match value {
                Value::Array(all) => all.iter().try_for_each(|one| wrap(one, &mut kwargs))?,
                one => wrap(&one, &mut kwargs)?,
            },
            "callback" | "vec_env_wrapper" | "replay_buffer_class" => {
                return Err(lack(&key, &value));
            }
            // Each observation is always stored once.
            "optimize_memory_usage" => {}
            _ => _ = params.insert(key, line(&value).unwrap_or(value)),
        }
    }
    for key in ["activation_fn", "optimizer_class"] {
        policy.get_mut(key).into_iter().for_each(|class| *class = class_name(class).into());
    }
    sb3::take_memory(&mut policy)?;
    if !noise.is_empty() {
        params.insert("action_noise".into(), noise.into());
    }
    let prefix = if env.is_built_in() && kwargs.contains_key("time_feature") { "gym:" } else { "" };
    file.insert("env".into(), format!("{prefix}{}", env.name()).into());
    let tables = [("params", params), ("policy", policy), ("replay", replay), (KWARGS, kwargs)];
    let tables = tables.into_iter().filter(|(_, table)| !table.is_empty());
    file.extend(tables.map(|(name, table)| (name.into(), table.into())));
    Ok(file)
}

/// The schedule that `lin_3e-4` stands for.
fn line(value: &Value) -> Option<Value> {
    let start: f64 = value.as_str()?.strip_prefix("lin_")?.parse().ok()?;
    Some(toml! { start = start end = 0.0 }.into())
}

/// A class without its module.
fn class_name(value: &Value) -> &str {
    value.as_str().and_then(|path| path.rsplit('.').next()).unwrap_or_default()
}

/// Adds the options with which the command makes a wrapper.
fn wrap(wrapper: &Value, kwargs: &mut Table) -> Result<()> {
    let (class, options) = match wrapper.as_table().and_then(|table| table.iter().next()) {
        Some((class, options)) => (class.as_str().into(), dict(class, options.clone())?),
        None => (wrapper.clone(), Table::new()),
    };
    match class_name(&class) {
        "AtariWrapper" => _ = kwargs.insert("terminal_on_life_loss".into(), true.into()),
        "TimeFeatureWrapper" if options.is_empty() => {
            _ = kwargs.insert("time_feature".into(), true.into())
        }
        _ => return Err(lack("env_wrapper", wrapper)),
    }
    kwargs.extend(options);
    Ok(())
}

fn lack(key: &str, value: &Value) -> Error {
    Error::Setting(format!(
        "the command cannot make the {key} {value}; train from a Python script that makes it"
    ))
}

/// A mapping, or one that is written as Python's `dict(a=1)` or `{'a': 1}`.
fn dict(key: &str, value: Value) -> Result<Table> {
    let refuse = |value: &Value| {
        Error::Setting(format!("{key} must be a dict of plain values, not {value}"))
    };
    let text = match &value {
        Value::Table(table) => return Ok(table.clone()),
        Value::String(text) => text,
        _ => return Err(refuse(&value)),
    };
    // With other brackets and colons, Python's literals are YAML's flow style.
    let (mut flow, mut closers, mut quote) = (String::new(), Vec::new(), None);
    for letter in text.chars() {
        match letter {
            _ if quote.is_some() => {
                quote = quote.filter(|&open| open != letter);
                flow.push(letter);
            }
            '\'' | '"' => {
                quote = Some(letter);
                flow.push(letter);
            }
            '(' if flow.ends_with("dict") => {
                flow.replace_range(flow.len() - "dict".len().., "{");
                closers.push('}');
            }
            '(' => {
                flow.push('[');
                closers.push(']');
            }
            ')' => flow.push(closers.pop().ok_or_else(|| refuse(&value))?),
            '=' | ':' => flow += ": ",
            'e' if flow.ends_with(" Non") => flow.replace_range(flow.len() - "Non".len().., "null"),
            _ => flow.push(letter),
        }
    }
    yaml(&flow).ok().filter(Json::is_object).map(table_of_json).ok_or_else(|| refuse(&value))
}
