//! Writing the cells of a CSV record.

use std::io::{self, Write};

use crate::Metric;

/// Whether a spreadsheet would run `text` as a formula. Leading apostrophes are skipped so that
/// the keys `=a` and `'=a` get different columns.
fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Text or a key from a CSV log as it was recorded, without the `'` that keeps a spreadsheet from
/// running it as a formula.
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
