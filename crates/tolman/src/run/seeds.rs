//! One folder with a run for each of several seeds.

use std::fs;
use std::path::{Path, PathBuf};

use tolman_train::check;

use super::folder::{expect_no_run, holds_run, next_free};
use crate::{Error, Pretrained, Result, Run, RunConfig, RunOptions};

const PREFIX: &str = "seed_";
const MAX_SEEDS: u64 = 1000;

/// Runs that differ only in their seeds, each in the folder `seed_K` within a common one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seeds {
    /// The common folder.
    pub folder: PathBuf,
    /// The runs' folders, by rising seed. [`Run::resume`] trains each.
    pub runs: Vec<PathBuf>,
}

impl Seeds {
    /// Sets up to 1,000 runs up as [`Run::create_from`] does, with the seeds from that of the settings
    /// up, or else from 0. Nothing is written unless the settings are valid and no folder holds a run.
    pub fn create(
        count: u64,
        first: Option<&Pretrained>,
        config: &RunConfig,
        out: Option<&Path>,
        options: &RunOptions,
    ) -> Result<Self> {
        check::that(
            (1..=MAX_SEEDS).contains(&count),
            "seeds",
            count,
            &format!("from 1 to {MAX_SEEDS}"),
        )?;
        let start = config.seed.unwrap_or(0);
        let has_room = start.checked_add(count - 1).is_some();
        check::that(has_room, "seed", start, &format!("low enough for {count} seeds"))?;
        let seeds = start..=start + (count - 1);
        let in_folder = |folder: &Path, seed| folder.join(format!("{PREFIX}{seed}"));
        if let Some(out) = out {
            if let Some(seed) = seeds.clone().find(|&seed| holds_run(&in_folder(out, seed))) {
                return Err(Error::Setting(format!(
                    "{out:?} already holds {PREFIX}{seed}; continue its seeds with `tolman resume {out:?}`, or choose another folder"
                )));
            }
            let all = seeds.clone().map(|seed| in_folder(out, seed)).chain([out.into()]);
            all.filter(|path| path.exists()).try_for_each(|path| expect_no_run(&path))?;
        }

        let mut folder = out.map(Path::to_owned);
        let mut runs = Vec::new();
        for seed in seeds {
            let config = RunConfig { seed: Some(seed), ..config.clone() };
            let run = Run::create_in(first, config, options, |config| {
                let common = folder.take().map_or_else(|| next_free(config), Ok)?;
                Ok(in_folder(folder.insert(common), seed))
            })?;
            runs.push(run.folder().to_owned());
        }
        Ok(Self { folder: folder.expect("there was a run"), runs })
    }

    /// Those in a folder, if it holds any and is no run itself.
    pub fn find(folder: impl AsRef<Path>) -> Result<Option<Self>> {
        let folder = folder.as_ref();
        if !folder.is_dir() || holds_run(folder) {
            return Ok(None);
        }
        let unreadable = Error::io("read the folder", folder);
        let mut runs = Vec::new();
        for entry in fs::read_dir(folder).map_err(&unreadable)? {
            let path = entry.map_err(&unreadable)?.path();
            let seed = || path.file_name()?.to_str()?.strip_prefix(PREFIX)?.parse::<u64>().ok();
            runs.extend(seed().filter(|_| holds_run(&path)).map(|seed| (seed, path.clone())));
        }
        runs.sort();
        let runs = Vec::from_iter(runs.into_iter().map(|(_, path)| path));
        Ok((!runs.is_empty()).then(|| Self { folder: folder.into(), runs }))
    }
}
