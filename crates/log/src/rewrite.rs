//! Replacing the content of a log, so that no kill loses a row.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use tolman_store::{is_held, when_released};

use crate::{Error, Result};

/// The extension of new content while it is being written.
const DRAFT: &str = "tmp";
/// The extension of new content that is whole, while it is being copied into the log.
const PENDING: &str = "pending";

/// Replaces a file with what `copy` writes. After a failure or a kill the file is as it was, or
/// [`finish_pending`] completes it.
pub(crate) fn rewrite<T>(
    path: &Path,
    copy: impl FnOnce(BufReader<File>, &mut dyn Write) -> io::Result<T>,
) -> Result<T> {
    // Renaming onto a link would replace the link instead of the log.
    let target = fs::canonicalize(path).map_err(Error::at(path))?;
    let draft = beside(&target, DRAFT);
    let replace = || {
        finish_pending(&target)?;
        let outcome = write_draft(&target, &draft, copy)?;
        match fs::rename(&draft, &target) {
            // A spreadsheet may hold the log for hours. That forbids a rename, but not writing.
            Err(error) if is_held(&error) => {
                // If it forbids writing too, nothing may be left pending for a later run.
                File::options().write(true).open(&target)?;
                when_released(|| fs::rename(&draft, beside(&target, PENDING)))?;
                finish_pending(&target)?;
            }
            renamed => renamed?,
        }
        Ok(outcome)
    };
    replace().map_err(|cause| {
        let _ = fs::remove_file(&draft);
        Error::at(path)(cause)
    })
}

/// Copies any pending content into a log, of which a kill may have left only a part.
pub(crate) fn finish_pending(path: &Path) -> io::Result<()> {
    let pending = beside(&fs::canonicalize(path)?, PENDING);
    if !pending.try_exists()? {
        return Ok(());
    }
    let mut log = File::options().write(true).open(path)?;
    let length = io::copy(&mut File::open(&pending)?, &mut log)?;
    log.set_len(length)?;
    log.sync_data()?;
    when_released(|| fs::remove_file(&pending))
}

fn write_draft<T>(
    target: &Path,
    draft: &Path,
    copy: impl FnOnce(BufReader<File>, &mut dyn Write) -> io::Result<T>,
) -> io::Result<T> {
    let old = File::open(target)?;
    let metadata = old.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut new = BufWriter::new(File::create(draft)?);
    let outcome = copy(BufReader::new(old), &mut new)?;
    let new = new.into_inner()?;
    // Some file systems have no permissions to copy.
    let _ = new.set_permissions(metadata.permissions());
    // Otherwise a power cut could keep the rename and lose the old rows.
    if metadata.len() > 0 {
        new.sync_data()?;
    }
    Ok(outcome)
}

/// The name is a hash because TensorBoard reads any file with "tfevents" in its name.
/// It is the same every time, so what a kill leaves behind is found again.
fn beside(target: &Path, extension: &str) -> PathBuf {
    let hash = crc32c::crc32c(target.file_name().unwrap_or_default().as_encoded_bytes());
    target.with_file_name(format!(".{hash:08x}.{extension}"))
}
