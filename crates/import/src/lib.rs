#![doc = include_str!("../README.md")]

mod algorithm;
mod archive;
mod array;
mod data;
mod design;
mod error;
mod link;
mod model;
mod names;
mod normalizer;
mod numpy;
mod optimizer;
mod options;
mod pickle;
mod schedule;
mod settings;
mod signs;
mod space;
mod torch;

pub use algorithm::Family;
pub use error::Error;
pub use link::{Extractor, Shapes, View};
pub use model::{Imported, Sb3Model, TEMPERATURE, import_sb3};
pub use names::Names;
pub use normalizer::{RunningMeanStd, VecNormalize};
pub use optimizer::Moments;
pub use settings::Settings;
pub use tolman_policy as policy;
pub use torch::{Tensor, Tensors};
