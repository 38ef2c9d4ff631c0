#![doc = include_str!("../README.md")]

mod activation;
mod attention;
mod cell;
mod conv;
mod dense;
mod embedding;
mod function;
mod gather;
mod grid;
mod norm;
mod optimizer;
mod pool;
mod product;
mod quantile;
mod threads;
mod transpose;
mod vector;

pub use activation::Activation;
pub use attention::{Products, softmax, softmax_backward};
pub use cell::{Cell, CellKind, CellPass};
pub use conv::{Conv, ConvScratch};
pub use dense::Dense;
pub use embedding::Embedding;
pub use function::Function;
pub use gather::Places;
pub use grid::{Grid, Window};
pub use norm::{BatchNorm, NORM_EPSILON, RowNorm};
pub use optimizer::{AdamStep, RmsPropStep, blend, sum_of_squares};
pub use pool::{Pool, PoolKind};
pub use product::instructions;
pub use quantile::quantile_huber;
pub use threads::{Divisible, Helper, divide, join, rehearse};
pub use transpose::transpose;
pub use vector::{add, bytes_to_floats, exp, scale, sized};
