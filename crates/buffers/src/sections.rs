//! Rows of a batch as the sections of a file.

use tolman_spaces::Batch;
use tolman_store::{Reader, Result, Writer};

/// Adds the first `rows` rows of a batch to a file, as a section for each plane. Panics if there are fewer.
pub fn write_rows(file: &mut Writer<'_>, name: &str, batch: &Batch, rows: usize) -> Result<()> {
    write_circular_rows(file, name, batch, 0, rows)
}

/// Writes `rows` rows from `first` on, going round to row 0 after the last.
pub(crate) fn write_circular_rows(
    file: &mut Writer<'_>,
    name: &str,
    batch: &Batch,
    first: usize,
    rows: usize,
) -> Result<()> {
    let wrapped = (first + rows).saturating_sub(batch.rows());
    let parts = [first..first + rows - wrapped, 0..wrapped].map(|rows| batch.planes_of(rows));
    file.array_from_parts(name, &parts.map(|part| part.floats))?;
    file.array_from_parts(name, &parts.map(|part| part.bytes))?;
    file.array_from_parts(name, &parts.map(|part| part.ints))
}

/// Reads what [`write_rows`] wrote into the first `rows` rows. Panics if there are fewer.
pub fn read_rows(file: &mut Reader<'_>, name: &str, batch: &mut Batch, rows: usize) -> Result<()> {
    let widths = batch.layout().widths();
    let planes = batch.planes_mut();
    file.array_into(name, &mut planes.floats[..rows * widths.floats])?;
    file.array_into(name, &mut planes.bytes[..rows * widths.bytes])?;
    file.array_into(name, &mut planes.ints[..rows * widths.ints])
}
