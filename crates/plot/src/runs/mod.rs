//! Curves from the folders of runs.

mod folders;
mod logs;
mod settings;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::folders::Folder;
use self::settings::Settings;
use crate::curve::value_at;
use crate::{Curve, Error, Result, Series};

pub(crate) const EVALUATION_KEY: &str = "eval/mean_reward";

const TRAINING_RETURN: &str = "Episode return in training";

/// The folders of one curve.
struct Group<'a> {
    settings: Option<Settings>,
    /// Each with its seed.
    folders: Vec<(&'a Folder, Option<String>)>,
}

/// Runs that differ only in their seeds, with one quantity of each.
pub(crate) struct Experiment {
    pub label: String,
    /// The environment, if a run file names it.
    pub task: Option<String>,
    pub runs: Vec<Logged>,
}

/// One run's values, by step.
pub(crate) struct Logged {
    pub folder: PathBuf,
    pub series: Series,
}

impl Logged {
    /// What gives the seconds that the run took to a step, unless its logs have no times. Past their
    /// last, it goes on at its mean pace.
    pub fn clock(&self) -> Result<impl Fn(f64) -> Option<f64> + use<>> {
        let clock = logs::clock(&self.folder)?;
        let (steps, seconds) = clock[clock.len() - 1];
        Ok(move |step| {
            (steps > 0.0).then(|| value_at(&clock, step).unwrap_or(seconds * step / steps))
        })
    }

    fn by_time(self) -> Result<Series> {
        let clock = self.clock()?;
        let timed = self.series.finite().map(|(step, value)| Some((clock(step)?, value)));
        let untimed = || Error::read(&self.folder, "its logs have no times");
        timed.collect::<Option<Vec<_>>>().map(Series::new).ok_or_else(untimed)
    }
}

/// Reads the logs of runs, and returns their curves and the label of the vertical axis.
///
/// `key` is a column of `progress.csv`; without it, the values are the training return. Runs whose
/// `run.toml` differ only in `seed` form one curve. The [crate's docs](crate) have the details.
pub fn read_curves(folders: &[PathBuf], key: Option<&str>) -> Result<(Vec<Curve>, String)> {
    curves(folders, key, |run| Ok(run.series))
}

/// The same with the seconds of training in place of the steps.
pub fn read_curves_by_time(folders: &[PathBuf], key: Option<&str>) -> Result<(Vec<Curve>, String)> {
    curves(folders, key, Logged::by_time)
}

fn curves(
    folders: &[PathBuf],
    key: Option<&str>,
    series: fn(Logged) -> Result<Series>,
) -> Result<(Vec<Curve>, String)> {
    let key = if key.is_some() { key } else { key_without_episodes(folders)? };
    let curve = |Experiment { label, runs, .. }| {
        Ok(Curve::new(label, runs.into_iter().map(series).collect::<Result<_>>()?))
    };
    let curves = read_experiments(folders, key)?.into_iter().map(curve).collect::<Result<_>>()?;
    Ok((curves, key.unwrap_or(TRAINING_RETURN).into()))
}

/// Whether every run in these folders that has logged anything has this column.
pub(crate) fn all_have(folders: &[PathBuf], key: &str) -> Result<bool> {
    let mut any_has = false;
    for Folder { path, .. } in folders::find(folders)? {
        if logs::column(&path, key)?.has_values() {
            any_has = true;
        } else if logs::returns(&path)?.has_values() {
            return Ok(false);
        }
    }
    Ok(any_has)
}

/// The evaluations' key, if those are all the scores that the runs have, as when they are offline.
fn key_without_episodes(folders: &[PathBuf]) -> Result<Option<&'static str>> {
    for Folder { path, .. } in folders::find(folders)? {
        if logs::returns(&path)?.has_values() {
            return Ok(None);
        }
    }
    Ok(all_have(folders, EVALUATION_KEY)?.then_some(EVALUATION_KEY))
}

/// At least one of their runs has a finite value.
pub(crate) fn read_experiments(folders: &[PathBuf], key: Option<&str>) -> Result<Vec<Experiment>> {
    let folders = folders::find(folders)?;
    let groups = group(&folders)?;
    let all: Vec<_> = groups.iter().filter_map(|group| group.settings.as_ref()).collect();
    let mut experiments = Vec::new();
    for group in &groups {
        let label = match (&group.settings, &group.folders[..]) {
            (Some(settings), _) => settings.label(&all),
            (None, [(only, _)]) => only.label(&folders),
            (None, several) => several[0].0.family_label(),
        };
        let task = group.settings.as_ref().and_then(Settings::task);
        let experiment = |label, runs| Experiment { label, task: task.map(String::from), runs };
        let mut seeds: Vec<(&Option<String>, Logged)> = Vec::new();
        let mut repeats = Vec::new();
        for (folder, seed) in &group.folders {
            let series = match key {
                Some(key) => logs::column(&folder.path, key),
                None => logs::returns(&folder.path),
            }?;
            let run = Logged { folder: folder.path.clone(), series };
            // A band stands for the spread between seeds, so it takes one run of each.
            match seeds.iter_mut().find(|(known, _)| seed.is_some() && *known == seed) {
                None => seeds.push((seed, run)),
                Some((_, first)) if !agree(&first.series, &run.series) => {
                    let label = format!("{label}, a seed repeated in {}", folder.label(&folders));
                    repeats.push(experiment(label, vec![run]));
                }
                Some((_, first)) if run.series.points.len() > first.series.points.len() => {
                    *first = run
                }
                Some(_) => {}
            }
        }
        experiments.push(experiment(label, seeds.into_iter().map(|(_, run)| run).collect()));
        experiments.extend(repeats);
    }
    let mut runs = experiments.iter().flat_map(|experiment| &experiment.runs);
    if !runs.any(|run| run.series.has_values()) {
        return Err(Error::Setting(why_empty(&folders, key)?));
    }
    Ok(experiments)
}

/// Whether two runs are the same as far as both go.
fn agree(one: &Series, other: &Series) -> bool {
    one.finite().zip(other.finite()).all(|(a, b)| a == b)
}

fn group(folders: &[Folder]) -> Result<Vec<Group<'_>>> {
    let mut groups: Vec<Group<'_>> = Vec::new();
    for folder in folders {
        let (settings, seed) = Settings::read(&folder.path)?.unzip();
        let family = folder.family();
        let is_alike = |group: &&mut Group<'_>| {
            let has_its_name = family.is_some() && group.folders[0].0.family() == family;
            group.settings == settings && (settings.is_some() || has_its_name)
        };
        let folder = (folder, seed.flatten());
        match groups.iter_mut().find(is_alike) {
            Some(group) => group.folders.push(folder),
            None => groups.push(Group { settings, folders: vec![folder] }),
        }
    }
    Ok(groups)
}

fn why_empty(folders: &[Folder], key: Option<&str>) -> Result<String> {
    let mut keys = BTreeSet::new();
    for folder in folders {
        keys.extend(logs::keys(&folder.path)?);
    }
    let first = folders[0].path.join(logs::PROGRESS);
    let others = if folders.len() > 1 { " or the other runs' logs" } else { "" };
    let place = format!("{}{others}", first.display());
    Ok(match key {
        None => format!(
            "there is no finished episode in {place}, nor in a {}; `--key` picks another column",
            logs::MONITOR
        ),
        Some(key) if keys.is_empty() || keys.contains(key) => {
            format!("there is no finite value of {key:?} in {place}")
        }
        Some(key) => {
            let keys = Vec::from_iter(keys).join(", ");
            format!("there is no key {key:?} in {place}; the keys are {keys}")
        }
    })
}
