#![doc = include_str!("../README.md")]

mod actions;
mod error;
mod export;
mod graph;
mod memory;
mod network;
mod observations;
mod ports;
mod proto;

pub use error::Error;
pub use export::{save_onnx, to_onnx};
pub use tolman_policy as policy;
