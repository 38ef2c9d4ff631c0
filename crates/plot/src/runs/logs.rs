//! The series in a run's logs. A log that is missing or lacks the column gives an empty one.

use std::fs::File;
use std::io;
use std::path::Path;

use tolman_log::{Sheet, TIME_KEY};

use super::folders::entries;
use crate::{Error, Result, Series};

pub(super) const PROGRESS: &str = "progress.csv";
pub(super) const MONITOR: &str = "monitor.csv";
const RETURN_KEY: &str = "rollout/ep_rew_mean";
/// The episodes in a rolling mean: as many as `RETURN_KEY` averages by default.
const WINDOW: usize = 100;

/// Python's monitors put a name in front, as in `0.monitor.csv`.
pub(super) fn is_monitor(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(MONITOR.as_bytes())
}

/// What `take` makes of a log, or nothing if there is no such file.
fn read<T: Default>(path: &Path, take: impl FnOnce(Sheet) -> io::Result<T>) -> Result<T> {
    match File::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        file => file.and_then(Sheet::read).and_then(take).map_err(|cause| Error::read(path, cause)),
    }
}

pub(super) fn keys(folder: &Path) -> Result<Vec<String>> {
    read(&folder.join(PROGRESS), |sheet| Ok(sheet.keys().to_vec()))
}

pub(super) fn column(folder: &Path, key: &str) -> Result<Series> {
    read(&folder.join(PROGRESS), |sheet| match sheet.keys().iter().any(|known| known == key) {
        true => sheet.series(key).map(Series::new),
        false => Ok(Series::default()),
    })
}

/// The logged mean return, or one made from the episodes if that is too short for a line.
pub(super) fn returns(folder: &Path) -> Result<Series> {
    let logged = column(folder, RETURN_KEY)?;
    if logged.finite().count() >= 2 {
        return Ok(logged);
    }
    let mut rolling = rolling_returns(folder)?;
    let Some(&(last, _)) = rolling.points.last() else { return Ok(logged) };
    // The episodes' lengths leave out the steps of those that are under way.
    rolling.points.extend(logged.finite().filter(|&(step, _)| step > last));
    Ok(rolling)
}

/// The episodes of all of a folder's monitor files, in the order in which they ended. Their times
/// count from the start of the first file.
fn episodes(folder: &Path) -> Result<Vec<[f64; 3]>> {
    let mut files = Vec::new();
    for path in entries(folder)?.into_iter().filter(|path| is_monitor(path)) {
        let (t_start, episodes) = read(&path, |sheet| Ok((sheet.t_start(), sheet.episodes()?)))?;
        files.extend((!episodes.is_empty()).then_some((path, t_start, episodes)));
    }
    let any_is_dated = files.iter().any(|(_, t_start, _)| t_start.is_some());
    let first = files.iter().filter_map(|(_, t_start, _)| *t_start).fold(f64::MAX, f64::min);
    let mut merged = Vec::new();
    for (path, t_start, episodes) in files {
        if t_start.is_none() && any_is_dated {
            return Err(Error::read(&path, "its first line has no t_start to order it by"));
        }
        let since = t_start.map_or(0.0, |own| own - first);
        merged.extend(episodes.into_iter().map(|[total, length, t]| [total, length, since + t]));
    }
    merged.sort_by(|[.., a], [.., b]| a.total_cmp(b));
    Ok(merged)
}

fn rolling_returns(folder: &Path) -> Result<Series> {
    let episodes = episodes(folder)?;
    let mut steps = 0.0;
    Ok(Series::new(episodes.iter().enumerate().map(|(index, [_, length, _])| {
        steps += length;
        let recent = &episodes[(index + 1).saturating_sub(WINDOW)..=index];
        (steps, recent.iter().map(|[reward, ..]| reward).sum::<f64>() / recent.len() as f64)
    })))
}

/// The seconds that a run had taken at some of its steps, from (0, 0) on and never falling.
pub(super) fn clock(folder: &Path) -> Result<Vec<(f64, f64)>> {
    let mut logged = Vec::from_iter(column(folder, TIME_KEY)?.finite());
    if logged.is_empty() {
        let mut steps = 0.0;
        logged.extend(episodes(folder)?.into_iter().map(|[_, length, seconds]| {
            steps += length;
            (steps, seconds)
        }));
    }
    let mut clock = vec![(0.0, 0.0)];
    let (mut earlier, mut latest) = (0.0, 0.0);
    for (step, seconds) in logged {
        // A script's clock starts anew at each call of `learn`.
        if seconds < latest {
            earlier += latest;
        }
        latest = seconds;
        if step > clock[clock.len() - 1].0 {
            clock.push((step, earlier + seconds));
        }
    }
    Ok(clock)
}
