//! Data sets that a command is pointed at.

use std::path::Path;

use serde_json::Value;
use tolman::prelude::*;
use tolman::{Error, RunFile};

/// The data at a path, if that is a log, a Minari data set or a run file that names some.
pub(crate) fn open(path: &Path, changes: &[(String, String)]) -> tolman::Result<Option<Dataset>> {
    let mut file = RunFile::parse("")?;
    if path.extension().is_some_and(|own| own.eq_ignore_ascii_case("toml")) {
        file = RunFile::read(path)?;
    } else if tolman::data::is_log_or_minari(path) {
        file.set_data(path)?;
    } else if changes.is_empty() {
        return Ok(None);
    }
    for (key, value) in changes {
        if !key.trim().to_lowercase().starts_with("data.") {
            return Err(Error::Setting(format!(
                "--set takes only keys of [data] here, not {key:?}"
            )));
        }
        file.set(key, value)?;
    }
    let data = file.data()?.filter(|data| data.path.is_some());
    let lack =
        || Error::Setting(format!("{} is no CSV log, and names none in [data]", path.display()));
    data.ok_or_else(lack)?.load(None).map(Some)
}

/// How many episodes ended each way, and their lengths and returns.
pub(crate) fn summary(data: &Dataset) -> Vec<(&'static str, Value)> {
    let episodes = data.episode_count();
    let terminated = data.episodes().filter(|own| own.ending == Some(Ending::Terminated)).count();
    let mean = data.returns().sum::<f64>() / episodes as f64;
    let variance = data.returns().map(|own| (own - mean).powi(2)).sum::<f64>() / episodes as f64;
    let of_returns = |value: Option<f64>| value.filter(|_| data.has_rewards()).into();
    vec![
        ("terminated", terminated.into()),
        ("truncated", (episodes - terminated).into()),
        ("mean_length", (data.steps() as f64 / episodes as f64).into()),
        ("mean_return", of_returns(Some(mean))),
        ("std_return", of_returns(Some(variance.sqrt()))),
        ("min_return", of_returns(data.returns().reduce(f64::min))),
        ("max_return", of_returns(data.returns().reduce(f64::max))),
        ("checksum", format!("{:08x}", data.checksum()).into()),
    ]
}
