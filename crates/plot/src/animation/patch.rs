//! The frame that turns one picture into the next.

use std::ops::Range;

use gif::{DisposalMethod, Frame};
use tolman_env::Picture;

use super::palette::{Colour, Indexed};

/// Unchanged pixels are transparent. The palette's colours follow this index.
const UNCHANGED: u8 = 0;

/// The smallest rectangle that holds every change. The pictures have one size, which fits a GIF.
pub(super) fn between(before: Option<&Picture>, after: &Picture) -> Frame<'static> {
    let (columns, rows) = match before {
        // A frame must have a pixel, even if it only lets time pass.
        Some(before) => changed_area(before, after).unwrap_or((0..1, 0..1)),
        None => (0..after.width(), 0..after.height()),
    };
    let mut places = Vec::new();
    let mut colours = Vec::new();
    for (top, y) in rows.clone().enumerate() {
        let old = before.map(|before| &row(before, y)[columns.clone()]);
        for (left, &colour) in row(after, y)[columns.clone()].iter().enumerate() {
            if old.is_none_or(|old| old[left] != colour) {
                places.push(top * columns.len() + left);
                colours.push(colour);
            }
        }
    }

    let Indexed { mut palette, indices } = Indexed::new(&colours);
    palette.insert(UNCHANGED.into(), Colour::default());
    let mut buffer = vec![UNCHANGED; columns.len() * rows.len()];
    for (place, index) in places.into_iter().zip(indices) {
        buffer[place] = index + 1;
    }
    Frame {
        left: columns.start as u16,
        top: rows.start as u16,
        width: columns.len() as u16,
        height: rows.len() as u16,
        dispose: DisposalMethod::Keep,
        transparent: before.map(|_| UNCHANGED),
        palette: Some(palette.into_flattened()),
        buffer: buffer.into(),
        ..Frame::default()
    }
}

fn row(picture: &Picture, y: usize) -> &[Colour] {
    &picture.rgb().as_chunks().0[y * picture.width()..][..picture.width()]
}

/// The columns and the rows.
fn changed_area(before: &Picture, after: &Picture) -> Option<(Range<usize>, Range<usize>)> {
    let changes =
        (0..after.height()).filter(|&y| row(before, y) != row(after, y)).filter_map(|y| {
            let differs = || row(before, y).iter().zip(row(after, y)).map(|(old, new)| old != new);
            Some((differs().position(|x| x)?..differs().rposition(|x| x)? + 1, y..y + 1))
        });
    changes.reduce(|(columns, rows), (more, last)| {
        (columns.start.min(more.start)..columns.end.max(more.end), rows.start..last.end)
    })
}
