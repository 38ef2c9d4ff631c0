use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tolman_log::create_numbered_folder;
use tolman_store::Anchor;

use crate::{Error, Result, RunConfig};

pub(super) const RUN_FILE: &str = "run.toml";
pub(super) const STARTED_FROM: &str = "started_from.txt";
pub(crate) const POLICY: &str = "policy.tolman";
pub(super) const BEST_POLICY: &str = "best.tolman";
pub(crate) const CHECKPOINT: &str = "checkpoint.tolman";
pub(super) const PROGRESS: &str = "progress.csv";
pub(super) const MONITOR: &str = "monitor.csv";
const EVENTS_PREFIX: &str = "events.out.tfevents.";
const LOCK: &str = ".lock";

/// The policy file of a run folder; any other path as it is.
pub fn policy_path(path: impl AsRef<Path>) -> PathBuf {
    file_of(path.as_ref(), POLICY)
}

/// The checkpoint of a run folder; any other path as it is.
pub fn checkpoint_path(path: impl AsRef<Path>) -> PathBuf {
    file_of(path.as_ref(), CHECKPOINT)
}

/// Whether a path lies in a run folder and has the name of one of the run's own files, which
/// nothing else should write.
pub fn is_run_file(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    path.file_name().is_some_and(|name| is_runs_name(&name.to_string_lossy()))
        && holds_run(&path.with_file_name(""))
}

fn is_runs_name(name: &str) -> bool {
    [RUN_FILE, POLICY, BEST_POLICY, CHECKPOINT, PROGRESS, MONITOR].contains(&name)
        || name.starts_with(EVENTS_PREFIX)
        || [POLICY, BEST_POLICY].iter().any(|first| is_beside(first, name))
}

/// Whether a name is like that of [another learner](tolman_train::games::policy_beside) than `first`.
fn is_beside(first: &str, name: &str) -> bool {
    Path::new(name).with_extension("").with_extension("tolman") == Path::new(first)
        && name.ends_with(".tolman")
}

pub(super) fn holds_run(folder: &Path) -> bool {
    [RUN_FILE, CHECKPOINT].iter().any(|name| folder.join(name).is_file())
}

fn file_of(path: &Path, name: &str) -> PathBuf {
    if path.is_dir() { path.join(name) } else { path.into() }
}

/// A run's folder, which no other process can take while this value lives.
pub(super) struct Folder {
    pub path: PathBuf,
    pub anchor: Arc<Anchor>,
    _lock: File,
}

impl Folder {
    /// Takes a folder, unless it holds a run.
    pub fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).map_err(Error::io("create the folder", path))?;
        // Once to leave a stranger's folder untouched, and again in case another run just began.
        expect_no_run(path)?;
        let folder = Self::lock(path)?;
        expect_no_run(path)?;
        Ok(folder)
    }

    /// Takes the folder of an earlier run.
    pub fn open(path: &Path) -> Result<Self> {
        if !holds_run(path) {
            let path = path.display();
            return Err(Error::Folder(format!(
                "{path} is not a run folder: it has no {RUN_FILE} or {CHECKPOINT}"
            )));
        }
        Self::lock(path)
    }

    fn lock(path: &Path) -> Result<Self> {
        // Windows cannot lock a file that is open only for appending.
        let lock = File::options().write(true).create(true).truncate(false).open(path.join(LOCK));
        let lock = lock.map_err(Error::io("write to the folder", path))?;
        if !tolman_store::try_lock(&lock).map_err(Error::io("lock the folder", path))? {
            return Err(Error::Folder(format!("another process is running in {}", path.display())));
        }
        tolman_store::remove_partial_files(path).map_err(Error::io("tidy", path))?;
        let anchor = Anchor::new(path).map_err(Error::io("open the folder", path))?;
        Ok(Self { path: path.into(), anchor: anchor.into(), _lock: lock })
    }

    /// Updates the path, if the folder was moved.
    pub fn follow(&mut self) -> Result<()> {
        if !self.anchor.is_at(&self.path) {
            self.path = self.anchor.path().map_err(Error::io("find", &self.path))?;
        }
        Ok(())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write_run_file(&self, config: &RunConfig) -> Result<()> {
        Ok(tolman_store::write_bytes(self.file(RUN_FILE), config.to_toml()?.as_bytes())?)
    }
}

/// Creates the next free folder under `runs`.
pub(super) fn next_free(config: &RunConfig) -> Result<PathBuf> {
    let of_data = || Some(config.data.as_ref()?.path.as_ref()?.file_stem()?.to_string_lossy());
    let task = of_data().filter(|_| config.env.name().is_empty());
    let name = format!("{}-{}", config.algo.name(), task.as_deref().unwrap_or(config.env.name()));
    Ok(create_numbered_folder(Path::new("runs"), &name)?)
}

pub(super) fn expect_no_run(path: &Path) -> Result<()> {
    let unreadable = Error::io("read the folder", path);
    for entry in fs::read_dir(path).map_err(&unreadable)? {
        let name = entry.map_err(&unreadable)?.file_name();
        let name = name.to_string_lossy();
        if is_runs_name(&name) {
            return Err(Error::Folder(format!(
                "{path:?} already holds a run ({name}); continue it with `tolman resume {path:?}`, or choose another folder"
            )));
        }
    }
    Ok(())
}
