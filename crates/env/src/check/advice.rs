//! Warnings about spaces that are valid but hard to learn with.

use tolman_spaces::{Leaf, Plane, Space};

use super::player::Spaces;
use super::report::{Kind, Report, field_name};

pub(super) fn check_spaces(spaces: &Spaces, report: &mut Report) {
    for leaf in spaces.actions.leaves().iter().filter(|leaf| leaf.plane == Plane::Floats) {
        let name = field_name("action", &leaf.path);
        let space = &leaf.space;
        if !leaf.is_bounded() {
            report.warn(Kind::UnboundedActions, || {
                format!(
                    "{name} is unbounded, {space}, which algorithms that squash their actions \
                     refuse. Give it finite bounds; `MapAction::rescale` (Rust) or `RescaleAction` \
                     (Gymnasium) then makes them [-1, 1]."
                )
            });
        } else if *space != Space::uniform_box(&leaf.shape, -1.0, 1.0) {
            report.warn(Kind::UnscaledActions, || {
                format!(
                    "{name} is {space}, but a new Gaussian policy explores at the scale of \
                     [-1, 1]. Wrap the environment in `MapAction::rescale` (Rust) or \
                     `RescaleAction` (Gymnasium)."
                )
            });
        }
    }
    for leaf in spaces.observations.leaves() {
        if looks_like_image(leaf) && !leaf.is_image() {
            report.warn(Kind::Image, || {
                format!(
                    "{} has the shape of an image, but is {}. Only u8 from 0 to 255 is treated as \
                     an image: if it is one, make it such a Box (in Rust, `Space::bytes`).",
                    field_name("observation", &leaf.path),
                    leaf.space
                )
            });
        }
    }
}

fn looks_like_image(leaf: &Leaf) -> bool {
    const MIN_SIDE: usize = 8;
    let picture = |channels, height: usize, width| {
        [1, 3, 4].contains(&channels) && height.min(width) >= MIN_SIDE
    };
    matches!(
        (&leaf.space, &leaf.shape[..]),
        (Space::Box(_), &[a, b, c]) if picture(a, b, c) || picture(c, a, b)
    )
}
