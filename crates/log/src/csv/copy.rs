//! Copying a CSV log, to cut it back or to add columns.

use std::io::{self, Write};

use super::Sheet;
use super::cell::{write_key, write_record};
use crate::Start;
use crate::error::malformed;
use crate::writer::STEP_KEY;

/// Copies the rows that `start` keeps, with `added` as further columns. Returns all the columns.
pub(super) fn copy(
    old: &Sheet,
    new: &mut dyn Write,
    start: Start,
    added: &[&str],
) -> io::Result<Vec<String>> {
    if old.comment().is_some() {
        return Err(malformed("line 1 is a comment, not a header".into()));
    }
    let mut columns = old.keys().to_vec();
    if let Some(header) = old.header().filter(|_| columns.is_empty()) {
        let first = header.text().split(|&byte| byte == b',').next().unwrap_or_default();
        if header.text().contains(&b'\n') || !STEP_KEY.as_bytes().starts_with(first) {
            return Err(header.error("ends before the header does"));
        }
    }
    let steps = if columns.is_empty() {
        columns.push(STEP_KEY.into());
        0
    } else {
        old.column(STEP_KEY)?
    };
    columns.extend(added.iter().map(|&key| key.to_owned()));
    write_record(new, &columns, |out, key| write_key(out, key))?;
    for row in old.rows() {
        let row = row?;
        if start.keeps(row.step(steps)?) {
            row.write(new, columns.len())?;
        }
    }
    Ok(columns)
}
