//! Encoding: images become channels-first and stay bytes; an action mask becomes the only integers;
//! all else becomes `f32`, choices one-hot.

use crate::{Layout, Leaf, Plane, Result, Space, Value, ValueMut};

/// Whether an image is height × width × channels. Grey, RGB and RGBA are known by their channel
/// count; otherwise the channels are the shorter of the first and last axis. Panics without three axes.
pub fn is_channels_last(shape: &[usize]) -> bool {
    let first = shape[0];
    let last = shape[2];
    match ([1, 3, 4].contains(&first), [1, 3, 4].contains(&last)) {
        (false, true) => true,
        (true, false) => false,
        _ => last < first,
    }
}

pub(super) fn encoded_layout(raw: &Layout) -> Result<Layout> {
    raw.action_mask()?;
    raw.map_leaves(|leaf| match &leaf.shape[..] {
        &[height, width, channels] if leaf.is_image() && is_channels_last(&leaf.shape) => {
            Space::bytes(&[channels, height, width])
        }
        shape if leaf.is_action_mask() => Space::integers(shape, 0, 1),
        shape if leaf.is_image() => Space::bytes(shape),
        shape if shape.is_empty() || leaf.choices(0).is_some() => {
            Space::unbounded(&[leaf.features])
        }
        shape => Space::unbounded(shape),
    })
}

/// Writes `raw` to `out`, whose layout is the [`encoded_layout`] of `raw`'s.
#[inline]
pub(super) fn encode(raw: Value<'_>, out: &mut ValueMut<'_>) -> Result<()> {
    for (from, to) in raw.layout.leaves().iter().zip(out.layout.leaves()) {
        if to.plane == Plane::Floats {
            raw.flatten_leaf(from, &mut out.row.floats[to.range.clone()])?;
        } else if to.plane == Plane::Ints {
            raw.read_mask(from, out.row.ints)?;
        } else {
            encode_image(
                from,
                &raw.row.bytes[from.range.clone()],
                &mut out.row.bytes[to.range.clone()],
            );
        }
    }
    Ok(())
}

fn encode_image(leaf: &Leaf, pixels: &[u8], out: &mut [u8]) {
    if !is_channels_last(&leaf.shape) {
        return out.copy_from_slice(pixels);
    }
    let channels = leaf.shape[2];
    for (channel, plane) in out.chunks_exact_mut(pixels.len() / channels).enumerate() {
        for (byte, pixel) in plane.iter_mut().zip(pixels.chunks_exact(channels)) {
            *byte = pixel[channel];
        }
    }
}
