//! The series in a run's logs. A log that is missing or lacks the column gives an empty one.

use std::path::Path;

use tolman_log::STEP_KEY;

use super::folders::entries;
use super::table::Table;
use crate::{Result, Series};

pub(super) const PROGRESS: &str = "progress.csv";
pub(super) const MONITOR: &str = "monitor.csv";
const RETURN_KEY: &str = "rollout/ep_rew_mean";
/// The episodes in a rolling mean: as many as `RETURN_KEY` averages by default.
const WINDOW: usize = 100;

/// Python's monitors put a name in front, as in `0.monitor.csv`.
pub(super) fn is_monitor(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(MONITOR.as_bytes())
}

pub(super) fn keys(folder: &Path) -> Result<Vec<String>> {
    Ok(Table::open(&folder.join(PROGRESS), None)?.map_or(Vec::new(), |table| table.keys))
}

pub(super) fn column(folder: &Path, key: &str) -> Result<Series> {
    match Table::open(&folder.join(PROGRESS), None)? {
        Some(table) if table.keys.iter().any(|known| known == key) => {
            Ok(Series::new(table.numbers([STEP_KEY, key])?.into_iter().map(Into::into)))
        }
        _ => Ok(Series::default()),
    }
}

/// The logged mean return, or one made from the episodes if that is too short for a line.
pub(super) fn returns(folder: &Path) -> Result<Series> {
    let logged = column(folder, RETURN_KEY)?;
    if logged.finite().count() >= 2 {
        return Ok(logged);
    }
    let rolling = rolling_returns(folder)?;
    Ok(if rolling.points.is_empty() { logged } else { rolling })
}

fn rolling_returns(folder: &Path) -> Result<Series> {
    let mut episodes = Vec::new();
    for path in entries(folder)?.iter().filter(|path| is_monitor(path)) {
        if let Some(table) = Table::open(path, Some(b'#'))? {
            episodes.extend(table.numbers(["r", "l", "t"])?);
        }
    }
    // This merges the files of several environments.
    episodes.sort_by(|[.., a], [.., b]| a.total_cmp(b));
    let mut steps = 0.0;
    Ok(Series::new(episodes.iter().enumerate().map(|(index, [_, length, _])| {
        steps += length;
        let recent = &episodes[(index + 1).saturating_sub(WINDOW)..=index];
        (steps, recent.iter().map(|[reward, ..]| reward).sum::<f64>() / recent.len() as f64)
    })))
}
