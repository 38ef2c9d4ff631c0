#![doc = include_str!("../README.md")]

mod accelerator;
mod actor;
mod assessment;
mod critic;
mod designs;
mod device;
mod error;
mod export;
mod format_1;
mod graph;
mod head;
mod network;
mod policy;
mod predictor;
mod runner;
mod stateful;

pub use accelerator::Accelerator;
pub use actor::{Actor, ActorState};
pub use assessment::Assessment;
pub use critic::Critic;
pub use designs::{
    Channels, CnnKind, CnnSpec, ConvLayer, CustomSpec, Encode, EncoderSpec, Extractor, FieldSpec,
    Layer, MemorySpec, MlpSpec, PoolLayer, Reduction, Sides,
};
pub use device::DeviceKind;
pub use error::{Error, Result};
pub use export::expect_replaceable_by_export;
pub use graph::{
    Array, Call, Field, Filters, Graph, Op, Pass, Plan, Shape, Slot, Stage, Start, Step, fields,
};
pub use head::{Head, Support};
pub use network::{Network, NetworkSpec};
pub use policy::{CHECKPOINT_FORMAT, Origin, POLICY_FORMAT, Policy};
pub use predictor::Predictor;
pub use runner::divisor;
pub use stateful::{MomentVisitor, Stateful, Visitor};
pub use tolman_distributions::{Distribution, Sde};
pub use tolman_kernels::{
    Activation, CellKind, Embedding, Function, Grid, Places, PoolKind, Products, Renorm, RowNorm,
    Window,
};
pub use tolman_spaces::{self as spaces, Batch, Value};
pub use tolman_store as store;
