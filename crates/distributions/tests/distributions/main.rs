//! The distributions against their definitions.

mod host;
mod masks;
#[cfg(feature = "burn")]
mod tensor;

use tolman_distributions::Distribution;
use tolman_spaces::{Layout, Space};

fn distribution(space: &Space, squash: bool) -> Distribution {
    Distribution::new(&Layout::new(space).unwrap(), squash).unwrap()
}

/// Ten logits and means; samples are two choices, two bits and three Gaussians.
fn mixed() -> Space {
    Space::dict([
        ("a", Space::multi_discrete(&[2, 3])),
        ("b", Space::multi_binary(&[2])),
        ("c", Space::uniform_box(&[3], -2.0, 2.0)),
    ])
}

#[track_caller]
fn assert_near(actual: f32, expected: f64, tolerance: f64) {
    assert!((f64::from(actual) - expected).abs() <= tolerance, "{actual} is not {expected}");
}
