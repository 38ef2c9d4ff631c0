//! Files and zips, read within limits.

use std::cell::Cell;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use zip::ZipArchive;

use crate::error::{Fault, Result};

const MIB: u64 = 1 << 20;
const MAX_FILE: u64 = 512 * MIB;

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Fault::Read)?;
    let mut bytes = Vec::new();
    if file.metadata().map_err(Fault::Read)?.len() <= MAX_FILE {
        // A pipe has no length to check beforehand.
        let length = file.take(MAX_FILE + 1).read_to_end(&mut bytes).map_err(Fault::Read)?;
        if length as u64 <= MAX_FILE {
            return Ok(bytes);
        }
    }
    Err(Fault::TooLarge(format!("it has more than {} MiB", MAX_FILE / MIB)))
}

/// How many bytes may be unpacked from one file. Zips within it, and their tensors, share this.
pub struct Budget {
    total: u64,
    spent: Cell<u64>,
}

impl Budget {
    pub fn for_file(bytes: &[u8]) -> Self {
        let total = (32 * MIB + 16 * bytes.len() as u64).min(2048 * MIB);
        Self { total, spent: Cell::new(0) }
    }

    pub fn spend(&self, bytes: u64) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > self.total {
            return Err(Fault::TooLarge(format!("it unpacks to over {} MiB", self.total / MIB)));
        }
        Ok(())
    }
}

/// One folder of a zip.
pub struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    folder: String,
    budget: &'a Budget,
}

impl<'a> Archive<'a> {
    /// Opens the one folder, which may be the top, that has a file named `marker`.
    pub fn open(bytes: &'a [u8], marker: &str, budget: &'a Budget) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(Fault::damaged)?;
        let folders: Vec<String> = zip
            .file_names()
            .filter_map(|name| Some(name.ok()?.strip_suffix(marker)?.to_owned()))
            .filter(|folder| folder.is_empty() || folder.ends_with(['/', '\\']))
            .collect();
        match <[String; 1]>::try_from(folders) {
            Ok([folder]) => Ok(Self { zip, folder, budget }),
            Err(folders) => Err(Fault::Damaged(format!(
                "the zip must have one file named `{marker}`, but has {}",
                folders.len()
            ))),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&self.path(name)).is_some()
    }

    pub fn read(&mut self, name: &str) -> Result<Vec<u8>> {
        self.unpack(name).map_err(|fault| fault.within(name))
    }

    fn unpack(&mut self, name: &str) -> Result<Vec<u8>> {
        let path = self.path(name);
        let entry = self.zip.by_name(&path).map_err(Fault::damaged)?;
        let size = entry.size();
        self.budget.spend(size)?;
        // Asking for one byte more reaches the end, where the checksum is compared.
        let mut bytes = Vec::new();
        entry.take(size + 1).read_to_end(&mut bytes).map_err(Fault::damaged)?;
        if bytes.len() as u64 != size {
            return Err(Fault::Damaged(format!("the size is not the {size} bytes declared")));
        }
        Ok(bytes)
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }
}
