use std::ops::Range;

use crate::{Batch, Plane};

/// Rows of prepared observations as the input of a dense network: their fields side by side, with
/// pixels divided by 255 if `scale_images` is set. An action mask is left out.
///
/// Without images the batch's own memory is returned; with them, `buffer` is filled.
#[inline]
pub fn features<'a>(
    prepared: &'a Batch,
    rows: Range<usize>,
    scale_images: bool,
    buffer: &'a mut Vec<f32>,
) -> &'a [f32] {
    if prepared.layout().widths().bytes == 0 {
        return prepared.planes_of(rows).floats;
    }
    let divisor = if scale_images { 255.0 } else { 1.0 };
    buffer.clear();
    for row in rows.map(|row| prepared.row(row).planes()) {
        for leaf in prepared.layout().leaves() {
            match leaf.plane {
                Plane::Bytes => buffer
                    .extend(row.bytes[leaf.range.clone()].iter().map(|&x| f32::from(x) / divisor)),
                Plane::Ints => {}
                Plane::Floats => buffer.extend_from_slice(&row.floats[leaf.range.clone()]),
            }
        }
    }
    buffer
}
