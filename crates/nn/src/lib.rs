#![doc = include_str!("../README.md")]

mod actor_critic;
mod batch_norm;
mod custom;
mod device;
mod encoder;
mod fused;
mod host;
mod init;
mod linearized;
mod means;
mod memory;
mod mlp;
mod noisy;
mod observations;
pub mod ops;
mod optimizer;
mod parameter;
#[doc(hidden)]
pub mod plain;
mod stack;
mod trunk;

pub use actor_critic::{ActorCritic, ActorCriticSpec};
pub use burn;
pub use custom::{CustomEncoder, Fields, WithEncoder, attach_encoder};
pub use device::{built_devices, choose_device};
pub use encoder::{Encoder, EncoderKind, EncoderPlan, EncoderSettings};
pub use host::{column, gather, matrix, read, scalar, select_rows};
pub use init::Init;
pub use linearized::Linearized;
pub use means::{add_result_to_mean, add_to_mean, add_to_means};
pub use memory::{Packing, Recurrent};
pub use mlp::Mlp;
pub use observations::{Observations, Pixels};
pub use optimizer::{Optimizer, OptimizerSpec};
pub use parameter::{Parameter, gradient, set_flat};
pub use stack::{Extras, Outputs, Stack};
pub use tolman_distributions::tensor::Rows;
#[doc(hidden)]
pub use tolman_kernels::{AdamStep, RmsPropStep};
pub use trunk::Trunk;
