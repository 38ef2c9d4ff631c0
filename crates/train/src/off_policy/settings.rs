use std::fmt;

use serde::de::{Error as _, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tolman_buffers::{GoalSelection, ReplayConfig, ReplayKind, Traces};

use super::ActionNoise;
use crate::{Result, Schedule, Setup, check};

/// What [`OffPolicy`](super::OffPolicy) needs to know of an algorithm's settings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OffPolicySettings {
    /// How many transitions the replay buffer holds.
    pub buffer_size: usize,
    /// The steps of random actions before learning begins.
    pub learning_starts: u64,
    /// The rows of a minibatch, or with memory its sequences.
    pub batch_size: usize,
    /// The discount.
    pub gamma: f64,
    /// How many rewards a return sums before it bootstraps.
    pub n_steps: usize,
    /// How much is collected between updates.
    pub train_freq: TrainFreq,
    /// The minibatches of each update; -1 for one per step collected.
    pub gradient_steps: i64,
    /// The episodes between rows of the log.
    pub log_interval: u64,
    /// How the buffer is sampled.
    pub replay: ReplaySettings,
    /// Noise on continuous actions.
    pub action_noise: Option<ActionNoise>,
    /// Before learning begins, act with the policy and not uniformly.
    pub policy_at_warmup: bool,
    /// The share of each minibatch that comes from any demonstrations.
    pub demonstration_share: f64,
    /// For a rule that weights the steps of a Discrete policy by importance, as ACER does. Each stored
    /// action is then a Dict of the `action` and the `probabilities` that all choices had. Minibatches
    /// are sequences, and the first of each round is the latest steps of each environment.
    pub importance_sampling: bool,
}

impl Default for OffPolicySettings {
    /// SB3's for SAC and TD3.
    fn default() -> Self {
        Self {
            buffer_size: 1_000_000,
            learning_starts: 100,
            batch_size: 256,
            gamma: 0.99,
            n_steps: 1,
            train_freq: TrainFreq::Steps(1),
            gradient_steps: 1,
            log_interval: 4,
            replay: ReplaySettings::default(),
            action_noise: None,
            policy_at_warmup: false,
            demonstration_share: 0.5,
            importance_sampling: false,
        }
    }
}

impl OffPolicySettings {
    pub(super) fn check(&self, setup: &Setup<'_>) -> Result<()> {
        let (TrainFreq::Steps(period) | TrainFreq::Episodes(period)) = self.train_freq;
        check::count("train_freq", period)?;
        check::count("batch_size", self.batch_size as u64)?;
        check::count("log_interval", self.log_interval)?;
        check::count("replay.sequence_length", self.replay.sequence_length as u64)?;
        check::that(
            self.buffer_size >= setup.n_envs,
            "buffer_size",
            self.buffer_size,
            "at least n_envs",
        )?;
        check::that(
            self.gradient_steps >= -1,
            "gradient_steps",
            self.gradient_steps,
            "0 or more, or -1",
        )?;
        let share = self.demonstration_share;
        check::that(
            (0.0..1.0).contains(&share),
            "demonstration_share",
            share,
            "at least 0 and below 1",
        )?;
        self.replay.beta.check("replay.beta", check::fraction)?;
        self.action_noise.iter().try_for_each(|noise| noise.check(setup.actions.features()))
    }

    /// Makes the replay episodic, and returns room for its sequences.
    pub(super) fn traces(&mut self, setup: &Setup<'_>) -> Result<Traces> {
        let ReplaySettings { kind, sequence_length, burn_in, .. } = &mut self.replay;
        check::that(
            *kind != ReplayKind::Hindsight,
            "replay.kind",
            "hindsight",
            "another with memory or importance sampling",
        )?;
        *kind = if kind.is_prioritized() {
            ReplayKind::PrioritizedEpisodic
        } else {
            ReplayKind::Episodic
        };
        Ok(Traces::new(setup.observations.layout(), self.batch_size, *sequence_length, *burn_in)?)
    }

    pub(super) fn buffer_config(&self, setup: &Setup<'_>) -> ReplayConfig {
        let mut config = ReplayConfig::new(self.buffer_size, self.replay.kind);
        (config.n_envs, config.seed) = (setup.n_envs, setup.seed);
        (config.n_steps, config.gamma, config.alpha) =
            (self.n_steps, self.gamma, self.replay.alpha);
        config.frame_stack = setup.observations.frame_stack();
        config.goal_selection_strategy = self.replay.goal_selection_strategy;
        config.n_sampled_goal = self.replay.n_sampled_goal;
        config
    }
}

/// How the replay buffer is sampled: a run file's `[replay]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReplaySettings {
    /// The sampler. For a network with memory, uniform and prioritized mean their episodic forms.
    pub kind: ReplayKind,
    /// With priorities, how much they count: 0 is uniform, 1 is proportional.
    pub alpha: f64,
    /// With priorities, how fully importance weights undo their bias, from 0 to 1.
    pub beta: Schedule,
    /// With hindsight, where a substitute goal comes from.
    pub goal_selection_strategy: GoalSelection,
    /// With hindsight, the relabelled transitions for each real one.
    pub n_sampled_goal: usize,
    /// With memory, the most steps in each of a minibatch's sequences.
    pub sequence_length: usize,
    /// With memory, how many earlier steps warm it up before each sequence, without a gradient.
    pub burn_in: usize,
}

impl Default for ReplaySettings {
    fn default() -> Self {
        let ReplayConfig { kind, alpha, goal_selection_strategy, n_sampled_goal, .. } =
            ReplayConfig::new(1, ReplayKind::Uniform);
        Self {
            kind,
            alpha,
            beta: Schedule::linear(0.4, 1.0),
            goal_selection_strategy,
            n_sampled_goal,
            sequence_length: 16,
            burn_in: 8,
        }
    }
}

/// How much is collected between updates. In a run file, a number of steps, or a pair such as
/// `[1, "episode"]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TrainFreq {
    /// This many steps of each environment.
    Steps(u64),
    /// This many episodes, of any environments.
    Episodes(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Step,
    Episode,
}

impl Serialize for TrainFreq {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Steps(steps) => steps.serialize(serializer),
            Self::Episodes(episodes) => (episodes, Unit::Episode).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for TrainFreq {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CountOrPair)
    }
}

struct CountOrPair;

impl<'de> Visitor<'de> for CountOrPair {
    type Value = TrainFreq;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number of steps, or a pair such as [1, \"episode\"]")
    }

    fn visit_u64<E>(self, steps: u64) -> Result<TrainFreq, E> {
        Ok(TrainFreq::Steps(steps))
    }

    fn visit_i64<E: serde::de::Error>(self, steps: i64) -> Result<TrainFreq, E> {
        steps
            .try_into()
            .map(TrainFreq::Steps)
            .map_err(|_| E::invalid_value(Unexpected::Signed(steps), &self))
    }

    fn visit_f64<E: serde::de::Error>(self, steps: f64) -> Result<TrainFreq, E> {
        if steps.fract() != 0.0 {
            return Err(E::invalid_value(Unexpected::Float(steps), &self));
        }
        self.visit_i64(steps as i64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<TrainFreq, A::Error> {
        match pair.next_element()?.zip(pair.next_element()?) {
            Some((count, Unit::Step)) => Ok(TrainFreq::Steps(count)),
            Some((count, Unit::Episode)) => Ok(TrainFreq::Episodes(count)),
            None => Err(A::Error::invalid_value(Unexpected::Other("a shorter list"), &self)),
        }
    }
}
