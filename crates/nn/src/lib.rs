#![doc = include_str!("../README.md")]

mod custom;
mod format_1;
mod fused;
mod gpu;
mod host;
mod init;
mod input;
mod linearized;
mod loss;
mod network;
mod noisy;
mod observations;
pub mod ops;
mod optimizer;
mod parameter;
pub mod plain;
mod state;
mod wrappers;

pub use burn;
pub use custom::{CustomModule, custom_step};
pub use gpu::{Tally, accelerator, built_devices, choose_device, largest_array, read_backs};
pub use host::{column, gather, is_cpu, matrix, read, read_into, scalar, select_rows};
pub use init::Init;
pub use input::{Input, Packing};
pub use linearized::Linearized;
pub use loss::{Loss, Rowwise};
pub use network::{Mlp, Network};
pub use observations::{Observations, Pixels};
pub use optimizer::{Optimizer, OptimizerSpec};
pub use parameter::{Parameter, gradient, set_flat};
pub use state::{Block, Item, Name, State};
pub use tolman_distributions::tensor::Rows;
pub use tolman_policy::{self as policy, Error, Result};
pub use wrappers::{Optimized, Target};
