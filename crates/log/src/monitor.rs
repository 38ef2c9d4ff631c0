//! `monitor.csv`.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use crate::clock::unix_time;
use crate::file::LogFile;
use crate::lines::Lines;
use crate::{Result, Start};

const COLUMNS: &str = "r,l,t";

/// Writes a line per episode, like Stable-Baselines3's `monitor.csv`.
///
/// It buffers and flushes as the other file writers do; see [`Writer`](crate::Writer).
#[derive(Debug)]
pub struct MonitorWriter {
    file: LogFile,
    /// The time of the last episode kept from before.
    kept_seconds: f64,
    /// What is added to every time, which the first write settles.
    offset: Option<f64>,
}

impl MonitorWriter {
    /// Opens the file at `path`, creating its folder if need be. A continued file keeps its header.
    ///
    /// # Errors
    /// If the file cannot be written, or is to be continued and is not such a log.
    pub fn open(path: impl AsRef<Path>, env_id: Option<&str>, start: Start) -> Result<Self> {
        let (file, kept_seconds) = LogFile::start(path.as_ref(), start, |old, new| {
            let mut old = Lines::new(old)?;
            copy_header(&mut old, new, env_id)?;
            copy_episodes(&mut old, new, start)
        })?;
        Ok(Self { file, kept_seconds, offset: None })
    }

    /// Logs an episode that ended `seconds` into the run.
    ///
    /// Readers sort episodes by time. So if the first episode added to a continued file is
    /// earlier than the last one in it, the caller's clock is taken to have restarted, and times
    /// count on from that last episode.
    pub fn write(&mut self, episode_return: f64, length: u64, seconds: f64) -> Result<()> {
        let restarted = to_microsecond(seconds) < self.kept_seconds;
        let offset = if restarted { self.kept_seconds } else { 0.0 };
        let seconds = to_microsecond(seconds + *self.offset.get_or_insert(offset));
        self.file.append(|out| writeln!(out, "{episode_return:?},{length},{seconds:?}"))
    }

    /// Hands everything written so far to the operating system.
    pub fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }
}

fn to_microsecond(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

/// Copies the two lines of the header, and supplies any that is missing or torn.
fn copy_header(old: &mut Lines, new: &mut dyn Write, env_id: Option<&str>) -> io::Result<()> {
    match old.next()? {
        Some(line) if !line.bytes.starts_with(b"#{") && line.bytes != b"#" => {
            return Err(old.error("is not a # and a JSON object"));
        }
        Some(line) if !line.torn => new.write_all(&line.bytes)?,
        _ => {
            let header = json!({ "t_start": unix_time().as_secs_f64(), "env_id": env_id });
            write!(new, "#{header}")?;
        }
    }
    if let Some(line) = old.next()? {
        let cut_short = line.torn && COLUMNS.as_bytes().starts_with(&line.bytes);
        if !cut_short && line.bytes != COLUMNS.as_bytes() {
            return Err(old.error(&format!("is not {COLUMNS}")));
        }
    }
    writeln!(new, "\n{COLUMNS}")
}

/// Copies the episodes that `start` keeps, and returns the time of the last.
fn copy_episodes(old: &mut Lines, new: &mut dyn Write, start: Start) -> io::Result<f64> {
    let mut seconds = 0.0;
    for _ in (1..).take_while(|&episode| start.keeps(episode)) {
        let Some(line) = old.next()?.filter(|line| !line.torn) else {
            break;
        };
        seconds = read_seconds(&line.bytes).ok_or_else(|| old.error("is not three numbers"))?;
        new.write_all(&line.bytes)?;
        new.write_all(b"\n")?;
    }
    Ok(seconds)
}

fn read_seconds(line: &[u8]) -> Option<f64> {
    let cells = str::from_utf8(line).ok()?.split(',');
    let numbers: Vec<f64> = cells.map(|cell| cell.parse().ok()).collect::<Option<_>>()?;
    let [_, _, seconds] = numbers.try_into().ok()?;
    Some(seconds)
}
