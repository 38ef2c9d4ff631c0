#![doc = include_str!("../README.md")]

mod actor;
mod cnn;
mod convolver;
mod encoder;
mod error;
mod head;
mod memory;
mod mlp;
mod network;
mod policy;
mod predictor;
mod runner;

pub use actor::{Actor, ActorState};
pub use cnn::{CnnKind, CnnSpec, CnnStep};
pub use convolver::Convolver;
pub use encoder::{CustomSpec, Encode, EncoderSpec, FieldSpec, fields};
pub use error::{Error, Result};
pub use head::{Head, Support};
pub use memory::MemorySpec;
pub use mlp::{Layer, LayerPass, MlpSpec, Pass, Visitor};
pub use network::{Network, NetworkSpec};
pub use policy::{CHECKPOINT_FORMAT, Origin, POLICY_FORMAT, Policy};
pub use predictor::Predictor;
pub use tolman_distributions::{Distribution, Sde};
pub use tolman_kernels::{Activation, CellKind};
pub use tolman_spaces::{self as spaces, Batch, Value};
pub use tolman_store as store;
