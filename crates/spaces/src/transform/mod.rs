//! What environments, buffers and policies all do to observations and actions.
//!
//! An observation is *prepared* for a network in three steps, which [`Preparer`] holds together:
//! it is encoded, then normalised, then stacked with the ones before it.

mod encode;
mod features;
mod normalize;
mod prepare;
mod rescale;
mod stack;

pub use encode::is_channels_last;
pub use features::features;
pub use normalize::{Normalizer, RunningMoments};
pub use prepare::Preparer;
pub use rescale::{from_unit, to_unit};
