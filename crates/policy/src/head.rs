use serde::{Deserialize, Serialize};
use tolman_distributions::{Distribution, Sde, log_sum_exp};
use tolman_spaces::Layout;

use crate::{Error, Result};

/// How a network's output becomes an action.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub enum Head {
    /// Logits and means. A log standard deviation per Gaussian follows the layers' weights.
    Independent {
        /// Whether Gaussians pass through `tanh`.
        squash: bool,
    },
    /// Logits and means, with gSDE on the last hidden layer. Its parameters follow the layers'.
    Sde {
        /// Whether Gaussians pass through `tanh`.
        squash: bool,
        /// The form of the noise.
        sde: Sde,
        /// How many steps a noise matrix lasts. Without it, a whole rollout or episode.
        period: Option<u64>,
        /// Holds the outputs within ± this.
        clip_mean: Option<f32>,
    },
    /// The means of squashed Gaussians, then their log standard deviations, as in SAC.
    MeanAndStd,
    /// The action itself, before `tanh`, as in TD3.
    Deterministic,
    /// Logits and means, of which the most likely action is always taken, as in ARS.
    Mode {
        /// Whether the means pass through `tanh`.
        squash: bool,
    },
    /// The value of each choice, as in DQN. The best is taken.
    Values {
        /// If set, each choice has logits over these returns, whose expectation is its value.
        support: Option<Support>,
        /// How often a random action takes a uniform choice, not the best.
        epsilon: f32,
    },
}

/// Evenly spaced returns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Support {
    /// How many there are; at least 2.
    pub atoms: usize,
    /// The lowest.
    pub low: f32,
    /// The highest.
    pub high: f32,
}

impl Support {
    /// The distance between neighbours.
    pub fn spacing(&self) -> f32 {
        (self.high - self.low) / (self.atoms - 1) as f32
    }

    /// The returns, from the lowest.
    pub fn returns(self) -> impl Iterator<Item = f32> {
        (0..self.atoms).map(move |atom| self.low + self.spacing() * atom as f32)
    }

    pub(crate) fn expectation(self, logits: &[f32]) -> f32 {
        let total = log_sum_exp(logits);
        logits.iter().zip(self.returns()).map(|(logit, value)| (logit - total).exp() * value).sum()
    }
}

impl Head {
    /// The distribution that this head puts over an action space, if it can serve that space.
    pub fn distribution(&self, actions: &Layout) -> Result<Distribution> {
        let squash = match *self {
            Self::Independent { squash } | Self::Sde { squash, .. } | Self::Mode { squash } => {
                squash
            }
            Self::MeanAndStd | Self::Deterministic => true,
            Self::Values { .. } => false,
        };
        let distribution = Distribution::new(actions, squash)?;
        let gaussians = distribution.gaussians();
        let elements = distribution.sample_width();
        let needs = match *self {
            Self::Sde { .. } if gaussians == 0 => "use_sde needs continuous actions (a Box)",
            Self::Independent { squash: true } if gaussians == 0 => {
                "squash_output needs continuous actions (a Box)"
            }
            Self::MeanAndStd | Self::Deterministic if gaussians < elements => {
                "this policy needs continuous actions (a Box)"
            }
            Self::Values { .. } if elements > 1 || actions.leaves()[0].choices(0).is_none() => {
                "a policy of action values needs a single choice (Discrete)"
            }
            Self::Values { support: Some(Support { atoms: ..2, .. }), .. } => {
                "a support needs two atoms or more"
            }
            _ => return Ok(distribution),
        };
        Err(Error::Setting(format!("{needs}, but the action space is {}", actions.space())))
    }

    /// The form of gSDE, if it is on.
    pub fn sde(&self) -> Option<Sde> {
        match self {
            Self::Sde { sde, .. } => Some(*sde),
            _ => None,
        }
    }

    /// How often a head of action values explores; 0 for other heads.
    pub fn epsilon(&self) -> f32 {
        if let Self::Values { epsilon, .. } = self { *epsilon } else { 0.0 }
    }

    /// How many numbers the network must put out.
    pub fn outputs(&self, distribution: &Distribution) -> usize {
        distribution.head_width().saturating_mul(match self {
            Self::MeanAndStd => 2,
            Self::Values { support: Some(support), .. } => support.atoms,
            _ => 1,
        })
    }

    /// How many parameters follow the layers' own.
    pub fn parameters(&self, latent: usize, gaussians: usize) -> usize {
        match self {
            Self::Independent { .. } => gaussians,
            Self::Sde { sde, .. } => sde.parameters(latent, gaussians),
            _ => 0,
        }
    }
}
