#![doc = include_str!("../README.md")]

mod activation;
mod cell;
mod conv;
mod dense;
mod norm;
mod optimizer;
mod pool;
mod product;
mod quantile;
mod threads;
mod transpose;
mod vector;

pub use activation::Activation;
pub use cell::{Cell, CellKind, CellPass};
pub use conv::{Conv, ConvScratch, Grid};
pub use dense::Dense;
pub use norm::{BatchNorm, NORM_EPSILON, RowNorm};
pub use optimizer::{AdamStep, RmsPropStep, blend, sum_of_squares};
pub use pool::MaxPool;
pub use product::instructions;
pub use quantile::quantile_huber;
pub use threads::{Divisible, Helper, divide, join, rehearse};
pub use transpose::transpose;
pub use vector::{add, bytes_to_floats, exp, scale, sized};
