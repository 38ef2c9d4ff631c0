//! One record of a [`Sheet`].

use std::io::{self, Write};
use std::ops::Range;

use csv::ByteRecord;

use super::cell::write_record;
use super::sheet::Sheet;
use crate::error::malformed;
use crate::monitor::COLUMNS;

pub(crate) struct Row<'a> {
    sheet: &'a Sheet,
    record: ByteRecord,
    /// Where it lies in the file, without line endings.
    place: Range<usize>,
}

fn is_line_ending(byte: &&u8) -> bool {
    b"\r\n".contains(byte)
}

impl<'a> Row<'a> {
    pub(super) fn new(sheet: &'a Sheet, record: ByteRecord, read: Range<usize>) -> Self {
        let start =
            read.start + sheet.bytes[read.clone()].iter().take_while(is_line_ending).count();
        let end =
            read.end - sheet.bytes[start..read.end].iter().rev().take_while(is_line_ending).count();
        Self { sheet, record, place: start..end }
    }

    /// Its bytes as the file has them.
    pub fn text(&self) -> &[u8] {
        &self.sheet.bytes[self.place.clone()]
    }

    pub(super) fn is_last(&self) -> bool {
        self.sheet.bytes[self.place.end..].iter().all(|byte| is_line_ending(&byte))
    }

    pub(super) fn has_line_ending(&self) -> bool {
        self.place.end < self.sheet.bytes.len()
    }

    /// Whether the file ends between the quotes of its last cell.
    pub(super) fn has_open_quote(&self) -> bool {
        let has_eaten_ending =
            self.record.as_slice().last().is_some_and(|byte| is_line_ending(&byte));
        self.text().iter().filter(|&&byte| byte == b'"').count() % 2 == 1
            && (has_eaten_ending || !self.has_line_ending())
    }

    pub(super) fn width(&self) -> usize {
        self.record.len()
    }

    /// Its cells, up to the last that is not empty.
    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let empty =
            self.record.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count();
        self.record.iter().take(self.width() - empty)
    }

    pub(super) fn has_decimal_point(&self) -> bool {
        self.cells().any(|cell| cell.contains(&b'.') && self.parse(cell).is_some())
    }

    /// A cell with a decimal point in place of any decimal comma.
    fn plain(&self, cell: &[u8]) -> String {
        let text = String::from_utf8_lossy(cell.trim_ascii());
        if self.sheet.has_decimal_commas { text.replace(',', ".") } else { text.into() }
    }

    fn parse(&self, cell: &[u8]) -> Option<f64> {
        let text = self.plain(cell);
        text.parse().ok().or_else(|| text.to_lowercase().parse::<bool>().ok().map(f64::from))
    }

    /// The number in a column, unless its cell is empty.
    pub fn number(&self, column: usize) -> io::Result<Option<f64>> {
        let cell = self.record.get(column).filter(|cell| !cell.trim_ascii().is_empty());
        cell.map(|cell| self.parse(cell).ok_or_else(|| self.misfit(column, "a number"))).transpose()
    }

    /// A step, also in the forms `2048.0` and `1E+11` that other programs save.
    pub fn step(&self, column: usize) -> io::Result<u64> {
        let exact = self.record.get(column).and_then(|cell| self.plain(cell).parse().ok());
        let real = self.number(column)?.filter(|real| *real >= 0.0 && real.fract() == 0.0);
        exact.or(real.map(|real| real as u64)).ok_or_else(|| self.misfit(column, "a whole number"))
    }

    /// The return, the length and the time in a row of a monitor file.
    pub fn episode(&self) -> io::Result<[f64; 3]> {
        let [total, length, seconds] = COLUMNS.map(|key| {
            let column = self.sheet.column(key)?;
            self.number(column)?.ok_or_else(|| self.misfit(column, "a number"))
        });
        Ok([total?, length?, seconds?])
    }

    fn misfit(&self, column: usize, needed: &str) -> io::Error {
        let cell = String::from_utf8_lossy(self.record.get(column).unwrap_or_default());
        let (shown, key): (String, _) =
            (cell.chars().take(40).collect(), &self.sheet.keys()[column]);
        self.error(&format!("has {shown:?} under {key:?}, which is not {needed}"))
    }

    pub fn error(&self, problem: &str) -> io::Error {
        let before = self.sheet.bytes[..self.place.start].iter().filter(|&&byte| byte == b'\n');
        malformed(format!("line {} {problem}", before.count() + 1))
    }

    /// Writes it as a line of `width` cells, with commas and decimal points.
    pub fn write(&self, out: &mut dyn Write, width: usize) -> io::Result<()> {
        // Copying keeps the text `"1"` apart from the number 1.
        if self.sheet.delimiter == b',' && self.width() <= width {
            out.write_all(self.text())?;
            return writeln!(out, "{}", ",".repeat(width - self.width()));
        }
        let cells = (0..width).map(|column| self.record.get(column).unwrap_or_default());
        write_record(out, cells, |out, cell| match cell.is_empty() || self.parse(cell).is_some() {
            true => out.write_all(self.plain(cell).as_bytes()),
            false => {
                let parts = Vec::from_iter(cell.split(|&byte| byte == b'"'));
                out.write_all(&[b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat())
            }
        })
    }
}
