//! `progress.csv`.

pub(crate) mod cell;
mod copy;
mod row;
mod sheet;

use std::collections::HashSet;
use std::path::Path;

use crate::file::LogFile;
use crate::writer::STEP_KEY;
use crate::{Metrics, Result, Start, Writer};
pub use cell::unguard_csv_text;
use cell::write_record;
use copy::copy;
pub use sheet::Sheet;

/// Writes a header of keys and then a line per row, like Stable-Baselines3's `progress.csv`.
///
/// The step goes in the column `time/total_timesteps`. A new key adds a column, which costs one
/// copy of the file. Text that a spreadsheet would run as a formula gets a leading `'`.
#[derive(Debug)]
pub struct CsvWriter {
    file: LogFile,
    columns: Vec<String>,
    known: HashSet<String>,
}

impl CsvWriter {
    /// Opens the file at `path`, creating its folder if need be.
    ///
    /// # Errors
    /// If the file cannot be written, or is to be continued and is not such a log.
    pub fn open(path: impl AsRef<Path>, start: Start) -> Result<Self> {
        let (file, columns) = LogFile::start(path.as_ref(), start, |old, new| {
            copy(&Sheet::read(old)?, new, start, &[])
        })?;
        Ok(Self { file, known: columns.iter().cloned().collect(), columns })
    }

    fn add_missing_columns(&mut self, metrics: &Metrics) -> Result<()> {
        let keys = metrics.iter().map(|(key, _)| key);
        let added: Vec<_> = keys.filter(|&key| !self.known.contains(key)).collect();
        if !added.is_empty() {
            self.columns = self
                .file
                .rewrite(|old, new| copy(&Sheet::read(old)?, new, Start::Append, &added))?;
            self.known = self.columns.iter().cloned().collect();
        }
        Ok(())
    }
}

impl Writer for CsvWriter {
    fn write(&mut self, step: u64, metrics: &Metrics) -> Result<()> {
        if metrics.is_empty() {
            return Ok(());
        }
        self.add_missing_columns(metrics)?;
        self.file.append(|out| {
            write_record(out, &self.columns, |out, key| match metrics.get(key) {
                _ if key == STEP_KEY => write!(out, "{step}"),
                Some(value) => cell::write_value(out, value),
                None => Ok(()),
            })
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }
}
