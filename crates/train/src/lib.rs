#![doc = include_str!("../README.md")]

mod agent;
mod algorithm;
pub mod callbacks;
pub mod check;
mod clock;
mod episodes;
mod error;
mod evaluate;
pub mod games;
mod interrupt;
mod learner;
mod means;
mod meta;
mod off_policy;
mod offline;
mod on_policy;
mod play;
mod population;
pub mod remote;
mod schedule;
mod search;
mod settings;
mod trainer;

pub use agent::{Agent, CheckpointHead, EvaluationRecord, Moments, UNADAPTED, Weights};
pub use algorithm::{Algorithm, BindEncoder, Setup};
pub use clock::Clock;
pub use error::{Error, Result};
pub use evaluate::{Evaluation, Scores, evaluate, evaluate_and_store};
pub use interrupt::Interrupt;
pub use learner::{Learned, Learner, Model};
pub use means::{Means, RemoteSum};
pub use meta::{Adapt, Adapter, Meta, MetaSettings, MetaUpdate, Trial, TrialUpdate};
pub use off_policy::{
    ActionNoise, NoiseKind, OffPolicy, OffPolicySettings, OffPolicyUpdate, PerElement,
    ReplaySettings, ReplayUpdate, Replayer, TrainFreq,
};
pub use offline::{EarlyStopping, Offline, OfflineSettings, OfflineUpdate, SequenceSettings};
pub use on_policy::{OnPolicy, OnPolicySettings, OnPolicyUpdate, RolloutUpdate};
pub use play::{Play, fit_policy};
pub use population::{Population, PopulationSettings};
pub use schedule::Schedule;
pub use search::{Search, SearchSpace};
pub use settings::{Settings, fresh_seed};
pub use tolman_buffers::{Dataset, GoalSelection, ReplayKind};
pub use tolman_policy::{DeviceKind, Stateful};
pub use trainer::{HOSTED_STATE, Trainer};
