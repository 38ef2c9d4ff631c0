//! The rows of a file, one at a time.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::load::SOURCES;
use crate::{Error, Result};

/// How files that are often mistaken for logs begin.
const BINARY: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a zip archive, as .npz and .xlsx files are"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x80", "a pickle"),
    (b"\x89HDF", "an HDF5 file outside a Minari data set"),
    (b"PAR1\x15", "a Parquet file"),
    (b"\x1f\x8b", "compressed with gzip"),
];

/// The file's bytes, as UTF-8 if they have a byte-order mark.
fn text(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)))
}

/// An error if the file is not text.
pub fn check_is_text(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    let read = text(path).and_then(|text| text.take(512).read_to_end(&mut start));
    read.map_err(|cause| Error::read(path, cause))?;
    // A stray one may sit in a note.
    let controls =
        start.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let is_binary = 20 * controls.count() > start.len();
    let what = match BINARY.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => what,
        None if is_binary => "binary, or UTF-16 without a byte-order mark",
        None => return Ok(()),
    };
    Err(Error::invalid(path, format!("it is {what}; {SOURCES}")))
}

/// The cells of one row.
#[derive(Clone, Default)]
pub struct Row(ByteRecord);

impl Row {
    /// How many cells it has, with empty ones.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The same without the empty ones at its end.
    pub fn width(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    /// A cell without its padding. Those beyond the row's end are empty.
    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        let cell = self.0.get(column).unwrap_or_default();
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && *byte != b'"';
        if cell.first().is_none_or(is_plain) && cell.last().is_none_or(is_plain) {
            return cell;
        }
        // The parser keeps quotes that follow padding.
        let is_padding = |c: char| c.is_whitespace() || "\"\u{feff}\u{200b}".contains(c);
        str::from_utf8(cell)
            .map_or(cell.trim_ascii(), |cell| cell.trim_matches(is_padding).as_bytes())
    }

    /// A cell as text.
    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.cell(column)).into_owned()
    }

    /// Whether a quoted cell holds a line with this many delimiters, which must be another row.
    pub fn swallows_a_row(&self, delimiter: u8, count: usize) -> bool {
        let is_row = |line: &[u8]| line.iter().filter(|&&byte| byte == delimiter).count() >= count;
        let bytes = self.0.as_slice();
        (bytes.contains(&b'\n') || bytes.contains(&b'\r'))
            && self.0.iter().any(|cell| cell.split(is_line_end).skip(1).any(is_row))
    }

    /// The number of the line on which it begins. The parser's own count is off after blank lines
    /// and carriage returns, so this reads the file again, which only an error pays for.
    pub fn line(&self, path: &Path) -> io::Result<usize> {
        let start = self.0.position().map_or(0, csv::Position::byte);
        let (mut line, mut previous) = (1, 0);
        for (offset, byte) in (0..).zip(BufReader::new(text(path)?).bytes()) {
            let byte = byte?;
            if offset >= start && !is_line_end(&byte) {
                break;
            }
            line += usize::from(is_line_end(&byte) && [previous, byte] != *b"\r\n");
            previous = byte;
        }
        Ok(line)
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Reads the rows that are not blank.
pub struct Rows<'a> {
    path: &'a Path,
    reader: csv::Reader<Box<dyn Read>>,
}

impl<'a> Rows<'a> {
    /// Begins after the first `skipped` rows.
    pub fn open(path: &'a Path, delimiter: u8, skipped: usize) -> Result<Self> {
        let text = text(path).map_err(|cause| Error::read(path, cause))?;
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(text);
        let (mut rows, mut row) = (Self { path, reader }, Row::default());
        for _ in 0..skipped {
            rows.read(&mut row)?;
        }
        Ok(rows)
    }

    /// Overwrites `row` with the next one, and tells whether there was one.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            let found = self.reader.read_byte_record(&mut row.0);
            let found = found.map_err(|cause| Error::read(self.path, cause.into()))?;
            if !found || row.width() > 0 {
                return Ok(found);
            }
        }
    }
}
