//! The cells of a CSV record.
//!
//! Cells are split here, with their quotes still on, so that a rewrite keeps the text `"1"`
//! apart from the number `1`.

use std::io::{self, Write};

use crate::Metric;
use crate::lines::{Line, Lines};

/// Whether a spreadsheet would run `text` as a formula. Leading apostrophes are skipped so that
/// the keys `=a` and `'=a` get different columns.
fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Text or a key from a CSV log as it was recorded, without the `'` that keeps a spreadsheet from
/// running it as a formula.
#[doc(hidden)]
pub fn unguard_csv_text(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}

/// Writes `cells` as one line.
pub(crate) fn write_record<T>(
    out: &mut dyn Write,
    cells: impl IntoIterator<Item = T>,
    write_cell: impl Fn(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    for (index, cell) in cells.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write_cell(out, cell)?;
    }
    out.write_all(b"\n")
}

fn write_text(out: &mut dyn Write, text: &str) -> io::Result<()> {
    let guard = if needs_guard(text) { "'" } else { "" };
    write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))
}

pub(crate) fn write_key(out: &mut dyn Write, key: &str) -> io::Result<()> {
    if needs_guard(key) || key.contains([',', '"', '\n', '\r']) {
        write_text(out, key)
    } else {
        out.write_all(key.as_bytes())
    }
}

pub(crate) fn write_value(out: &mut dyn Write, value: &Metric) -> io::Result<()> {
    match value {
        // `Debug` keeps the point of 1.0 and gives 1e-300 an exponent.
        Metric::Real(real) => write!(out, "{real:?}"),
        Metric::Integer(integer) => write!(out, "{integer}"),
        Metric::Bool(true) => out.write_all(b"True"),
        Metric::Bool(false) => out.write_all(b"False"),
        Metric::Text(text) => write_text(out, text),
    }
}

/// Undoes [`write_key`]. `None` if the cell is not UTF-8.
pub(super) fn read_key(cell: &[u8]) -> Option<String> {
    Some(unguard_csv_text(unquote(cell)?).replace("\"\"", "\""))
}

/// Reads a step, also in the forms `2048.0` and `1E+11` that other programs save.
pub(super) fn read_step(cell: &[u8]) -> Option<u64> {
    let text = unquote(cell)?;
    text.parse().ok().or_else(|| {
        let real: f64 = text.parse().ok()?;
        (real >= 0.0 && real.fract() == 0.0).then_some(real as u64)
    })
}

fn unquote(cell: &[u8]) -> Option<&str> {
    let text = str::from_utf8(cell).ok()?;
    let inner = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    Some(inner.unwrap_or(text))
}

/// Splits a record, or the start of one, that was just read from `old`.
pub(crate) fn split<'a>(old: &Lines, record: &'a Line) -> io::Result<Vec<&'a [u8]>> {
    let record = &record.bytes;
    let mut cells = Vec::new();
    let mut start = 0;
    let mut quoted = false;
    for (at, byte) in record.iter().enumerate() {
        match byte {
            b'"' if quoted || at == start || record[at - 1] == b'"' => quoted = !quoted,
            _ if quoted => {}
            b'"' | b'\r' => {
                return Err(old.error("ends a record with a stray quote or carriage return in it"));
            }
            b',' => {
                cells.push(&record[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    cells.push(&record[start..]);
    Ok(cells)
}
