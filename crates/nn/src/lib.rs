#![doc = include_str!("../README.md")]

mod actor_critic;
mod batch_norm;
mod fused;
mod host;
mod init;
mod mlp;
mod noisy;
pub mod ops;
mod optimizer;
mod parameter;
pub mod plain;
mod stack;

pub use actor_critic::{ActorCritic, ActorCriticSpec};
pub use burn;
pub use host::{column, matrix, read, scalar};
pub use init::Init;
pub use mlp::Mlp;
pub use optimizer::{NotFinite, Optimizer, OptimizerSpec};
pub use parameter::Parameter;
pub use stack::{Extras, Outputs, Stack};
pub use tolman_distributions::tensor::Rows;
pub use tolman_kernels::{AdamStep, RmsPropStep};
