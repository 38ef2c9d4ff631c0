//! Minari's data sets: a `data` folder with `metadata.json` and the episodes in HDF5 or Arrow.

mod arrow;
mod episode;
mod hdf5;
mod json;
mod spaces;
mod stored;
mod write;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tolman_buffers::{Dataset, DatasetBuilder};
use tolman_spaces::Layout;

use crate::{Error, Result};
use episode::Episode;
pub use write::write_minari;

const METADATA: &str = "metadata.json";
const MAIN_DATA: &str = "main_data.hdf5";

/// A result whose error does not name the data set yet.
type Attempt<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
struct Metadata {
    total_episodes: usize,
    total_steps: usize,
    data_format: String,
    observation_space: Option<String>,
    action_space: Option<String>,
}

/// The `data` folder, given that, the folder around it, or one of its main files.
pub(crate) fn data_folder(path: &Path) -> Option<PathBuf> {
    let files = [METADATA, MAIN_DATA];
    if path.is_file() {
        let is_main = files.iter().any(|name| path.ends_with(name));
        return path.parent().filter(|_| is_main).map(|parent| {
            match parent.as_os_str().is_empty() {
                true => ".".into(),
                false => parent.into(),
            }
        });
    }
    let holds_one = |folder: &PathBuf| files.iter().any(|name| folder.join(name).is_file());
    [path.join("data"), path.into()].into_iter().find(holds_one)
}

pub(crate) fn read(folder: &Path) -> Result<Dataset> {
    let path = folder.join(METADATA);
    if !path.exists() {
        let problem = format!("it has no `{METADATA}`, which Minari writes from version 0.5 on");
        return Err(Error::invalid(folder, problem));
    }
    let text = fs::read_to_string(&path).map_err(|cause| Error::read(&path, cause))?;
    let metadata = json::parse(&text).map_err(|error| Error::invalid(&path, error))?;
    // The decoders of Arrow, HDF5 and JPEG do not promise to survive damaged files.
    catch_unwind(AssertUnwindSafe(|| read_episodes(folder, &metadata)))
        .unwrap_or_else(|_| Err("a file is damaged".into()))
        .map_err(|error| Error::invalid(folder, error))
}

fn layout(key: &str, text: Option<&str>) -> Attempt<Layout> {
    let text = text.ok_or_else(|| format!("`{METADATA}` has no `{key}`"))?;
    Ok(spaces::read(text).map_err(|error| format!("`{key}`: {error}"))?)
}

fn read_episodes(folder: &Path, metadata: &Metadata) -> Attempt<Dataset> {
    let observations = layout("observation_space", metadata.observation_space.as_deref())?;
    let actions = layout("action_space", metadata.action_space.as_deref())?;
    let file = match &metadata.data_format[..] {
        "hdf5" => Some(hdf5::File::open(folder).map_err(|error| format!("{MAIN_DATA}: {error}"))?),
        "arrow" => None,
        other => {
            return Err(
                format!("its format is `{other}`, but only `hdf5` and `arrow` are read").into()
            );
        }
    };
    let total = metadata.total_steps;
    let mut data = DatasetBuilder::new(&observations, &actions, total)
        .map_err(|error| format!("`total_steps` is {total}: {error}"))?;
    let mut left = total;
    let mut add = |id| -> Attempt<()> {
        let episode: Box<dyn Episode> = match &file {
            Some(file) => Box::new(file.episode(id)?),
            None => Box::new(arrow::Table::open(folder, id)?),
        };
        let steps = episode.steps()?;
        let excess = || format!("its {steps} steps go beyond `total_steps`, which is {total}");
        left = left.checked_sub(steps).ok_or_else(excess)?;
        episode::add(&*episode, steps, [&observations, &actions], &mut data)
    };
    for id in 0..metadata.total_episodes {
        add(id).map_err(|error| format!("episode {id}: {error}"))?;
    }
    if left > 0 {
        let found = total - left;
        return Err(format!("its episodes have {found} steps, but `total_steps` is {total}").into());
    }
    Ok(data.finish()?)
}
