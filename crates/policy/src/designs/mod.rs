//! Short ways to write the usual graphs.

mod chain;
mod cnn;
mod encoder;
mod extractor;
mod layer;
mod memory;
mod mlp;

pub use cnn::{CnnKind, CnnSpec};
pub use encoder::{CustomSpec, Encode, EncoderSpec, FieldSpec};
pub use extractor::{Channels, Extractor};
pub use layer::{ConvLayer, Layer, PoolLayer, Reduction, Sides};
pub use memory::MemorySpec;
pub use mlp::MlpSpec;
