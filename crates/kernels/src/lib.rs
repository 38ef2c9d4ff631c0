#![doc = include_str!("../README.md")]

mod activation;
mod cell;
mod conv;
mod dense;
mod helper;
mod layer_norm;
mod left;
mod optimizer;
mod pace;
mod pool;
mod product;
mod quantile;
mod transpose;
mod vector;

pub use activation::Activation;
pub use cell::{Cell, CellKind, CellPass};
pub use conv::{Conv, ConvScratch, Grid};
pub use dense::Dense;
pub use helper::{Helper, join};
pub use layer_norm::LayerNorm;
pub use optimizer::{AdamStep, RmsPropStep, blend, sum_of_squares};
pub use pool::MaxPool;
pub use quantile::quantile_huber;
pub use transpose::transpose;
pub use vector::{add, bytes_to_floats, exp};
