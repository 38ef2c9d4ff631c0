#![doc = include_str!("../README.md")]

#[cfg(target_endian = "big")]
compile_error!("tolman-store writes arrays as they lie in memory, which must be little-endian");

mod anchor;
mod archive;
mod atomic;
#[cfg(target_family = "wasm")]
mod checksum;
mod error;
mod format;
mod reader;
mod sharing;
mod value;
mod writer;

#[cfg(not(target_family = "wasm"))]
use crc32fast as checksum;

pub use anchor::Anchor;
pub use atomic::remove_partial_files;
pub use error::{Error, Result};
pub use format::{Element, Format};
pub use reader::Reader;
pub use sharing::{is_held, try_lock, when_released};
pub use value::{decode_value, encode_value};
pub use writer::{Writer, expect_replaceable, save, save_to_bytes, write_bytes};
