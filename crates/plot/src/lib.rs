#![doc = include_str!("../README.md")]

mod animation;
mod chart;
mod comparison;
mod curve;
mod error;
mod output;
mod record;
mod runs;

pub use animation::GifEncoder;
pub use chart::{PlotOptions, plot};
pub use comparison::{Arrivals, Comparison, Group, compare};
pub use curve::{Curve, Series};
pub use error::{Error, Result};
pub use record::{RecordOptions, Recorded, record, record_game};
pub use runs::{read_curves, read_curves_by_time};
pub use tolman_policy as policy;
