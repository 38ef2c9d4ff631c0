//! What PPO and A2C share: their networks, their minibatches and the form of their loss.

mod minibatch;
mod networks;
mod policy;
mod trunks;

pub(crate) use minibatch::{Minibatch, Minibatches};
pub(crate) use networks::{Networks, Objective};
pub use policy::ActorCriticPolicy;
