//! Tells the kinds of source apart.

use std::fs;
use std::path::Path;

use tolman_buffers::{Dataset, ReplayBuffer};
use tolman_spaces::Layout;

use crate::{Columns, Error, Result, log, minari};

/// What to say about a file of another kind.
pub(crate) const SOURCES: &str =
    "episodes come from a CSV log, a Minari data set or one of Tolman's own files";

/// Reads one of Tolman's files of steps, a Minari data set, or else a CSV log.
///
/// `spaces` are the layouts of an environment's observations and actions. A log is read into them,
/// and any other source must [fit](Dataset::check_spaces) them.
pub fn load(
    path: impl AsRef<Path>,
    columns: &Columns,
    spaces: Option<[&Layout; 2]>,
) -> Result<Dataset> {
    let path = path.as_ref();
    let kind = fs::metadata(path).map_err(|cause| Error::read(path, cause))?;
    let refuse_columns = |source| match *columns == Columns::default() {
        true => Ok(()),
        false => Err(Error::invalid(
            path,
            format!("settings for columns apply only to a CSV log, and this is {source}"),
        )),
    };
    let data = if let Some(folder) = minari::data_folder(path) {
        refuse_columns("a Minari data set")?;
        minari::read(&folder)?
    } else if kind.is_dir() {
        return Err(Error::invalid(path, format!("it has no `data/metadata.json`; {SOURCES}")));
    } else if !kind.is_file() {
        return Err(Error::invalid(path, "a pipe or a device cannot be read twice; save it first"));
    } else if let Some(buffer) = own_file(path)? {
        refuse_columns("one of Tolman's own files")?;
        Dataset::from_buffer(buffer).map_err(|error| Error::invalid(path, error))?
    } else {
        return log::read(path, columns, spaces);
    };
    if let Some([observations, actions]) = spaces {
        data.check_spaces(observations, actions).map_err(|error| Error::invalid(path, error))?;
    }
    Ok(data)
}

/// Whether the path is that of a Minari data set, or ends in `.csv`, `.tsv` or `.txt`.
pub fn is_log_or_minari(path: &Path) -> bool {
    let is = |wanted| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
    minari::data_folder(path).is_some()
        || (!path.is_dir() && ["csv", "tsv", "txt"].into_iter().any(is))
}

/// The buffer in a file, unless the file is not Tolman's.
fn own_file(path: &Path) -> Result<Option<ReplayBuffer>> {
    use tolman_buffers::Error::File;
    use tolman_store::Error::{Foreign, Read, Zip};
    match ReplayBuffer::load(path) {
        Ok(buffer) => Ok(Some(buffer)),
        Err(File(Foreign { .. } | Zip { .. })) => Ok(None),
        Err(File(Read { file, cause })) => Err(Error::Read { file, cause }),
        Err(error) if error.to_string().starts_with(&*path.to_string_lossy()) => {
            Err(Error::Invalid(error.to_string()))
        }
        Err(error) => Err(Error::invalid(path, error)),
    }
}
