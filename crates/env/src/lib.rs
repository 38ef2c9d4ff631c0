#![doc = include_str!("../README.md")]

mod check;
mod env;
mod error;
mod extended;
mod family;
mod info;
mod monitor;
mod multi_agent;
mod multi_task;
mod normalize;
mod picture;
mod pipeline;
mod rl2;
mod trials;
mod vector;
mod wrappers;

pub use check::{Report, check_env, survey_env};
pub use env::{Env, Step, decode_state, encode_state};
pub use error::{Error, Result};
pub use family::TaskFamily;
pub use info::{AFTER, BEFORE, Info, TrialPlace};
pub use monitor::{Episode, Monitor};
pub use multi_agent::{Actions, AgentSpec, MultiAgentEnv, Outcomes, Script};
pub use multi_task::MultiTask;
pub use normalize::Normalize;
pub use picture::Picture;
pub use pipeline::{Pipeline, PipelineState};
pub use rl2::Rl2;
pub use tolman_spaces::{
    self as spaces, Batch, Ending, EnvError, EnvResult, Goal, Layout, Rng, Space, Value, ValueMut,
};
pub use trials::Trials;
pub use vector::{MAX_ENVS, SerialVecEnv, ThreadedVecEnv, VecEnv, VecStep};
pub use wrappers::{MapAction, TimeLimit};
