//! A run file with a search space, and the runs that are drawn from it.

use serde::Deserialize;
use tolman_spaces::{Rng, Stream};
use tolman_train::check;
use toml::{Table, Value};

use super::decode::decode;
use super::{EvalConfig, RunConfig, RunFile};
use crate::{Error, Result};

/// The table that makes a run file a sweep.
pub(super) const TUNE: &str = "tune";
const MAX_RUNS: usize = 10_000;
/// How often a trial is evaluated, unless the file has an `[eval]`.
const USUAL_EVALUATIONS: u64 = 10;

/// The runs of a sweep. They follow from the file's seed, which is 0 unless it gives one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// How to run them.
    pub settings: SweepSettings,
    /// The candidates, each with a seed of its own.
    pub trials: Vec<Trial>,
    /// Other seeds, to run the winner on.
    pub fresh_seeds: Vec<u64>,
}

/// One point of a search space.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// What was drawn: dotted keys, and values as TOML.
    pub changes: Vec<(String, String)>,
    /// The whole run.
    pub config: RunConfig,
}

/// A run file's `[tune]`, but for its `space`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SweepSettings {
    /// How many points are drawn.
    pub trials: usize,
    /// On how many fresh seeds the winner runs again.
    pub seeds: usize,
    /// The processors that each run has.
    pub cpus: usize,
    /// Whether trials that lag behind are stopped.
    pub early_stopping: bool,
    /// The steps before the first are. Without it, a fifth of the run.
    pub min_steps: Option<u64>,
    /// One trial in this many goes on there, and again at each such multiple of the steps.
    pub reduction_factor: u64,
}

impl Default for SweepSettings {
    fn default() -> Self {
        Self {
            trials: 20,
            seeds: 3,
            cpus: 1,
            early_stopping: true,
            min_steps: None,
            reduction_factor: 2,
        }
    }
}

impl SweepSettings {
    fn check(&self) -> Result<()> {
        for (name, count) in [("tune.trials", self.trials), ("tune.seeds", self.seeds)] {
            check::that(
                (1..=MAX_RUNS).contains(&count),
                name,
                count,
                &format!("from 1 to {MAX_RUNS}"),
            )?;
        }
        check::count("tune.cpus", self.cpus as u64)?;
        check::count("tune.min_steps", self.min_steps.unwrap_or(1))?;
        let factor = self.reduction_factor;
        Ok(check::that(factor >= 2, "tune.reduction_factor", factor, "at least 2")?)
    }
}

/// The values that one key can take.
enum Range {
    Uniform([f64; 2]),
    LogUniform([f64; 2]),
    Integer([i64; 2]),
    Choice(Vec<Value>),
}

const RANGES: &str = "{ uniform = [LOW, HIGH] }, { log_uniform = [LOW, HIGH] }, { integer = [LOW, HIGH] } or { choice = [..] }";

impl Range {
    /// None if `kind` names no range.
    fn read(path: &str, kind: &str, value: &Value) -> Result<Option<Self>> {
        let Value::Array(items) = value else { return Ok(None) };
        let refuse = |allowed| {
            Err(Error::Setting(format!("{path}.{kind} is {value}, but must be {allowed}")))
        };
        let range = match kind {
            "choice" => Self::Choice(items.clone()),
            "uniform" | "log_uniform" | "loguniform" | "integer" if items.len() != 2 => {
                return refuse("[LOW, HIGH]");
            }
            "uniform" => Self::Uniform(decode(value.clone(), path)?),
            "log_uniform" | "loguniform" => Self::LogUniform(decode(value.clone(), path)?),
            "integer" => Self::Integer(decode(value.clone(), path)?),
            _ => return Ok(None),
        };
        match range {
            Self::Choice(_) if items.is_empty() => refuse("a list of at least one value"),
            Self::LogUniform([low, _]) if low <= 0.0 => refuse("above 0"),
            Self::Uniform([low, high]) | Self::LogUniform([low, high])
                if !(0.0..f64::MAX).contains(&(high - low)) =>
            {
                refuse("finite, with the lower end first")
            }
            Self::Integer([low, high]) if low > high => {
                refuse("in order, with the lower end first")
            }
            range => Ok(Some(range)),
        }
    }

    fn draw(&self, rng: &mut Rng) -> Value {
        match *self {
            Self::Uniform([low, high]) => rng.uniform(low, high).into(),
            Self::LogUniform([low, high]) => {
                rng.uniform(low.ln(), high.ln()).exp().clamp(low, high).into()
            }
            Self::Integer([low, high]) => rng.integer(low, high).into(),
            Self::Choice(ref values) => values[rng.below(values.len())].clone(),
        }
    }
}

/// Collects the ranges under `key`, which is empty for the whole space.
fn find_ranges(key: &str, table: &Table, ranges: &mut Vec<(String, Range)>) -> Result<()> {
    for (name, value) in table {
        let key = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
        let path = format!("{TUNE}.space.{key}");
        let Some(inner) = value.as_table().filter(|inner| !inner.is_empty()) else {
            return Err(Error::Setting(format!(
                "{path} is {value}, but a setting's range must be {RANGES}"
            )));
        };
        let only = inner.iter().next().filter(|_| inner.len() == 1);
        match only.map_or(Ok(None), |(kind, value)| Range::read(&path, kind, value))? {
            Some(_) if key == "seed" => {
                return Err(Error::Setting(format!(
                    "{path}: every trial has its own seed already"
                )));
            }
            Some(range) => ranges.push((key, range)),
            None => find_ranges(&key, inner, ranges)?,
        }
    }
    Ok(())
}

impl RunFile {
    /// Draws the trials of a file with `[tune]`, and checks every key and type of each.
    pub fn sweep(mut self) -> Result<Sweep> {
        let mut tune: Table =
            self.0.remove(TUNE).map_or(Ok(Table::new()), |tune| decode(tune, TUNE))?;
        let space = tune.remove("space");
        let mut ranges = Vec::new();
        let settings: SweepSettings = decode(tune.into(), TUNE)?;
        settings.check()?;
        space
            .iter()
            .filter_map(Value::as_table)
            .try_for_each(|space| find_ranges("", space, &mut ranges))?;
        if ranges.is_empty() {
            return Err(Error::Setting(format!(
                "a sweep needs [{TUNE}.space], with a line such as params.learning_rate = {{ log_uniform = [1e-5, 1e-2] }}"
            )));
        }
        let seed = self.0.get("seed").map_or(Ok(0), |seed| decode(seed.clone(), "seed"))?;
        // Seeds of 53 bits survive JSON. With a stream each, trials do not depend on their number.
        let seed_of = |rng: &mut Rng| rng.next_u64() >> 11;
        let trial = |index| {
            let mut rng = Rng::stream(seed, Stream::General, index as u64);
            let seed = seed_of(&mut rng);
            let changes =
                ranges.iter().map(|(key, range)| (key.clone(), range.draw(&mut rng).to_string()));
            self.trial(changes.collect(), seed)
        };
        let mut rng = Rng::stream(seed, Stream::Evaluation, 0);
        Ok(Sweep {
            trials: (0..settings.trials).map(trial).collect::<Result<_>>()?,
            fresh_seeds: (0..settings.seeds).map(|_| seed_of(&mut rng)).collect(),
            settings,
        })
    }

    fn trial(&self, changes: Vec<(String, String)>, seed: u64) -> Result<Trial> {
        let mut file = self.clone();
        changes.iter().try_for_each(|(key, value)| file.set(key, value))?;
        let mut config = RunConfig { seed: Some(seed), ..file.resolve()? };
        if config.workers.is_some() {
            return Err(Error::Setting(
                "a sweep spreads whole runs, so it takes no [workers]".into(),
            ));
        }
        let every = config.steps.div_ceil(USUAL_EVALUATIONS);
        config.eval.get_or_insert(EvalConfig { every, ..EvalConfig::default() });
        Ok(Trial { changes, config })
    }
}
