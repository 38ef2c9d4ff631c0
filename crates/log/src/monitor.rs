//! `monitor.csv`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use crate::clock::unix_time;
use crate::csv::cell;
use crate::file::LogFile;
use crate::lines::Lines;
use crate::{Error, Metrics, Result, Start};

const COLUMNS: [&str; 3] = ["r", "l", "t"];

type Header = serde_json::Map<String, serde_json::Value>;

/// Writes a line per episode, like Stable-Baselines3's `monitor.csv`.
///
/// It buffers and flushes as the other file writers do; see [`Writer`](crate::Writer).
#[derive(Debug)]
pub struct MonitorWriter {
    file: LogFile,
    extra_columns: Vec<String>,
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
        let header = Header::from_iter([("env_id".to_owned(), env_id.into())]);
        Self::start(path.as_ref(), header, &[], start)
    }

    /// Like [`open`](Self::open), with `extra_columns` after `r,l,t` and with `header` as the
    /// first line of a new file. The header gets a `t_start` if it has none.
    ///
    /// # Errors
    /// Also if a column is named twice, or a file to be continued has other columns.
    pub fn open_with(
        path: impl AsRef<Path>,
        header: &Metrics,
        extra_columns: &[&str],
        start: Start,
    ) -> Result<Self> {
        let header = header.iter().map(|(key, value)| (key.to_owned(), value.to_json()));
        Self::start(path.as_ref(), header.collect(), extra_columns, start)
    }

    fn start(path: &Path, header: Header, extra_columns: &[&str], start: Start) -> Result<Self> {
        let columns = [&COLUMNS, extra_columns].concat();
        let mut seen = HashSet::new();
        if let Some(name) = columns.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::Columns(format!("there is already a column {name:?}")));
        }
        let (file, kept_seconds) = LogFile::start(path, start, |old, new| {
            let mut old = Lines::new(old)?;
            copy_header(&mut old, new, header)?;
            copy_columns(&mut old, new, &columns)?;
            copy_episodes(&mut old, new, columns.len(), start)
        })?;
        let extra_columns = extra_columns.iter().map(|&name| name.to_owned()).collect();
        Ok(Self { file, extra_columns, kept_seconds, offset: None })
    }

    /// Logs an episode that ended `seconds` into the run.
    ///
    /// Readers sort episodes by time. So if the first episode added to a continued file is
    /// earlier than the last one in it, the caller's clock is taken to have restarted, and times
    /// count on from that last episode.
    pub fn write(&mut self, episode_return: f64, length: u64, seconds: f64) -> Result<()> {
        self.write_with(episode_return, length, seconds, &Metrics::default())
    }

    /// Like [`write`](Self::write), with values for the extra columns. A column that `extras`
    /// lacks is an empty cell.
    ///
    /// # Errors
    /// Also if a key of `extras` is not one of the extra columns.
    pub fn write_with(
        &mut self,
        episode_return: f64,
        length: u64,
        seconds: f64,
        extras: &Metrics,
    ) -> Result<()> {
        let columns = &self.extra_columns;
        let unknown = extras.iter().find(|&(key, _)| columns.iter().all(|name| name != key));
        if let Some((key, _)) = unknown {
            return Err(Error::Columns(format!(
                "{key:?} is not among the extra columns {columns:?}"
            )));
        }
        let restarted = to_microsecond(seconds) < self.kept_seconds;
        let offset = if restarted { self.kept_seconds } else { 0.0 };
        let seconds = to_microsecond(seconds + *self.offset.get_or_insert(offset));
        self.file.append(|out| {
            write!(out, "{episode_return:?},{length},{seconds:?}")?;
            for name in columns {
                out.push(b',');
                if let Some(value) = extras.get(name) {
                    cell::write_value(out, value)?;
                }
            }
            out.write_all(b"\n")
        })
    }

    /// Hands everything written so far to the operating system.
    pub fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }
}

fn to_microsecond(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

/// Copies the first line, or writes `header` if the line is missing or torn.
fn copy_header(old: &mut Lines, new: &mut dyn Write, mut header: Header) -> io::Result<()> {
    match old.next()? {
        Some(line) if !line.bytes.starts_with(b"#{") && line.bytes != b"#" => {
            return Err(old.error("is not a # and a JSON object"));
        }
        Some(line) if !line.torn => new.write_all(&line.bytes)?,
        _ => {
            header.entry("t_start").or_insert(unix_time().as_secs_f64().into());
            write!(new, "#{}", serde_json::Value::Object(header))?;
        }
    }
    new.write_all(b"\n")
}

/// Writes the names of the columns, which those of a continued file must match.
fn copy_columns(old: &mut Lines, new: &mut dyn Write, columns: &[&str]) -> io::Result<()> {
    let mut names = Vec::new();
    cell::write_record(&mut names, columns, |out, key| cell::write_key(out, key))?;
    new.write_all(&names)?;
    names.pop();
    if let Some(line) = old.next_record()? {
        let cut_short = line.torn && names.starts_with(&line.bytes);
        if !cut_short && line.bytes != names {
            return Err(old.error(&format!("is not {}", columns.join(","))));
        }
    }
    Ok(())
}

/// Copies the episodes that `start` keeps, and returns the time of the last.
fn copy_episodes(
    old: &mut Lines,
    new: &mut dyn Write,
    width: usize,
    start: Start,
) -> io::Result<f64> {
    let mut seconds = 0.0;
    for _ in (1..).take_while(|&episode| start.keeps(episode)) {
        let Some(record) = old.next_record()? else {
            break;
        };
        let cells = cell::split(old, &record)?;
        if record.torn {
            break;
        }
        if cells.len() != width {
            return Err(old.error(&format!("does not have {width} cells")));
        }
        seconds =
            read_seconds(&cells).ok_or_else(|| old.error("does not start with three numbers"))?;
        new.write_all(&record.bytes)?;
        new.write_all(b"\n")?;
    }
    Ok(seconds)
}

fn read_seconds(cells: &[&[u8]]) -> Option<f64> {
    let number = |cell: &[u8]| str::from_utf8(cell).ok()?.parse().ok();
    match cells.first_chunk()?.map(number) {
        [Some(_), Some(_), seconds] => seconds,
        _ => None,
    }
}
