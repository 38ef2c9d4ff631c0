//! What the exporters to other formats share.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tolman_store::{Error, Result};

/// Checks that an export may be written at `path`: any file there must be empty, or be an earlier
/// export, which begins with `start`. The error names those by `kind`, such as "a C header".
pub fn expect_replaceable_by_export(path: &Path, kind: &str, start: &[u8]) -> Result<()> {
    tolman_store::expect_replaceable(path, None)?;
    if !path.is_file() {
        return Ok(());
    }
    let file = path.display().to_string();
    let mut found = Vec::new();
    File::open(path)
        .and_then(|old| old.take(start.len() as u64).read_to_end(&mut found))
        .map_err(|cause| Error::Read { file: file.clone(), cause })?;
    if found.is_empty() || found == start {
        return Ok(());
    }
    let reason = format!(
        "it exists, and is not {kind} that Tolman exported; choose another name, or delete it"
    );
    Err(Error::Write { file, cause: io::Error::new(io::ErrorKind::AlreadyExists, reason) })
}
