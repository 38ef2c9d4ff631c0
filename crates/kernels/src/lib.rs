#![doc = include_str!("../README.md")]

mod activation;
mod dense;
mod optimizer;
mod product;
mod transpose;
mod vector;

pub use activation::Activation;
pub use dense::Dense;
pub use optimizer::{AdamStep, RmsPropStep, sum_of_squares};
pub use transpose::transpose;
pub use vector::exp;
