//! Spaces, their values and their transforms.

mod rng;
mod transforms;
mod values;
