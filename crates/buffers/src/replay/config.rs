use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// How a replay buffer chooses what it hands out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReplayKind {
    /// Every transition is as likely as any other.
    Uniform,
    /// A transition is drawn in proportion to its priority to the power α.
    Prioritized,
    /// Every whole episode is as likely as any other.
    Episodic,
    /// A whole episode is drawn in proportion to its priority to the power α.
    PrioritizedEpisodic,
    /// Uniform over the transitions of whole episodes, most of them judged against another goal.
    Hindsight,
}

impl ReplayKind {
    /// Whether draws follow priorities.
    pub fn is_prioritized(self) -> bool {
        matches!(self, Self::Prioritized | Self::PrioritizedEpisodic)
    }

    /// Whether a draw picks an episode first, so that sequences can be sampled.
    pub fn is_episodic(self) -> bool {
        matches!(self, Self::Episodic | Self::PrioritizedEpisodic)
    }
}

impl Display for ReplayKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Uniform => "uniform",
            Self::Prioritized => "prioritized",
            Self::Episodic => "episodic",
            Self::PrioritizedEpisodic => "prioritized-episodic",
            Self::Hindsight => "hindsight",
        })
    }
}

/// Which step of a transition's episode gives its hindsight goal: the one achieved after that step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GoalSelection {
    /// The transition itself or any later step.
    #[default]
    Future,
    /// The last step.
    Final,
    /// Any step.
    Episode,
}

/// The settings of a [`ReplayBuffer`](crate::ReplayBuffer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplayConfig {
    /// The most transitions held, over all environments. Each environment has an even share.
    pub capacity: usize,
    /// How draws are made.
    pub kind: ReplayKind,
    /// How many environments add transitions.
    pub n_envs: usize,
    /// The most rewards that a sampled return sums.
    pub n_steps: usize,
    /// The discount, from 0 to 1.
    pub gamma: f64,
    /// The power to which priorities are raised, from 0 (uniform) to 1.
    pub alpha: f64,
    /// The deepest stack of frames that a [`View`](crate::View) may ask for.
    pub frame_stack: usize,
    /// Where hindsight goals come from.
    pub goal_selection_strategy: GoalSelection,
    /// How many hindsight samples are relabelled, on average, for each one that is not.
    pub n_sampled_goal: usize,
    /// The seed of the buffer's own draws.
    pub seed: u64,
}

impl ReplayConfig {
    /// One environment, one-step returns, γ 0.99, α 0.6, no stacking, four future goals, seed 0.
    pub fn new(capacity: usize, kind: ReplayKind) -> Self {
        Self {
            capacity,
            kind,
            n_envs: 1,
            n_steps: 1,
            gamma: 0.99,
            alpha: 0.6,
            frame_stack: 1,
            goal_selection_strategy: GoalSelection::Future,
            n_sampled_goal: 4,
            seed: 0,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { capacity, n_envs, .. } = *self;
        check_count("n_envs", n_envs)?;
        check_count("n_steps", self.n_steps)?;
        check_count("frame_stack", self.frame_stack)?;
        check_fraction("gamma", self.gamma)?;
        check_fraction("alpha", self.alpha)?;
        if capacity < n_envs {
            return Err(refuse("capacity", capacity, format!("at least n_envs ({n_envs})")));
        }
        Ok(())
    }
}

#[cold]
pub(super) fn refuse(field: &str, value: impl Display, allowed: impl Display) -> Error {
    Error::Setting(format!("{field} is {value}, but must be {allowed}"))
}

pub(super) fn check_count(field: &str, count: usize) -> Result<()> {
    if count > 0 { Ok(()) } else { Err(refuse(field, count, "at least 1")) }
}

pub(super) fn check_fraction(field: &str, value: f64) -> Result<()> {
    if (0.0..=1.0).contains(&value) { Ok(()) } else { Err(refuse(field, value, "from 0 to 1")) }
}
