#![doc = include_str!("../README.md")]

mod actions;
mod error;
mod export;
mod functions;
mod graph;
mod memory;
mod network;
mod observations;
mod opinions;
mod ports;
mod proto;

pub use error::Error;
pub use export::{expect_replaceable, save_onnx, save_onnx_with, to_onnx, to_onnx_with};
pub use opinions::Output;
pub use tolman_policy as policy;
