#![doc = include_str!("../README.md")]

mod error;
mod replay;
mod rollout;
mod sections;

pub use error::{Error, Result};
pub use replay::{
    BUFFER_FORMAT, Dataset, DatasetBuilder, GoalSelection, ReplayBuffer, ReplayConfig, ReplayKind,
    Sampler, Samples, Sequences, StoredEpisode, Traces, Transition, View,
};
pub use rollout::{Outcome, Rollout};
pub use sections::{read_rows, write_rows};
pub use {tolman_spaces as spaces, tolman_store as store};
