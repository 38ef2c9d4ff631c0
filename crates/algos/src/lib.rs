#![doc = include_str!("../README.md")]

mod a2c;
mod mean;
mod net_arch;
mod on_policy;
mod optimizer;
#[cfg(test)]
mod parity;
mod ppo;

pub use a2c::A2c;
pub use net_arch::NetArch;
pub use on_policy::ActorCriticPolicy;
pub use optimizer::{OptimizerClass, OptimizerKwargs};
pub use ppo::Ppo;
