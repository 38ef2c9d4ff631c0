//! What PPO and A2C share: their networks, their minibatches and the form of their loss.

mod minibatch;
mod networks;
mod policy;

pub(crate) use minibatch::Minibatch;
pub(crate) use networks::{Networks, Objective};
pub use policy::ActorCriticPolicy;
