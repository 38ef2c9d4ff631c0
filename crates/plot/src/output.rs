//! The file that a picture goes to.

use std::path::Path;

use crate::{Error, Result};

/// Which of these extensions the path has, in any letter case.
pub(crate) fn extension<'a>(path: &Path, known: &[&'a str]) -> Result<&'a str> {
    let own = path.extension().unwrap_or_default();
    known.iter().copied().find(|known| own.eq_ignore_ascii_case(known)).ok_or_else(|| {
        Error::Setting(format!("the name {} must end in .{}", path.display(), known.join(" or .")))
    })
}
