//! Copying a CSV log, to cut it back or to add columns.

use std::collections::HashSet;
use std::io::{self, Write};

use super::cell::{self, split, write_record};
use crate::Start;
use crate::lines::Lines;
use crate::writer::STEP_KEY;

/// Copies the rows that `start` keeps, with `added` as further columns. Returns all the columns.
pub(super) fn copy(
    mut old: Lines,
    new: &mut dyn Write,
    start: Start,
    added: &[&str],
) -> io::Result<Vec<String>> {
    let mut columns = read_header(&mut old)?;
    let old_width = columns.len();
    let step_column = columns
        .iter()
        .position(|key| key == STEP_KEY)
        .ok_or_else(|| old.error(&format!("has no column {STEP_KEY} between commas")))?;
    columns.extend(added.iter().map(|&key| key.to_owned()));
    write_record(new, &columns, |out, key| cell::write_key(out, key))?;

    while let Some(record) = old.next_record()? {
        let mut cells = split(&old, &record)?;
        if record.torn || cells.iter().all(|cell| cell.is_empty()) {
            continue;
        }
        if cells.len() > old_width {
            return Err(old.error("has more cells than there are columns"));
        }
        cells.resize(columns.len(), b"");
        let step = cell::read_step(cells[step_column])
            .ok_or_else(|| old.error(&format!("has no whole number under {STEP_KEY}")))?;
        if start.keeps(step) {
            write_record(new, cells, |out, cell| out.write_all(cell))?;
        }
    }
    Ok(columns)
}

fn read_header(old: &mut Lines) -> io::Result<Vec<String>> {
    let fresh = vec![STEP_KEY.to_owned()];
    let Some(record) = old.next_record()? else {
        return Ok(fresh);
    };
    let cells = split(old, &record)?;
    if record.torn && !record.bytes.contains(&b'\n') && STEP_KEY.as_bytes().starts_with(cells[0]) {
        return Ok(fresh);
    }
    if record.torn {
        return Err(old.error("ends before the header does"));
    }
    let keys: Option<Vec<_>> = cells.into_iter().map(cell::read_key).collect();
    let keys = keys.ok_or_else(|| old.error("is not UTF-8"))?;
    if keys.iter().collect::<HashSet<_>>().len() < keys.len() {
        return Err(old.error("names a column twice"));
    }
    Ok(keys)
}
