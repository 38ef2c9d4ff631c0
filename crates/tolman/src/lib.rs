#![doc = include_str!("../README.md")]

mod config;
mod error;
mod lineup;
mod pretrained;
mod run;
pub mod sb3;

pub use config::{
    AUTO, AgentsConfig, Algo, CheckpointConfig, DataConfig, EnvConfig, EnvSource, EvalConfig,
    Registered, RunConfig, RunFile, StopConfig, Sweep, SweepSettings, Trial, load_agent,
    load_policy_with_critic, load_trainer, player_named, presets, register_algorithm,
    register_environment, register_game,
};
pub use error::{Error, Result};
pub use lineup::Lineup;
pub use pretrained::Pretrained;
pub use run::{
    Run, RunOptions, Seeds, Summary, WorkerSource, checkpoint_path, is_run_file, policy_path,
};
pub use {
    tolman_algos as algos, tolman_buffers as buffers, tolman_data as data,
    tolman_distributions as distributions, tolman_env as env, tolman_import as import,
    tolman_log as log, tolman_policy as policy, tolman_spaces as spaces, tolman_store as store,
    tolman_tasks as tasks, tolman_train as train,
};

/// Networks and optimizers, and what makes a burn module the encoder of an algorithm.
pub mod nn {
    pub use tolman_algos::{CustomEncoder, Fields, WithEncoder, attach_encoder};
    pub use tolman_nn::*;
}

/// The names that most programs need.
pub mod prelude {
    pub use tolman_algos::{
        A2c, Acer, Ars, Bc, Cem, CmaEs, Cql, Curiosity, Dqn, EncoderKind, Iql, Maml, Memory,
        NetArch, Pearl, Ppo, Pqn, Reps, Sac, Td3, Td3Bc, Trpo,
    };
    pub use tolman_env::{
        Actions, AgentSpec, Ending, Env, EnvResult, MultiAgentEnv, MultiTask, Normalize, Outcomes,
        Rl2, SerialVecEnv, Step, TaskFamily, ThreadedVecEnv, TimeLimit, Trials, VecEnv, check_env,
    };
    pub use tolman_policy::{Activation, CellKind, Policy, Predictor};
    pub use tolman_spaces::{Batch, Layout, Rng, Space, Value, ValueMut};
    pub use tolman_train::callbacks::{Callback, Checkpoint, Control, Evaluate, Stop};
    pub use tolman_train::games::{Casting, Games, Player, Roles, SelfPlay, Streams};
    pub use tolman_train::{
        Agent, Dataset, DeviceKind, Evaluation, ReplayKind, Schedule, Settings, Trainer, evaluate,
    };

    pub use crate::{Algo, EnvConfig, Run, RunConfig, RunOptions};
}
