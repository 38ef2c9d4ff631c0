#![doc = include_str!("../README.md")]

mod animation;
mod chart;
mod curve;
mod error;
mod output;
mod record;
mod runs;

pub use animation::GifEncoder;
pub use chart::{Plot, plot};
pub use curve::{Curve, Series};
pub use error::{Error, Result};
pub use record::{Recorded, Recording, record};
pub use runs::read_curves;
