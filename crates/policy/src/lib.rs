#![doc = include_str!("../README.md")]

mod actor;
mod error;
mod head;
mod mlp;
mod network;
mod policy;
mod predictor;

pub use actor::{Actor, Noise};
pub use error::{Error, Result};
pub use head::{Head, Support};
pub use mlp::{Layer, LayerPass, MlpSpec, Pass, Visitor};
pub use network::{Network, NetworkSpec};
pub use policy::{CHECKPOINT_FORMAT, Origin, POLICY_FORMAT, Policy};
pub use predictor::Predictor;
pub use tolman_distributions::Sde;
pub use tolman_kernels::Activation;
pub use tolman_spaces::{self as spaces, Batch, Value};
