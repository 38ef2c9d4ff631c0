//! Frame stacking of encoded observations, oldest first: images along their channels, other
//! arrays along their last axis. Only the latest action mask counts.

use crate::{Layout, Plane, Result, Space, Value, ValueMut};

pub(super) fn stacked_layout(encoded: &Layout, depth: usize) -> Result<Layout> {
    encoded.map_leaves(|leaf| {
        if leaf.plane == Plane::Ints {
            return leaf.space.clone();
        }
        let mut shape = leaf.shape.clone();
        let axis = if leaf.plane == Plane::Bytes { 0 } else { shape.len() - 1 };
        shape[axis] = shape[axis].saturating_mul(depth);
        if leaf.plane == Plane::Bytes { Space::bytes(&shape) } else { Space::unbounded(&shape) }
    })
}

/// Drops the oldest frame of `stack` and appends `frame`.
#[inline]
pub(super) fn push(frame: Value<'_>, stack: &mut ValueMut<'_>) {
    for (from, to) in frame.layout.leaves().iter().zip(stack.layout.leaves()) {
        if from.plane == Plane::Bytes {
            let pixels = &frame.row.bytes[from.range.clone()];
            shift_in(pixels, &mut stack.row.bytes[to.range.clone()]);
        } else if from.plane == Plane::Ints {
            stack.row.ints.copy_from_slice(frame.row.ints);
        } else if from.range.len() == to.range.len() {
            let only = &frame.row.floats[from.range.clone()];
            stack.row.floats[to.range.clone()].copy_from_slice(only);
        } else {
            let axis = from.shape.len() - 1;
            let lines = frame.row.floats[from.range.clone()].chunks_exact(from.shape[axis]);
            let stacked = stack.row.floats[to.range.clone()].chunks_exact_mut(to.shape[axis]);
            lines.zip(stacked).for_each(|(line, stacked)| shift_in(line, stacked));
        }
    }
}

#[inline]
fn shift_in<T: Copy>(new: &[T], stack: &mut [T]) {
    let kept = stack.len() - new.len();
    stack.copy_within(new.len().., 0);
    stack[kept..].copy_from_slice(new);
}
