//! Rows of a batch as the sections of a file.

use tolman_spaces::Batch;
use tolman_store::{Reader, Result, Writer};

/// Writes the first `rows` rows.
pub(crate) fn write_rows(
    file: &mut Writer<'_>,
    name: &str,
    batch: &Batch,
    rows: usize,
) -> Result<()> {
    let planes = batch.planes_of(0..rows);
    file.array(name, planes.floats)?;
    file.array(name, planes.bytes)?;
    file.array(name, planes.ints)
}

/// Reads into the first `rows` rows, which the batch must have.
pub(crate) fn read_rows(
    file: &mut Reader<'_>,
    name: &str,
    batch: &mut Batch,
    rows: usize,
) -> Result<()> {
    let widths = batch.layout().widths();
    let planes = batch.planes_mut();
    file.array_into(name, &mut planes.floats[..rows * widths.floats])?;
    file.array_into(name, &mut planes.bytes[..rows * widths.bytes])?;
    file.array_into(name, &mut planes.ints[..rows * widths.ints])
}
