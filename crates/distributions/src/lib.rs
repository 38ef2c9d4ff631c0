#![doc = include_str!("../README.md")]

mod density;
mod distribution;
mod mask;
mod sampling;
mod sde;
#[cfg(feature = "burn")]
pub mod tensor;

#[cfg(feature = "burn")]
pub use burn;
pub use density::{LOG_STD_LIMITS, Slopes, gaussian_log_density, log_sum_exp, log_tanh_slope};
pub use distribution::{Distribution, Error, Row};
pub use mask::{MASK_PENALTY, MaskEntries};
pub use sampling::argmax;
pub use sde::Sde;
pub use tolman_spaces as spaces;
