//! JSON lines.

use std::io::{self, Write};
use std::path::Path;

use crate::file::LogFile;
use crate::lines::Lines;
use crate::writer::STEP_KEY;
use crate::{Metrics, Result, Start, Writer};

/// Writes one JSON object per line, with the step under `time/total_timesteps`.
///
/// A number that is not finite becomes `null`, since JSON has no form for it.
#[derive(Debug)]
pub struct JsonWriter {
    file: LogFile,
}

impl JsonWriter {
    /// Opens the file at `path`, creating its folder if need be.
    ///
    /// # Errors
    /// If the file cannot be written, or is to be continued and is not such a log.
    pub fn open(path: impl AsRef<Path>, start: Start) -> Result<Self> {
        let (file, ()) =
            LogFile::start(path.as_ref(), start, |old, new| copy(Lines::new(old)?, new, start))?;
        Ok(Self { file })
    }
}

impl Writer for JsonWriter {
    fn write(&mut self, step: u64, metrics: &Metrics) -> Result<()> {
        if metrics.is_empty() {
            return Ok(());
        }
        self.file.append(|out| {
            write!(out, "{{\"{STEP_KEY}\":{step}")?;
            for (key, value) in metrics.iter().filter(|&(key, _)| key != STEP_KEY) {
                out.push(b',');
                serde_json::to_writer(&mut *out, key)?;
                out.push(b':');
                serde_json::to_writer(&mut *out, &value.to_json())?;
            }
            out.write_all(b"}\n")
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }
}

/// Copies the rows that `start` keeps.
fn copy(mut old: Lines, new: &mut dyn Write, start: Start) -> io::Result<()> {
    while let Some(line) = old.next()? {
        let step = match serde_json::from_slice::<serde_json::Value>(&line.bytes) {
            Ok(row) => row[STEP_KEY].as_u64(),
            Err(error) if line.torn && error.is_eof() => break,
            Err(_) => None,
        };
        let step =
            step.ok_or_else(|| old.error(&format!("is not a JSON object with {STEP_KEY}")))?;
        if start.keeps(step) {
            new.write_all(&line.bytes)?;
            new.write_all(b"\n")?;
        }
    }
    Ok(())
}
