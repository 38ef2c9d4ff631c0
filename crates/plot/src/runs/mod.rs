//! Curves from the folders of runs.

mod folders;
mod logs;
mod settings;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::folders::Folder;
use self::settings::Settings;
use crate::{Curve, Error, Result, Series};

/// The runs of one curve.
struct Group<'a> {
    settings: Option<Settings>,
    /// Each with its seed.
    folders: Vec<(&'a Folder, Option<String>)>,
}

/// Reads the logs of runs, and returns their curves and the label of the vertical axis.
///
/// `key` is a column of `progress.csv`; without it, the values are the training return. Runs whose
/// `run.toml` differ only in `seed` form one curve. The [crate's docs](crate) have the details.
pub fn read_curves(folders: &[PathBuf], key: Option<&str>) -> Result<(Vec<Curve>, String)> {
    let folders = folders::find(folders)?;
    let groups = group(&folders)?;
    let all: Vec<_> = groups.iter().filter_map(|group| group.settings.as_ref()).collect();
    let mut curves = Vec::new();
    for group in &groups {
        let label = match &group.settings {
            Some(settings) => settings.label(&all),
            None => group.folders[0].0.label(&folders),
        };
        let mut seeds: Vec<(&Option<String>, Series)> = Vec::new();
        let mut repeats = Vec::new();
        for (folder, seed) in &group.folders {
            let run = match key {
                Some(key) => logs::column(&folder.path, key),
                None => logs::returns(&folder.path),
            }?;
            // A band stands for the spread between seeds, so it takes one run of each.
            match seeds.iter_mut().find(|(known, _)| seed.is_some() && *known == seed) {
                None => seeds.push((seed, run)),
                Some((_, first)) if !agree(first, &run) => {
                    let label = format!("{label}, a seed repeated in {}", folder.label(&folders));
                    repeats.push(Curve::new(label, vec![run]));
                }
                Some((_, first)) if run.points.len() > first.points.len() => *first = run,
                Some(_) => {}
            }
        }
        curves.push(Curve::new(label, seeds.into_iter().map(|(_, run)| run).collect()));
        curves.extend(repeats);
    }
    if curves.iter().flat_map(|curve| &curve.runs).flat_map(Series::finite).next().is_none() {
        return Err(Error::Setting(why_empty(&folders, key)?));
    }
    Ok((curves, key.unwrap_or("Episode return in training").into()))
}

/// Whether two runs are the same as far as both go.
fn agree(one: &Series, other: &Series) -> bool {
    one.finite().zip(other.finite()).all(|(a, b)| a == b)
}

fn group(folders: &[Folder]) -> Result<Vec<Group<'_>>> {
    let mut groups: Vec<Group<'_>> = Vec::new();
    for folder in folders {
        let (settings, seed) = Settings::read(&folder.path)?.unzip();
        let folder = (folder, seed.flatten());
        match groups.iter_mut().find(|group| settings.is_some() && group.settings == settings) {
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
        None => format!("there is no finished episode in {place}, nor in a {}", logs::MONITOR),
        Some(key) if keys.is_empty() || keys.contains(key) => {
            format!("there is no finite value of {key:?} in {place}")
        }
        Some(key) => {
            let keys = Vec::from_iter(keys).join(", ");
            format!("there is no key {key:?} in {place}; the keys are {keys}")
        }
    })
}
