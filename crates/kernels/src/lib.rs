#![doc = include_str!("../README.md")]

mod activation;
mod dense;
mod layer_norm;
mod optimizer;
mod product;
mod quantile;
mod transpose;
mod vector;

pub use activation::Activation;
pub use dense::Dense;
pub use layer_norm::LayerNorm;
pub use optimizer::{AdamStep, RmsPropStep, blend, sum_of_squares};
pub use quantile::quantile_huber;
pub use transpose::transpose;
pub use vector::exp;
