//! Short ways to write the usual graphs.

mod cnn;
mod encoder;
mod memory;
mod mlp;

pub use cnn::{CnnKind, CnnSpec};
pub use encoder::{CustomSpec, Encode, EncoderSpec, FieldSpec};
pub use memory::MemorySpec;
pub use mlp::MlpSpec;
