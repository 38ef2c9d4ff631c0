use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use tempfile::{Builder, TempPath};

use crate::{Error, try_lock, when_released};

const PARTIAL_EXTENSION: &str = "tolman-partial";

/// Replaces `path` with what `fill` writes, or leaves it as it was if anything fails.
///
/// The bytes go to a neighbouring file, which is synced to the disk and then renamed.
pub(crate) fn write_atomically<E: From<Error>>(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> Result<(), E>,
) -> Result<(), E> {
    let failed = |cause| Error::Write { file: path.display().to_string(), cause };
    // A rename would replace a link or a device itself.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(failed(io::Error::other("it is not a regular file")).into());
    }
    let folder = target.parent().filter(|parent| !parent.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));

    // A folder that cannot be listed may still take a file.
    let _ = remove_partial_files(folder);
    let (file, mut partial) = create_partial(folder).map_err(failed)?;
    // Some file systems have no permissions to copy.
    let _ = old.map(|old| file.set_permissions(old.permissions()));
    let mut out = BufWriter::new(file);
    fill(&mut out)?;
    let file = out.into_inner().map_err(|error| failed(error.into_error()))?;
    file.sync_all().map_err(failed)?;
    // Unlike `persist`, this can replace a file that a Rust program is reading on Windows.
    when_released(|| fs::rename(&partial, &target)).map_err(failed)?;
    partial.disable_cleanup(true);
    drop(file);

    // This makes the rename outlast a power cut. Not every system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Deletes the files that killed processes left half-written in `folder`. Those of live processes
/// are locked, and stay. Every save does this in its own folder.
pub fn remove_partial_files(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == PARTIAL_EXTENSION)
            && let Ok(file) = File::options().write(true).open(&path)
            && file.try_lock().is_ok()
        {
            // Its writer may just have renamed it.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Creates a locked file, which is deleted with its path unless that is given a final name.
fn create_partial(folder: &Path) -> io::Result<(File, TempPath)> {
    let suffix = format!(".{PARTIAL_EXTENSION}");
    loop {
        // Opened by `tempfile`, it would be private to its owner whatever the umask says.
        let partial = Builder::new().suffix(&suffix).make_in(folder, |path| File::create_new(path));
        let (file, path) = partial?.into_parts();
        // Before the lock, another process may have taken it for a dead one's. Where there are no
        // locks, nobody does.
        if try_lock(&file)? && path.try_exists()? {
            return Ok((file, path));
        }
    }
}
