#![doc = include_str!("../README.md")]

mod a2c;
mod action_values;
mod custom;
mod dqn;
mod epsilon_greedy;
mod fine_tuning;
mod memory;
mod net_arch;
mod off_policy;
mod offline;
mod on_policy;
mod optimizer;
#[cfg(test)]
mod parity;
pub mod parts;
mod ppo;
mod pqn;
mod reps;
mod sac;
mod sde;
mod search;
mod settings;
mod task_embedding;
mod td3;
mod trust_region;

pub use a2c::A2c;
pub use custom::{CustomEncoder, Fields, WithEncoder, attach_encoder};
pub use dqn::{Dqn, DqnPolicy, ValueHead};
pub use fine_tuning::FineTuning;
pub use memory::{CriticMemory, Memory};
pub use net_arch::NetArch;
pub use offline::{Bc, BcPolicy, Cql, Iql, OfflinePolicy, Td3Bc};
pub use on_policy::ActorCriticPolicy;
pub use optimizer::{OptimizerClass, OptimizerKwargs};
pub use parts::EncoderKind;
pub use ppo::Ppo;
pub use pqn::{Pqn, PqnPolicy};
pub use reps::Reps;
pub use sac::{EntCoef, Sac, SacPolicy, TargetEntropy};
pub use search::{Ars, Cem, CmaEs, SearchPolicy};
pub use task_embedding::TaskEmbedding;
pub use td3::{Td3, Td3Policy};
pub use trust_region::Trpo;
