#![doc = include_str!("../README.md")]

mod actor;
mod algorithm;
mod archive;
mod array;
mod convert;
mod data;
mod error;
mod normalizer;
mod numpy;
mod options;
mod pickle;
mod signs;
mod space;
mod torch;
mod weights;

pub use convert::{Imported, import_sb3};
pub use error::Error;
pub use tolman_policy as policy;
