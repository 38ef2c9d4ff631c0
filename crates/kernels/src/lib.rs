#![doc = include_str!("../README.md")]

mod activation;
mod cell;
mod conv;
mod dense;
mod helper;
mod left;
mod norm;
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
pub use norm::{BatchNorm, NORM_EPSILON, RowNorm};
pub use optimizer::{AdamStep, RmsPropStep, blend, sum_of_squares};
pub use pool::MaxPool;
pub use quantile::quantile_huber;
pub use transpose::transpose;
pub use vector::{add, bytes_to_floats, exp, scale, sized};
