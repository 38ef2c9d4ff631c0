//! TensorBoard event files.

mod proto;
mod record;
mod summary;

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use prost::Message;

use crate::clock::unix_time;
use crate::error::malformed;
use crate::file::LogFile;
use crate::folder::names_after;
use crate::rewrite::rewrite;
use crate::{Error, Metrics, Result, Start, Writer};
use proto::{Event, EventStep, SessionLog, Summary};

const FILE_PREFIX: &str = "events.out.tfevents.";

/// A picture or an animation, encoded by the caller so that this crate needs no image codec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedImage {
    /// The width in pixels.
    pub width: u32,
    /// The height in pixels.
    pub height: u32,
    /// The content of a PNG, JPEG or GIF file.
    pub bytes: Vec<u8>,
}

/// Writes scalars, text, images and hyper-parameters for TensorBoard.
///
/// All the event files in a folder are one log. Each writer adds a file, because a TensorBoard
/// that is running would not notice an old file being cut and continued.
#[derive(Debug)]
pub struct TensorBoardWriter {
    file: LogFile,
}

impl TensorBoardWriter {
    /// Opens the log in `folder`, which is created if need be. [`Start::Overwrite`] deletes the
    /// event files that are there.
    ///
    /// # Errors
    /// If the folder cannot be written, or a file to be cut is damaged before its last record.
    pub fn open(folder: impl AsRef<Path>, start: Start) -> Result<Self> {
        let folder = folder.as_ref();
        let suffixes = names_after(folder, FILE_PREFIX).map_err(Error::at(folder))?;
        for suffix in &suffixes {
            let path = folder.join(format!("{FILE_PREFIX}{suffix}"));
            match start {
                Start::Overwrite => fs::remove_file(&path).map_err(Error::at(&path))?,
                Start::Append => {}
                Start::KeepUpTo(_) => rewrite(&path, |old, new| copy(old, new, start))?,
            }
        }

        let file = LogFile::open(&folder.join(next_file_name(&suffixes)))?;
        let mut writer = Self { file };
        let version = Event { file_version: Some("brain.Event:2".to_owned()), ..event_at(0) };
        writer.append(&version)?;
        // A running TensorBoard forgets what it has read from the step of a start onwards,
        // except at the first start that it sees.
        match start {
            Start::KeepUpTo(last) if !suffixes.is_empty() => {
                writer.mark_start(last.saturating_add(1))?;
            }
            Start::Append if !suffixes.is_empty() => {}
            _ => writer.mark_start(0)?,
        }
        writer.flush()?;
        Ok(writer)
    }

    /// Logs `image` under `key` as of `step`. TensorBoard plays an animated GIF as a video.
    pub fn write_image(&mut self, step: u64, key: &str, image: EncodedImage) -> Result<()> {
        self.append_summary(step, summary::image(key, image))
    }

    fn mark_start(&mut self, step: u64) -> Result<()> {
        let status = proto::SESSION_START;
        self.append(&Event { session_log: Some(SessionLog { status }), ..event_at(step) })
    }

    fn append_summary(&mut self, step: u64, summary: Summary) -> Result<()> {
        self.append(&Event { summary: Some(summary), ..event_at(step) })
    }

    fn append(&mut self, event: &Event) -> Result<()> {
        self.file.append(|out| record::write(out, &event.encode_to_vec()))
    }
}

impl Writer for TensorBoardWriter {
    fn write(&mut self, step: u64, metrics: &Metrics) -> Result<()> {
        if metrics.is_empty() {
            return Ok(());
        }
        self.append_summary(step, summary::metrics(metrics))
    }

    fn write_hparams(&mut self, hparams: &Metrics, metric_keys: &[&str]) -> Result<()> {
        self.append_summary(0, summary::hparams(hparams, metric_keys))
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }
}

fn event_at(step: u64) -> Event {
    Event {
        wall_time: unix_time().as_secs_f64(),
        step: step.try_into().unwrap_or(i64::MAX),
        ..Default::default()
    }
}

/// TensorBoard reads files in the order of their names, so the time in the name has to rise even
/// when the clock does not.
fn next_file_name(suffixes: &[String]) -> String {
    let seconds = suffixes
        .iter()
        .filter_map(|suffix| suffix.split('.').next()?.parse().ok())
        .map(|seconds: u64| seconds.saturating_add(1))
        .fold(unix_time().as_secs(), u64::max);
    format!("{FILE_PREFIX}{seconds:010}")
}

/// Copies the events that `start` keeps.
fn copy(mut old: impl Read, new: &mut dyn Write, start: Start) -> io::Result<()> {
    while let Some(data) = record::read(&mut old)? {
        let event = EventStep::decode(data.as_slice())
            .map_err(|cause| malformed(format!("a record is not an event ({cause})")))?;
        if start.keeps(event.step.try_into().unwrap_or(0)) {
            record::write(new, &data)?;
        }
    }
    Ok(())
}
