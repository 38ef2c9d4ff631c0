//! `monitor.csv`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::clock::unix_time;
use crate::csv::{Sheet, cell};
use crate::error::malformed;
use crate::file::LogFile;
use crate::{Error, Metrics, Result, Start};

pub(crate) const COLUMNS: [&str; 3] = ["r", "l", "t"];

type Header = serde_json::Map<String, serde_json::Value>;

/// Writes a line per episode, like Stable-Baselines3's `monitor.csv`.
///
/// It buffers and flushes as the other file writers do; see [`Writer`](crate::Writer). On Unix, a
/// file that another writer still has open is never cut or overwritten: the two share it.
#[derive(Debug)]
pub struct MonitorWriter {
    file: LogFile,
    extra_columns: Vec<String>,
    episodes: u64,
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

    fn start(
        path: &Path,
        mut header: Header,
        extra_columns: &[&str],
        start: Start,
    ) -> Result<Self> {
        let columns = [&COLUMNS, extra_columns].concat();
        let mut seen = HashSet::new();
        if let Some(name) = columns.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::Columns(format!("there is already a column {name:?}")));
        }
        let t_start = header.entry("t_start").or_insert(unix_time().as_secs_f64().into()).as_f64();
        let opened = LogFile::open(path)?;
        let _turn = opened.take_turn();
        let (file, (episodes, kept_seconds), offset) = if opened.is_in_use() {
            let join = || {
                let old = Sheet::read(File::open(path)?)?;
                let kept = copy(&old, &mut io::sink(), header, &columns, Start::Append)?;
                Ok((kept, t_start.zip(old.t_start()).map(|(own, first)| own - first)))
            };
            let (kept, offset) = join().map_err(Error::at(path))?;
            (opened, kept, offset)
        } else {
            let (file, kept) = LogFile::start(path, start, |old, new| {
                copy(&Sheet::read(old)?, new, header, &columns, start)
            })?;
            (file, kept, None)
        };
        file.mark_in_use();
        let extra_columns = extra_columns.iter().map(|&name| name.to_owned()).collect();
        Ok(Self { file, extra_columns, episodes, kept_seconds, offset })
    }

    /// How many episodes the file held after opening it, and have been written since.
    pub fn episodes(&self) -> u64 {
        self.episodes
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
        self.episodes += 1;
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

/// Copies the episodes that `start` keeps. Returns how many they are, and the time of the last.
fn copy(
    old: &Sheet,
    new: &mut dyn Write,
    header: Header,
    columns: &[&str],
    start: Start,
) -> io::Result<(u64, f64)> {
    copy_comment(old, new, header)?;
    let mut names = Vec::new();
    cell::write_record(&mut names, columns, |out, key| cell::write_key(out, key))?;
    if let Some(line) = old.header() {
        let is_cut_short = old.keys().is_empty() && names.starts_with(line.text());
        if !is_cut_short && old.keys() != columns {
            return Err(line.error(&format!("is not {}", columns.join(","))));
        }
    }
    new.write_all(&names)?;

    let mut kept = (0, 0.0);
    for (number, row) in (1..).take_while(|&number| start.keeps(number)).zip(old.sure_rows()) {
        let row = row?;
        let [.., seconds] = row.episode()?;
        row.write(new, columns.len())?;
        kept = (number, seconds);
    }
    Ok(kept)
}

/// Copies the first line. If that is missing, torn or no longer JSON, writes `header` in its place.
fn copy_comment(old: &Sheet, new: &mut dyn Write, mut header: Header) -> io::Result<()> {
    match old.comment() {
        Some(line) if !line.starts_with("#{") && line != "#" => {
            return Err(malformed("line 1 is not a # and a JSON object".into()));
        }
        Some(line) if serde_json::from_str::<Header>(&line[1..]).is_ok() => {
            return writeln!(new, "{line}");
        }
        _ => {}
    }
    let t_start = old.t_start().filter(|_| old.has_whole_comment());
    header.extend(t_start.map(|seconds| ("t_start".into(), seconds.into())));
    writeln!(new, "#{}", serde_json::Value::Object(header))
}
