#![doc = include_str!("../README.md")]

mod density;
mod distribution;
mod sampling;
mod sde;
#[cfg(feature = "burn")]
pub mod tensor;

pub use density::Slopes;
pub use distribution::{Distribution, Error, Row};
pub use sampling::argmax;
pub use sde::Sde;
