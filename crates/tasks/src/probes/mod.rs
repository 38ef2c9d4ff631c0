//! Tiny environments whose right values are known, each to test one part of a learner.
//!
//! V is the value of an observation and γ the discount. All but [`Echo`] ignore the action, so
//! they take any action space, and the value of every action is V.

mod echo;
mod observed;
mod scripted;

pub use echo::Echo;
pub use observed::ObservedReward;
pub use scripted::{ConstantReward, Counter, DelayedReward};
