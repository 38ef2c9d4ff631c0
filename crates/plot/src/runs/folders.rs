//! Which folders are runs.

use std::fs;
use std::path::{Path, PathBuf};

use super::logs::{MONITOR, PROGRESS, is_monitor};
use super::settings::RUN_FILE;
use crate::{Error, Result};

/// The folder of one run.
pub(super) struct Folder {
    /// As the user gave it.
    pub(super) path: PathBuf,
    canonical: PathBuf,
    /// Whether it was found in a folder that the user gave.
    is_found: bool,
}

impl Folder {
    /// Its name, or its path if another has that name too.
    pub(super) fn label(&self, all: &[Self]) -> String {
        let alike =
            all.iter().filter(|other| other.canonical.file_name() == self.canonical.file_name());
        match self.canonical.file_name() {
            Some(name) if alike.count() == 1 => name.display().to_string(),
            _ => self.path.display().to_string(),
        }
    }

    /// What it shares with the other seeds of its experiment, as far as its name tells: its path up
    /// to a last number, as in `seed_3` or `PPO_3`. If it was given by itself, only `seed` counts.
    pub(super) fn family(&self) -> Option<(&Path, &str)> {
        let name = self.canonical.file_name()?.to_str()?;
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_seed = stem.trim_end_matches(['_', '-', '=']).to_lowercase().ends_with("seed");
        let is_counted = stem.is_empty() || stem.ends_with(['_', '-']) || stem == "run";
        let has_number = stem.len() < name.len();
        (has_number && (is_seed || (is_counted && self.is_found)))
            .then_some((self.canonical.parent()?, stem))
    }

    /// A name for its family, such as `logs/PPO_*`.
    pub(super) fn family_label(&self) -> String {
        let stem = self.family().map_or("", |(_, stem)| stem);
        self.path.with_file_name(format!("{stem}*")).display().to_string()
    }
}

/// The runs that these folders are or hold, each once. There is at least one.
pub(super) fn find(given: &[PathBuf]) -> Result<Vec<Folder>> {
    if given.is_empty() {
        return Err(Error::Setting("there is no folder to read".into()));
    }
    let mut folders: Vec<Folder> = Vec::new();
    for folder in given {
        for path in runs_in(folder)? {
            let canonical = path.canonicalize().map_err(|cause| Error::read(&path, cause))?;
            if folders.iter().all(|known| known.canonical != canonical) {
                folders.push(Folder { is_found: path != *folder, path, canonical });
            }
        }
    }
    Ok(folders)
}

fn runs_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if is_run(folder)? {
        return Ok(vec![folder.into()]);
    }
    let mut runs = Vec::new();
    for inner in entries(folder)? {
        if inner.is_dir() && is_run(&inner)? {
            runs.push(inner);
        }
    }
    if runs.is_empty() {
        let files = format!("{RUN_FILE}, {PROGRESS} or {MONITOR}");
        return Err(Error::read(folder, format!("neither it nor a folder in it has a {files}")));
    }
    Ok(runs)
}

fn is_run(folder: &Path) -> Result<bool> {
    let of_run =
        |path: &PathBuf| path.ends_with(RUN_FILE) || path.ends_with(PROGRESS) || is_monitor(path);
    Ok(entries(folder)?.iter().any(of_run))
}

/// What a folder holds, sorted so that curves come in the same order everywhere.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|list| list.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.map_err(|cause| Error::read(folder, cause))?;
    paths.sort();
    Ok(paths)
}
