//! What the built-in algorithms are made of, for making your own.
//!
//! [`Layers`] writes graphs from settings, and a [`Builder`] makes networks of them. `Optimized` and
//! `Target` of `tolman-nn` wrap those. An off-policy update then reads a [`Replayed`] minibatch,
//! perhaps with [`Critics`]; an on-policy one takes an [`ActorCritic`] through [`Minibatches`].

mod actor_critic;
mod builder;
pub(crate) mod critics;
mod encoder;
mod holding;
pub(crate) mod layers;
mod logging;
mod masks;
mod minibatch;
pub(crate) mod replayed;

pub use actor_critic::{ActorCritic, Outputs};
pub use builder::{Builder, Loader};
pub(crate) use critics::MAX_CRITICS;
pub use critics::{Critics, continuous_elements, discrete_choices};
pub use encoder::EncoderKind;
pub use layers::Layers;
pub use logging::{log_exp, log_loss};
pub use masks::penalties;
pub(crate) use masks::{both_penalties, choice_log_probs};
pub use minibatch::{Minibatch, Minibatches};
pub(crate) use minibatch::{Runs, standardize};
pub use replayed::{Replayed, normal_draws};
