#![doc = include_str!("../README.md")]

mod columns;
mod error;
mod load;
mod log;
mod minari;

pub use columns::Columns;
pub use error::{Error, Result};
pub use load::{is_log_or_minari, load};
pub use minari::write_minari;
pub use tolman_buffers::{Dataset, DatasetBuilder};
