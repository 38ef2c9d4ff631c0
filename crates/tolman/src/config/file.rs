use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use tolman_env::Normalize;
use tolman_policy::Policy;
use tolman_train::games::SelfPlay;
use tolman_train::remote::WorkerSettings;
use toml::{Table, Value};

use super::agents::{AGENTS, SELF_PLAY};
use super::data::DATA;
use super::decode::{decode, keys_of};
use super::names::{check_keys, overlay};
use super::sweep::TUNE;
use super::tidy::{MAX_NESTING, into_table, nests_too_deep, tidy, too_deep};
use super::{
    AgentsConfig, Algo, CheckpointConfig, DataConfig, EnvConfig, EvalConfig, RunConfig, StopConfig,
};
use crate::{Error, Result};

/// The label under which policies and checkpoints keep their run file.
pub(super) const RUN_LABEL: &str = "tolman.run";
const MAX_BYTES: u64 = 1 << 20;
/// What `store_episodes = true` stands for.
const USUAL_EPISODES: i64 = 100;

/// A run's settings as text gives them: a preset or a file, and changes on top. Nothing is checked
/// until [`resolve`](Self::resolve).
#[derive(Clone, Debug, PartialEq)]
pub struct RunFile(pub(crate) Table);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    algo: String,
    env: String,
    env_kwargs: Option<Table>,
    data: Option<Table>,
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
    workers: Option<WorkerSettings>,
    agents: Option<AgentsConfig>,
    self_play: Option<SelfPlay>,
}

impl RunFile {
    /// The tuned settings for the pair if there are any, else the defaults.
    pub fn preset(algo: &str, env: &str) -> Self {
        let mut table = super::presets::find(algo, env).cloned().unwrap_or_default();
        table.extend([("algo".into(), algo.into()), ("env".into(), env.into())]);
        Self::new(table)
    }

    /// Reads a TOML file of up to 1 MiB, in UTF-8 or, with a byte order mark, UTF-16. A relative
    /// path of its data or of a player starts in its own folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let mut file = Self::read_with(path.as_ref(), Self::parse)?;
        file.find_players_beside(path.as_ref())?;
        file.find_data_beside(path.as_ref()).map(|()| file)
    }

    pub(super) fn read_with(path: &Path, parse: impl FnOnce(&str) -> Result<Self>) -> Result<Self> {
        let mut bytes = Vec::new();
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
        parse(&text).map_err(|error| invalid(&error))
    }

    /// Reads TOML text that nests at most 32 levels deep. Names may have any letter case, and
    /// spaces around them.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            // The parser has a limit of its own, a little above ours.
            if nests_too_deep(text) {
                return too_deep();
            }
            let line = error
                .span()
                .and_then(|span| text.get(..span.start))
                .map_or(1, |before| before.split('\n').count());
            let shown: String =
                text.lines().nth(line - 1).unwrap_or("").trim().chars().take(80).collect();
            Error::Setting(format!("invalid TOML on line {line}, {shown:?}: {}", error.message()))
        })?;
        Self::tidied(table)
    }

    pub(crate) fn tidied(table: Table) -> Result<Self> {
        Ok(Self::new(into_table(tidy(table.into())?)))
    }

    /// The run file that a policy keeps, if it came from a [`RunConfig`].
    pub(crate) fn of_policy(policy: &Policy) -> Result<Option<Self>> {
        policy.origin().labels.get(RUN_LABEL).map(|text| Self::parse(text)).transpose()
    }

    pub(super) fn new(mut table: Table) -> Self {
        if let Some(&Value::Boolean(on)) = table.get("normalize") {
            table["normalize"] =
                Table::from_iter([("obs".into(), on.into()), ("reward".into(), on.into())]).into();
        }
        if let Some(eval @ Value::Boolean(true)) = table.get_mut("eval") {
            *eval = Table::new().into();
        }
        for (section, key) in [
            ("policy", "batch_renorm"),
            ("params", "fine_tuning"),
            ("params", "curiosity"),
            ("params", "vtrace"),
        ] {
            let switch = table.get_mut(section).and_then(|table| table.get_mut(key));
            if let Some(switch @ Value::Boolean(true)) = switch {
                *switch = Table::new().into();
            }
        }
        if let Some(count @ (Value::Integer(_) | Value::Float(_))) = table.get_mut("workers") {
            *count = Table::from_iter([("count".into(), count.clone())]).into();
        }
        let stored = table.get_mut("checkpoint").and_then(|table| table.get_mut("store_episodes"));
        if let Some(count @ Value::Boolean(true)) = stored {
            *count = USUAL_EPISODES.into();
        }
        Self::read_self_play_switch(&mut table);
        Self(table)
    }

    /// Its `[agents]` and `[self_play]`, whatever else it holds or lacks.
    pub(crate) fn games(mut self) -> Result<(Option<AgentsConfig>, Option<SelfPlay>)> {
        let agents = self.0.remove(AGENTS).map(|table| decode(table, AGENTS)).transpose()?;
        Ok((agents, self.0.remove(SELF_PLAY).map(|table| decode(table, SELF_PLAY)).transpose()?))
    }

    /// Sets a dotted key, such as `params.gamma`, to a TOML value. Other text is taken as a string.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let text = value.trim();
        // TOML has no `.9` or `True`, but people type them.
        let number = || text.parse().ok().filter(|_| text.contains('.')).map(Value::Float);
        let flag = || text.to_lowercase().parse().ok().map(Value::Boolean);
        let value = text.parse().ok().or_else(number).or_else(flag).unwrap_or_else(|| text.into());
        // Past the limit, the rest of the key stays one name, and is refused all the same.
        let nest = |inner, name: &str| Table::from_iter([(name.into(), inner)]).into();
        let path: Vec<_> = key.splitn(MAX_NESTING + 2, '.').collect();
        let mut change = tidy(path.iter().copied().rev().fold(value, nest))?;

        let mut names = Vec::new();
        for _ in 1..path.len() {
            let (name, inner) = into_table(change).into_iter().next().expect("it was just nested");
            change = inner;
            names.push(name);
        }
        let mut root = std::mem::take(&mut self.0);
        let table = names.into_iter().fold(&mut root, |table, name| {
            let entry = table.entry(&name).or_insert(Value::Boolean(false));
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
        overlay(table, into_table(change));
        *self = Self::new(root);
        Ok(())
    }

    /// A log's columns come in any units, and their statistics are known before the first update.
    fn normalize_unless_told(&mut self) {
        let mut normalize = Table::from_iter([("obs".into(), true.into())]);
        if let Value::Table(given) = self.0.entry("normalize").or_insert(Table::new().into()) {
            overlay(&mut normalize, std::mem::take(given));
            *given = normalize;
        }
    }

    /// Checks every key and type, and fills in the defaults.
    pub fn resolve(mut self) -> Result<RunConfig> {
        if self.0.contains_key(TUNE) {
            return Err(Error::Setting(format!(
                "a file with [{TUNE}] describes many runs: give it to `tolman tune`"
            )));
        }
        self.follow_recipe(None)?;
        if let Some(name) = self.0.get("algo").and_then(Value::as_str) {
            let algo = Algo::named(name)?;
            let top = keys_of::<Keys>(&[]).expect("it is a struct");
            let sections = [vec![("", top.to_vec())], algo.sections(), vec![DataConfig::section()]];
            check_keys(&self.0, &sections.concat())?;
            if algo.is_offline() {
                self.normalize_unless_told();
            }
        }
        if self.0.contains_key(DATA) {
            self.0.entry("env").or_insert("".into());
        }
        let names_eval = self.0.contains_key("eval");
        let keys: Keys = decode(Value::Table(self.0), "")?;
        let algo = Algo::named(&keys.algo)?
            .changed(keys.params.unwrap_or_default(), [keys.policy, keys.replay])?;
        let defaults = RunConfig::new(algo, EnvConfig::with_kwargs(keys.env, keys.env_kwargs));
        let mut config = RunConfig {
            steps: keys.steps.unwrap_or(defaults.steps),
            data: keys.data.map(DataConfig::of_table).transpose()?,
            seed: keys.seed,
            n_envs: keys.n_envs.unwrap_or(defaults.n_envs),
            frame_stack: keys.frame_stack.unwrap_or(defaults.frame_stack),
            normalize: keys.normalize.unwrap_or_default(),
            eval: keys.eval,
            checkpoint: keys.checkpoint.unwrap_or_default(),
            stop: keys.stop.unwrap_or_default(),
            workers: keys.workers,
            agents: keys.agents,
            self_play: keys.self_play,
            ..defaults
        };
        config.never_evaluates = names_eval && config.eval.is_none() && config.is_game();
        Ok(config)
    }
}
