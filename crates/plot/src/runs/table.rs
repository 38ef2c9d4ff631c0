//! Columns of numbers from a CSV file, which a run may be writing or a spreadsheet may have saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder};

use crate::{Error, Result};

pub(super) struct Table<'a> {
    pub(super) keys: Vec<String>,
    path: &'a Path,
    reader: Reader<Take<File>>,
    extent: Extent,
}

/// The file as it was when it was opened. What a run adds later is not read.
struct Extent {
    length: u64,
    ends_in_newline: bool,
    /// It has a byte-order mark or CRLF. A spreadsheet may leave a whole last line unended.
    from_spreadsheet: bool,
}

impl Extent {
    fn of(mut file: &File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let (mut first_line, mut last_byte) = (Vec::new(), Vec::new());
        BufReader::new(file).read_until(b'\n', &mut first_line)?;
        file.seek(SeekFrom::Start(length.saturating_sub(1)))?;
        file.take(1).read_to_end(&mut last_byte)?;
        file.rewind()?;
        let from_spreadsheet =
            first_line.starts_with("\u{feff}".as_bytes()) || first_line.ends_with(b"\r\n");
        Ok(Self { length, ends_in_newline: last_byte == b"\n", from_spreadsheet })
    }
}

impl<'a> Table<'a> {
    /// `None` if there is no such file, or it has no whole header yet.
    pub(super) fn open(path: &'a Path, comment: Option<u8>) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|cause| Error::read(path, cause))?,
        };
        let extent = Extent::of(&file).map_err(|cause| Error::read(path, cause))?;
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .comment(comment)
            .from_reader(file.take(extent.length));
        let (mut table, mut header) =
            (Self { keys: Vec::new(), path, reader, extent }, ByteRecord::new());
        if !table.next(&mut header)? {
            return Ok(None);
        }
        for key in &header {
            let key = str::from_utf8(key).map_err(|_| Error::read(path, "it is not UTF-8 text"))?;
            table.keys.push(tolman_log::unguard_csv_text(key).into());
        }
        Ok(Some(table))
    }

    /// These columns of every row in which none of them is empty.
    pub(super) fn numbers<const N: usize>(mut self, keys: [&str; N]) -> Result<Vec<[f64; N]>> {
        let mut columns = [0; N];
        for (column, key) in columns.iter_mut().zip(keys) {
            *column = (self.keys.iter().position(|known| known == key))
                .ok_or_else(|| Error::read(self.path, format!("it has no column {key:?}")))?;
        }
        let (mut rows, mut record) = (Vec::new(), ByteRecord::new());
        while self.next(&mut record)? {
            if record.len() != self.keys.len() {
                let counts = format!("{} cells for {} columns", record.len(), self.keys.len());
                return Err(self.bad_row(&record, &counts));
            }
            let cells = columns.map(|column| record[column].trim_ascii());
            if cells.iter().any(|cell| cell.is_empty()) {
                continue;
            }
            let mut row = [0.0; N];
            for ((number, cell), key) in row.iter_mut().zip(cells).zip(keys) {
                let text = || self.bad_row(&record, &format!("text, not a number, under {key:?}"));
                *number = parse(cell).ok_or_else(text)?;
            }
            rows.push(row);
        }
        Ok(rows)
    }

    /// Reads a record, and tells whether there was a whole one.
    fn next(&mut self, record: &mut ByteRecord) -> Result<bool> {
        let found =
            self.reader.read_byte_record(record).map_err(|cause| Error::read(self.path, cause))?;
        let Extent { length, ends_in_newline, from_spreadsheet } = self.extent;
        let last = self.reader.position().byte() == length;
        let torn =
            last && (record.len() < self.keys.len() || !(ends_in_newline || from_spreadsheet));
        Ok(found && !torn)
    }

    fn bad_row(&self, record: &ByteRecord, fault: &str) -> Error {
        let row = record.position().map_or(0, csv::Position::record);
        Error::read(self.path, format!("row {row} after the header has {fault}"))
    }
}

fn parse(cell: &[u8]) -> Option<f64> {
    match cell {
        b"True" | b"TRUE" => Some(1.0),
        b"False" | b"FALSE" => Some(0.0),
        _ => str::from_utf8(cell).ok()?.parse().ok(),
    }
}
