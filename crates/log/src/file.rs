//! Appending to a log file.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tolman_store::Anchor;

use crate::rewrite::{finish_pending, rewrite};
use crate::{Error, Result, Start};

const BUFFER_BYTES: usize = 1 << 18;
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// A file that takes whole records, so that a live reader rarely meets half of one.
#[derive(Debug)]
pub(crate) struct LogFile {
    path: PathBuf,
    folder: Anchor,
    out: BufWriter<File>,
    record: Vec<u8>,
    flushed_at: Instant,
}

impl LogFile {
    /// Opens `path` for appending, and creates it and its folder if they are missing.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // The file may be rewritten later, when the working directory has changed.
            let path = std::path::absolute(path)?;
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let file = File::options().create(true).read(true).append(true).open(&path)?;
            Ok(Self {
                folder: Anchor::new(folder)?,
                path,
                out: BufWriter::with_capacity(BUFFER_BYTES, file),
                record: Vec::new(),
                flushed_at: Instant::now(),
            })
        };
        open().map_err(Error::at(path))
    }

    /// Opens `path` holding what `copy` writes. `copy` reads the old content, which is empty
    /// if `start` overwrites it.
    pub fn start<T>(
        path: &Path,
        start: Start,
        copy: impl FnOnce(BufReader<File>, &mut dyn Write) -> io::Result<T>,
    ) -> Result<(Self, T)> {
        let mut file = Self::open(path)?;
        if start == Start::Overwrite {
            // Pending rows would come back otherwise.
            finish_pending(path).and_then(|()| File::create(path)).map_err(Error::at(path))?;
        }
        let outcome = file.rewrite(copy)?;
        Ok((file, outcome))
    }

    /// Replaces the content with what `copy` writes, and goes on appending after that.
    pub fn rewrite<T>(
        &mut self,
        copy: impl FnOnce(BufReader<File>, &mut dyn Write) -> io::Result<T>,
    ) -> Result<T> {
        self.flush()?;
        // If the folder was moved, another run's log may lie at the old path.
        let folder = self.folder.path().map_err(Error::at(&self.path))?;
        let path = match self.folder.is_at(&self.path.with_file_name("")) {
            true => self.path.clone(),
            false => folder.join(self.path.file_name().unwrap_or_default()),
        };
        let outcome = rewrite(&path, copy)?;
        *self = Self::open(&path)?;
        Ok(outcome)
    }

    /// Waits for any other writer that is opening a file in the same folder, and keeps the next
    /// waiting for as long as the result lives. Not every system can.
    pub fn take_turn(&self) -> Option<File> {
        File::open(self.path.parent()?).ok().filter(|folder| folder.lock().is_ok())
    }

    /// Tells later writers that the file is in use, until this one is dropped.
    pub fn mark_in_use(&self) {
        // Elsewhere such a lock also forbids writing.
        if cfg!(unix) {
            let _ = self.out.get_ref().lock_shared();
        }
    }

    /// Whether another writer has [marked](Self::mark_in_use) the file.
    pub fn is_in_use(&self) -> bool {
        let file = self.out.get_ref();
        // Elsewhere even this brief lock could make another's write fail.
        cfg!(unix)
            && matches!(file.try_lock().map(|()| file.unlock()), Err(TryLockError::WouldBlock))
    }

    /// Appends the record that `encode` writes.
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<()> {
        self.record.clear();
        encode(&mut self.record)
            .and_then(|()| self.out.write_all(&self.record))
            .map_err(Error::at(&self.path))?;
        if self.flushed_at.elapsed() >= FLUSH_INTERVAL {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        self.flushed_at = Instant::now();
        self.out.flush().map_err(Error::at(&self.path))
    }
}
