use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use tolman_env::Normalize;
use toml::{Table, Value};

use super::algo::NAMED;
use super::decode::{decode, keys_of};
use super::env::bare;
use super::names::{check_keys, overlay};
use super::{Algo, CheckpointConfig, EnvConfig, EvalConfig, RunConfig, StopConfig};
use crate::{Error, Result};

const MAX_BYTES: u64 = 1 << 20;

/// A run's settings as text gives them: a preset or a file, and changes on top. Nothing is checked
/// until [`resolve`](Self::resolve).
#[derive(Clone, Debug, PartialEq)]
pub struct RunFile(Table);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    algo: String,
    env: String,
    env_kwargs: Option<Table>,
    steps: Option<u64>,
    seed: Option<u64>,
    n_envs: Option<usize>,
    frame_stack: Option<usize>,
    normalize: Option<Normalize>,
    params: Option<Table>,
    policy: Option<Table>,
    replay: Option<Table>,
    eval: Option<EvalConfig>,
    checkpoint: Option<CheckpointConfig>,
    stop: Option<StopConfig>,
}

fn preset_tables() -> impl Iterator<Item = (&'static str, Table)> {
    NAMED.iter().map(|named| {
        let parse = |text: &&str| text.parse::<Table>().expect("the presets are valid TOML");
        let written: Vec<_> = named.presets.iter().flat_map(parse).collect();
        // A preset for several environments names them all, with spaces between.
        let each = written
            .iter()
            .flat_map(|(envs, preset)| envs.split(' ').map(|env| (env.to_owned(), preset.clone())));
        (named.name, each.collect())
    })
}

/// Every pair of an algorithm and an environment that has tuned settings.
pub fn presets() -> impl Iterator<Item = (&'static str, String)> {
    preset_tables().flat_map(|(algo, table)| table.into_iter().map(move |(env, _)| (algo, env)))
}

impl RunFile {
    /// The tuned settings for the pair if there are any, else the defaults.
    pub fn preset(algo: &str, env: &str) -> Self {
        let presets = preset_tables().find(|(name, _)| name.eq_ignore_ascii_case(algo));
        let preset = presets.and_then(|(_, table)| table.get(bare(env))?.as_table().cloned());
        let mut table = preset.unwrap_or_default();
        table.extend([("algo".into(), algo.into()), ("env".into(), env.into())]);
        Self::new(table)
    }

    /// Reads a TOML file of up to 1 MiB, in UTF-8 or, with a byte order mark, UTF-16.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let invalid = |reason: &dyn std::fmt::Display| {
            Error::Setting(format!("{}: {reason}", path.display()))
        };
        if read.map_err(Error::io("read", path))? as u64 > MAX_BYTES {
            return Err(invalid(&"a run file may have at most 1 MiB"));
        }
        // Another encoding's letters do no harm in a comment, and no setting accepts what they
        // are replaced with.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Self::parse(&text).map_err(|error| invalid(&error))
    }

    /// Reads TOML text.
    pub fn parse(text: &str) -> Result<Self> {
        let table = text.parse().map_err(|error: toml::de::Error| {
            let line = error
                .span()
                .and_then(|span| text.get(..span.start))
                .map_or(1, |before| before.split('\n').count());
            let shown: String =
                text.lines().nth(line - 1).unwrap_or("").trim().chars().take(80).collect();
            Error::Setting(format!("invalid TOML on line {line}, {shown:?}: {}", error.message()))
        })?;
        Ok(Self::new(table))
    }

    fn new(mut table: Table) -> Self {
        if let Some(&Value::Boolean(on)) = table.get("normalize") {
            table["normalize"] =
                Table::from_iter([("obs".into(), on.into()), ("reward".into(), on.into())]).into();
        }
        Self(table)
    }

    /// Sets a dotted key, such as `params.gamma`, to a TOML value. Other text is taken as a string.
    pub fn set(&mut self, key: &str, value: &str) {
        let mut names: Vec<&str> = key.split('.').map(str::trim).collect();
        let last = names.pop().unwrap_or_default();
        let mut root = std::mem::take(&mut self.0);
        let table = names.into_iter().fold(&mut root, |table, name| {
            let entry = table.entry(name).or_insert(Value::Boolean(false));
            if !entry.is_table() {
                // One list of widths stands for both networks', and the other one's must stay.
                let kept =
                    if name == "net_arch" && entry.is_array() { &["pi", "vf"][..] } else { &[] };
                *entry = kept
                    .iter()
                    .map(|&key| (key.to_owned(), entry.clone()))
                    .collect::<Table>()
                    .into();
            }
            entry.as_table_mut().expect("it was just made a table")
        });
        let text = value.trim();
        // TOML has no `.9`, but people type it.
        let number = || text.parse().ok().filter(|_| text.contains('.')).map(Value::Float);
        let value = text.parse().ok().or_else(number).unwrap_or_else(|| text.into());
        overlay(table, Table::from_iter([(last.into(), value)]));
        *self = Self::new(root);
    }

    /// Checks every key and type, and fills in the defaults.
    pub fn resolve(self) -> Result<RunConfig> {
        if let Some(name) = self.0.get("algo").and_then(Value::as_str) {
            let sections = [vec![("", keys_of(&Keys::default()))], Algo::named(name)?.sections()];
            check_keys(&self.0, &sections.concat())?;
        }
        let keys: Keys = decode(Value::Table(self.0), "")?;
        let algo = Algo::named(&keys.algo)?
            .changed(keys.params.unwrap_or_default(), [keys.policy, keys.replay])?;
        let defaults = RunConfig::new(
            algo,
            EnvConfig { name: keys.env, kwargs: keys.env_kwargs.unwrap_or_default() },
        );
        Ok(RunConfig {
            steps: keys.steps.unwrap_or(defaults.steps),
            seed: keys.seed,
            n_envs: keys.n_envs.unwrap_or(defaults.n_envs),
            frame_stack: keys.frame_stack.unwrap_or(defaults.frame_stack),
            normalize: keys.normalize.unwrap_or_default(),
            eval: keys.eval,
            checkpoint: keys.checkpoint.unwrap_or_default(),
            stop: keys.stop.unwrap_or_default(),
            ..defaults
        })
    }
}
