//! The one reader of CSV logs, which a run may be writing or a spreadsheet may have saved.

use std::collections::HashSet;
use std::io::{self, Read, Write};

use csv::{ByteRecord, ReaderBuilder};
use encoding_rs::{Encoding, UTF_8};

use super::cell::{unguard_csv_text, write_key, write_record};
use super::row::Row;
use crate::error::malformed;
use crate::monitor::COLUMNS;
use crate::writer::STEP_KEY;

const DELIMITERS: [u8; 3] = *b",;\t";

/// A `progress.csv` or a `monitor.csv`, read into memory.
///
/// A run may still be writing the file, and a spreadsheet may have saved it in its own dialect. A
/// last row that was cut short is left out. Errors name the line that they are about.
#[derive(Debug)]
pub struct Sheet {
    pub(super) bytes: Vec<u8>,
    pub(super) delimiter: u8,
    pub(super) has_decimal_commas: bool,
    /// Another program saved it, so a last line without an ending is no sign of a kill.
    is_resaved: bool,
    /// Where the header begins.
    start: usize,
    comment: Option<String>,
    keys: Vec<String>,
}

impl Sheet {
    /// Reads a whole file, with commas, semicolons or tabs between its cells.
    pub fn read(mut file: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mark = Encoding::for_bom(&bytes);
        if mark.is_some() {
            bytes = UTF_8.decode(&bytes).0.into_owned().into_bytes();
        }
        // Excel takes such a line for a hint at the separator.
        if let [b's', b'e', b'p', b'=', _, b'\r' | b'\n', ..] = bytes[..] {
            bytes.drain(..5);
        }
        let is_resaved = mark.is_some() || bytes.windows(2).any(|pair| pair == b"\r\n");
        let first = bytes.len() - bytes.trim_ascii_start().len();
        let start = match bytes[first..] {
            [b'#', ..] | [b'"', b'#', ..] => {
                let length = bytes[first..].iter().position(|byte| b"\r\n".contains(byte));
                length.map_or(bytes.len(), |length| first + length)
            }
            _ => 0,
        };
        let delimiter = delimiter_of(&bytes[start..]);
        let mut sheet = Self {
            comment: (start > 0).then(|| comment(&bytes[first..start], delimiter)),
            is_resaved: is_resaved || delimiter != b',',
            has_decimal_commas: false,
            keys: Vec::new(),
            bytes,
            delimiter,
            start,
        };
        sheet.keys = sheet.read_keys()?;
        // Beside decimal points, a comma may part thousands or anything else.
        sheet.has_decimal_commas =
            delimiter != b',' && !sheet.records().skip(1).any(|row| row.has_decimal_point());
        Ok(sheet)
    }

    fn read_keys(&self) -> io::Result<Vec<String>> {
        let Some(header) = self.records().next().filter(|header| !self.is_torn(header)) else {
            return Ok(Vec::new());
        };
        // Where only some names have spaces around them, those are part of the names.
        let is_padded = header.cells().skip(1).all(|cell| cell.trim_ascii() != cell);
        let key = |cell| {
            let key = str::from_utf8(cell).map_err(|_| header.error("is not UTF-8"))?;
            Ok(unguard_csv_text(if is_padded || is_known(cell) { key.trim() } else { key })
                .to_owned())
        };
        let keys: Vec<_> = header.cells().map(key).collect::<io::Result<_>>()?;
        if keys.iter().collect::<HashSet<_>>().len() < keys.len() {
            return Err(header.error("names a column twice"));
        }
        Ok(keys)
    }

    /// The header and the rows, without empty ones.
    fn records(&self) -> impl Iterator<Item = Row<'_>> {
        let mut reader = reader(&self.bytes[self.start..], self.delimiter);
        let mut end = self.start;
        let records = std::iter::from_fn(move || {
            let mut cells = ByteRecord::new();
            // Bytes in memory that may have any number of cells cannot fail to be read.
            reader.read_byte_record(&mut cells).ok().filter(|&found| found)?;
            let start = std::mem::replace(&mut end, self.start + reader.position().byte() as usize);
            Some(Row::new(self, cells, start..end))
        });
        records.filter(|row| row.cells().next().is_some())
    }

    /// Whether its writer seems to have stopped in the middle of this row.
    fn is_torn(&self, row: &Row<'_>) -> bool {
        row.is_last() && (row.has_open_quote() || !(row.has_line_ending() || self.is_resaved))
    }

    /// The first line, if it begins with `#`.
    pub(crate) fn comment(&self) -> Option<&str> {
        self.comment.as_deref()
    }

    /// Whether that line has its end.
    pub(crate) fn has_whole_comment(&self) -> bool {
        (1..self.bytes.len()).contains(&self.start)
    }

    /// The Unix time at which a monitor file was begun, if its first line says so.
    pub fn t_start(&self) -> Option<f64> {
        // A spreadsheet may have taken the quotes off the JSON.
        let (_, rest) = self.comment()?.split_once("t_start")?;
        let number = rest.trim_start_matches(['"', ':', ' ']).split([',', '}']).next()?;
        number.trim().parse().ok()
    }

    /// The names of the columns; none if there is no whole header.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// What there is of the header.
    pub(crate) fn header(&self) -> Option<Row<'_>> {
        self.records().next()
    }

    /// The place of a column.
    pub(crate) fn column(&self, key: &str) -> io::Result<usize> {
        self.keys.iter().position(|known| known == key).ok_or_else(|| {
            let problem = format!("has no column {key:?}");
            self.header()
                .map_or_else(|| malformed(format!("it {problem}")), |row| row.error(&problem))
        })
    }

    /// The whole rows after the header.
    pub(crate) fn rows(&self) -> impl Iterator<Item = io::Result<Row<'_>>> {
        self.records().skip(1).filter(|row| !self.is_torn(row)).map(|row| {
            match row.cells().count() > self.keys.len() {
                true => Err(row.error("has more cells than there are columns")),
                false => Ok(row),
            }
        })
    }

    /// The same without a last one that lacks both cells and a line ending. It is worth keeping in
    /// a file, but its last number may be torn.
    pub(crate) fn sure_rows(&self) -> impl Iterator<Item = io::Result<Row<'_>>> {
        let is_doubtful = |row: &Row<'_>| !row.has_line_ending() && row.width() < self.keys.len();
        self.rows().filter(move |row| !row.as_ref().is_ok_and(is_doubtful))
    }

    /// The step and the number of each row that has one under `key`.
    pub fn series(&self, key: &str) -> io::Result<Vec<(f64, f64)>> {
        let steps = self.column(STEP_KEY)?;
        let values = self.column(key)?;
        let point = |row: io::Result<Row<'_>>| {
            let row = row?;
            Ok(row.number(steps)?.zip(row.number(values)?))
        };
        self.sure_rows().map(point).filter_map(Result::transpose).collect()
    }

    /// The return, the length and the time of each episode of a monitor file.
    pub fn episodes(&self) -> io::Result<Vec<[f64; 3]>> {
        self.sure_rows().map(|row| row?.episode()).collect()
    }

    /// The header and the whole rows, with commas and decimal points.
    pub fn write_plainly(&self, out: &mut dyn Write) -> io::Result<()> {
        write_record(out, &self.keys, |out, key| write_key(out, key))?;
        self.sure_rows().try_for_each(|row| row?.write(out, self.keys.len()))
    }
}

fn reader(bytes: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(bytes)
}

fn first_record(bytes: &[u8], delimiter: u8) -> ByteRecord {
    let mut records = reader(bytes, delimiter).into_byte_records().flatten();
    records.find(|record| !record.as_slice().is_empty()).unwrap_or_default()
}

fn is_known(cell: &[u8]) -> bool {
    COLUMNS.iter().chain([&STEP_KEY]).any(|key| key.as_bytes() == cell.trim_ascii())
}

/// The one that gives the header a column that logs have, or else the most columns.
fn delimiter_of(bytes: &[u8]) -> u8 {
    let fit = |&delimiter: &u8| {
        let header = first_record(bytes, delimiter);
        (header.iter().any(is_known), header.len())
    };
    // The last of equals wins.
    DELIMITERS.into_iter().rev().max_by_key(fit).unwrap_or(b',')
}

/// A spreadsheet cuts the line into cells at its commas, quotes those, and pads it with empty ones.
fn comment(line: &[u8], delimiter: u8) -> String {
    let text = match line {
        [b'"', ..] => Vec::from_iter(&first_record(line, delimiter)).join(&b','),
        _ => line.into(),
    };
    String::from_utf8_lossy(&text).trim_end_matches(DELIMITERS.map(char::from)).into()
}
