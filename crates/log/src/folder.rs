//! Numbered run folders.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Error, Result};

/// Creates `parent/name_N`, where N is one more than the highest there, starting from 1.
///
/// `parent` is created if it is missing, and callers that race get different folders. `name` is
/// taken literally, except that path separators and the characters that some file system refuses
/// become `-`.
pub fn create_numbered_folder(parent: impl AsRef<Path>, name: &str) -> Result<PathBuf> {
    let parent = parent.as_ref();
    let prefix = prefix(name);
    let highest = highest_number(parent, &prefix).map_err(Error::at(parent))?;
    for taken in highest..u64::MAX {
        let folder = parent.join(format!("{prefix}{}", taken + 1));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            // Another run got there first.
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            Err(cause) => return Err(Error::at(&folder)(cause)),
        }
    }
    let cause = io::Error::other(format!("no number follows {prefix}{}", u64::MAX));
    Err(Error::at(parent)(cause))
}

/// The `parent/name_N` with the highest N, for a run that continues. If there is none, it creates
/// the first, as [`create_numbered_folder`] does.
pub fn latest_numbered_folder(parent: impl AsRef<Path>, name: &str) -> Result<PathBuf> {
    let parent = parent.as_ref();
    let prefix = prefix(name);
    match highest_number(parent, &prefix).map_err(Error::at(parent))? {
        0 => create_numbered_folder(parent, name),
        highest => Ok(parent.join(format!("{prefix}{highest}"))),
    }
}

fn prefix(name: &str) -> String {
    let refused = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
    name.replace(refused, "-") + "_"
}

fn highest_number(parent: &Path, prefix: &str) -> io::Result<u64> {
    let numbers = names_after(parent, prefix)?
        .into_iter()
        .filter(|rest| !rest.starts_with('+'))
        .filter_map(|rest| rest.parse().ok());
    Ok(numbers.max().unwrap_or(0))
}

/// What follows `prefix` in the names that start with it in `folder`, which is created if missing.
pub(crate) fn names_after(folder: &Path, prefix: &str) -> io::Result<Vec<String>> {
    fs::create_dir_all(folder)?;
    let mut rests = Vec::new();
    // The dot makes an empty path mean the working directory.
    for entry in fs::read_dir(folder.join("."))? {
        let name = entry?.file_name();
        let rest = name.to_str().and_then(|name| name.strip_prefix(prefix));
        rests.extend(rest.map(str::to_owned));
    }
    Ok(rests)
}
