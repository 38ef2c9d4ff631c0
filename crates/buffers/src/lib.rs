#![doc = include_str!("../README.md")]

mod error;
mod rollout;
mod sections;

pub use error::{Error, Result};
pub use rollout::{Outcome, Rollout};
