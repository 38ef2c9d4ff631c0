//! A log whose dialect and columns are known.

use std::fmt::Display;
use std::path::Path;

use super::header::{Header, Places};
use super::number::{self, Decimal, Fault};
use super::rows::{Row, Rows, check_is_text};
use crate::{Columns, Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is one of this many first rows.
const PREAMBLE: usize = 100;

pub struct Table<'a> {
    pub path: &'a Path,
    pub places: Places,
    pub is_one_episode: bool,
    names: Vec<String>,
    delimiter: u8,
    decimal: Decimal,
    /// How many rows precede the first step.
    skipped: usize,
    /// How many cells the header or the first step has, with empty ones.
    usual_len: usize,
}

/// The row that is most like a header, with its delimiter and its index. Titles, comments and
/// Excel's `sep=` line lose to it.
fn find_header(path: &Path, columns: &Columns) -> Result<(Row, u8, usize)> {
    let (mut best, mut best_likeness) = (None, (0, 0));
    for delimiter in DELIMITERS {
        let (mut rows, mut row) = (Rows::open(path, delimiter, 0)?, Row::default());
        for index in 0..PREAMBLE {
            if !rows.read(&mut row)? {
                break;
            }
            let (known, width) = Header::new(&row, columns).likeness();
            // Decimal commas would make a row of numbers the widest.
            let has_numbers =
                (0..width).any(|at| number::parse(row.cell(at), Decimal::Seen('.')).is_ok());
            let likeness = (known, if has_numbers { 1 } else { width });
            if likeness > best_likeness {
                (best, best_likeness) = (Some((row.clone(), delimiter, index)), likeness);
            }
        }
    }
    best.ok_or_else(|| Error::invalid(path, "it is empty"))
}

impl<'a> Table<'a> {
    pub fn open(path: &'a Path, columns: &Columns) -> Result<Self> {
        check_is_text(path)?;
        let (mut row, delimiter, index) = find_header(path, columns)?;
        let header = Header::new(&row, columns);
        let mut table = Self {
            path,
            places: header.places().map_err(|problem| Error::invalid(path, problem))?,
            is_one_episode: columns.single_episode,
            names: header.names,
            delimiter,
            decimal: Decimal::Unknown,
            skipped: index + 1,
            usual_len: row.len(),
        };
        let mut rows = table.rows()?;
        if rows.read(&mut row)? && table.holds_units(&row) {
            table.skipped += 1;
            rows.read(&mut row)?;
        }
        table.usual_len = table.usual_len.max(row.len());
        table.decimal = match columns.decimal {
            Some(mark @ ('.' | ',')) => Decimal::Given(mark),
            Some(mark) => return Err(table.error(format!("`decimal` is `.` or `,`, not `{mark}`"))),
            None => table.find_decimal()?,
        };
        Ok(table)
    }

    /// The rows of steps.
    pub fn rows(&self) -> Result<Rows<'a>> {
        Rows::open(self.path, self.delimiter, self.skipped)
    }

    fn holds_units(&self, row: &Row) -> bool {
        let parse = |column| number::parse(row.cell(column), Decimal::Unknown);
        self.places.used().all(|column| matches!(parse(column), Err(Fault::NoNumber)))
    }

    /// The first number that allows only one mark decides, and the rest must agree with it.
    fn find_decimal(&self) -> Result<Decimal> {
        let (mut rows, mut row) = (self.rows()?, Row::default());
        while rows.read(&mut row)? {
            let shown = |column| number::mark_shown_by(row.cell(column));
            if let Some(mark) = self.places.numeric().find_map(shown) {
                return Ok(Decimal::Seen(mark));
            }
        }
        Ok(if self.delimiter == b',' { Decimal::Seen('.') } else { Decimal::Unknown })
    }

    /// An error if the row's cells may not lie under their names.
    pub fn check_shape(&self, row: &Row) -> Result<()> {
        let (width, named) = (row.width(), self.names.len());
        // A split cell can push another into a last column that is empty and that nobody reads.
        let is_shifted = row.len() > self.usual_len
            && width == named
            && self.places.used().all(|column| column + 1 < named);
        if width > named || is_shifted {
            let (cells, delimiter) = (row.len(), char::from(self.delimiter));
            let problem = format!(
                "it has {cells} cells, but the header has {named}; a cell with {delimiter:?} in it \
                 needs quotes"
            );
            return Err(self.row_error(row, problem));
        }
        if row.swallows_a_row(self.delimiter, named - 1) {
            return Err(self.row_error(row, "a quote is not closed before the next row"));
        }
        Ok(())
    }

    /// A cell's number, which is finite as an `f32` too.
    #[inline]
    pub fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let problem = match number::parse(row.cell(column), self.decimal) {
            Ok(number) if (number as f32).is_finite() => return Ok(number),
            Ok(number) if number.is_finite() => "is too large for 32 bits",
            Ok(_) => "is not a finite number",
            Err(Fault::NoNumber) => "is not a number",
            Err(Fault::Ambiguous) => {
                "may have decimals or thousands; set `decimal` to the decimal mark, \".\" or \",\""
            }
            Err(Fault::OtherMark) => "has another decimal mark than the rest of the log",
        };
        Err(self.cell_error(row, column, problem))
    }

    /// A flag, which is false if the log has no such column.
    pub fn flag(&self, row: &Row, column: Option<usize>) -> Result<bool> {
        let Some(column) = column else { return Ok(false) };
        match number::parse(row.cell(column), self.decimal) {
            Ok(0.0) => Ok(false),
            Ok(1.0) => Ok(true),
            _ => Err(self.cell_error(row, column, "is not 0, 1, true or false")),
        }
    }

    pub fn name(&self, column: usize) -> &str {
        &self.names[column]
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::invalid(self.path, problem)
    }

    #[cold]
    pub fn row_error(&self, row: &Row, problem: impl Display) -> Error {
        match row.line(self.path) {
            Ok(line) => self.error(format!("line {line}: {problem}")),
            Err(cause) => Error::read(self.path, cause),
        }
    }

    /// `problem` goes on from the cell's text. An empty cell is only said to be empty.
    #[cold]
    pub fn cell_error(&self, row: &Row, column: usize, problem: impl Display) -> Error {
        let name = self.name(column);
        match &row.text(column)[..] {
            "" => self.row_error(row, format!("column `{name}` is empty")),
            text => self.row_error(row, format!("`{text:.60}` in column `{name}` {problem}")),
        }
    }
}
