//! Collecting in other processes.
//!
//! Each worker runs a [`Collector`] on its share of the environments, and answers the learner's
//! orders with the raw steps that it took. A [`Trainer`](crate::Trainer) hands those to its agent one
//! at a time, so logs, callbacks and checkpoints work as ever. A [`Transport`] moves the bytes.
//!
//! On-policy, every worker fills its part of each rollout with the current weights. With V-trace,
//! a rollout goes ahead without those who are late, and their weights may be older. Off-policy,
//! workers run a little ahead at their own pace, and the learner takes from whoever has reported.

mod collector;
mod messages;
mod placeholder;
mod settings;
mod workers;

use std::ops::Range;

pub use collector::Collector;
pub(crate) use learner::{Acted, Pace, Plan, RemoteLearner};
pub use placeholder::PlaceholderEnv;
pub use settings::WorkerSettings;
use tolman_env::EnvResult;
pub(crate) use workers::Workers;

/// Carries bytes between a learner and its workers, and starts workers when they are needed.
pub trait Transport: Send {
    /// Replaces the policy that goes with later orders.
    fn publish(&mut self, policy: &[u8]) -> EnvResult;

    /// Has a worker call [`Collector::collect`] with the published policy and this order, after any
    /// earlier ones, and does not wait. If there is no such worker, it starts one for `envs`.
    fn send(&mut self, worker: usize, envs: Range<usize>, order: &[u8]) -> EnvResult;

    /// What has happened since the last call, in order for each worker. With `wait`, it first
    /// waits for something to happen, or for a while.
    fn receive(&mut self, wait: bool) -> EnvResult<Vec<Event>>;
}

/// News of one worker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// It answered its oldest open order with these bytes.
    Reply(usize, Vec<u8>),
    /// It died, for this reason. None of its open orders will be answered.
    Lost(usize, String),
}

/// These are public only so that [`Learner`](crate::Learner) can name them.
mod learner {
    use std::sync::Arc;

    use tolman_env::Pipeline;
    use tolman_policy::Network;
    use tolman_spaces::Batch;

    use crate::off_policy::Exploration;
    use crate::{Clock, Result};

    /// A learner that workers can act for.
    pub trait RemoteLearner {
        /// How workers keep in step with it.
        fn pace(&self) -> Pace;

        /// What to act with from now on.
        fn plan(&mut self, clock: &Clock) -> Result<Plan>;

        /// Like [`Learner::start`](crate::Learner::start), for some of the environments.
        fn start_some(
            &mut self,
            raw_obs: &Batch,
            pipeline: &Pipeline,
            envs: &[usize],
        ) -> Result<()>;

        /// In place of [`Learner::act`](crate::Learner::act), takes what workers did.
        fn adopt(&mut self, pipeline: &Pipeline, acted: &Acted) -> Result<()>;
    }

    #[derive(Clone, Copy, PartialEq)]
    pub enum Pace {
        /// Every worker takes the steps that the rollout still lacks, with the present weights.
        Lockstep { steps: usize },
        /// Each report is a rollout long, and its weights may be some rollouts old.
        Lagging { steps: usize },
        /// Steps are taken as they come.
        Free,
    }

    pub struct Plan {
        pub(crate) network: Arc<Network>,
        pub(crate) exploration: Exploration,
    }

    /// Rows of actions. On-policy, each comes with its sample and that sample's log-probability.
    /// Off-policy, `samples` has the probability of each choice if the learner asked for that.
    pub struct Acted {
        pub(crate) actions: Batch,
        pub(crate) samples: Vec<f32>,
        pub(crate) log_probs: Vec<f32>,
    }
}
