#![doc = include_str!("../README.md")]

mod actions;
mod code;
mod error;
mod export;
mod functions;
mod helpers;
mod network;
mod observations;
mod ports;
mod recording;
mod scratch;
mod self_test;
mod tables;
mod text;

pub use error::Error;
pub use export::{expect_replaceable, save_c, to_c};
pub use tolman_policy as policy;
