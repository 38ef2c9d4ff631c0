//! What the on-policy algorithms share: their networks, their minibatches and the form of their loss.

mod minibatch;
mod networks;
mod policy;
mod trunks;

pub(crate) use minibatch::{Minibatch, Minibatches};
pub(crate) use networks::{Networks, Objective, Outputs};
pub use policy::ActorCriticPolicy;
pub(crate) use trunks::infer_features;
