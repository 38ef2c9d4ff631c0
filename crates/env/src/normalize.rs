use serde::{Deserialize, Serialize};
use tolman_spaces::transform::RunningMoments;

use crate::{Episode, Error, Result, VecStep};

/// Which running normalisation to apply, as in SB3's `VecNormalize`. The default is none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Normalize {
    /// Standardise each Box of the observation that is not an image.
    #[serde(alias = "norm_obs")]
    pub obs: bool,
    /// Divide rewards by the spread of the discounted return.
    #[serde(alias = "norm_reward")]
    pub reward: bool,
    /// Normalised observations lie within ± this.
    pub clip_obs: f64,
    /// Normalised rewards lie within ± this.
    pub clip_reward: f64,
    /// The discount of that return. Without it, the algorithm's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// Added to each variance.
    pub epsilon: f64,
}

impl Default for Normalize {
    fn default() -> Self {
        Self::new(false, false)
    }
}

impl Normalize {
    /// Normalises observations, rewards or both, with SB3's clips.
    pub fn new(obs: bool, reward: bool) -> Self {
        Self { obs, reward, clip_obs: 10.0, clip_reward: 10.0, gamma: None, epsilon: 1e-8 }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |name, value, allowed| {
            Err(Error::Setting(format!("normalize.{name} is {value}, but must be {allowed}")))
        };
        let positive = [
            ("clip_obs", self.clip_obs),
            ("clip_reward", self.clip_reward),
            ("epsilon", self.epsilon),
        ];
        if let Some((name, value)) = positive.into_iter().find(|(_, x)| x.is_nan() || *x <= 0.0) {
            return refuse(name, value, "above 0");
        }
        match self.gamma {
            Some(gamma) if !(0.0..=1.0).contains(&gamma) => refuse("gamma", gamma, "from 0 to 1"),
            _ => Ok(()),
        }
    }
}

/// Scales rewards so that the discounted return has about unit variance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RewardScaler {
    pub moments: RunningMoments,
    /// Each environment's discounted return so far.
    pub returns: Vec<f64>,
    pub gamma: f64,
    pub clip: f64,
    pub epsilon: f64,
}

impl RewardScaler {
    pub fn update(&mut self, step: &VecStep) {
        let real = (0..self.returns.len()).filter(|&env| !step.filler[env]);
        for env in real.clone() {
            self.returns[env] = self.returns[env] * self.gamma + step.rewards[env];
        }
        self.moments.update(real.map(|env| self.returns[env]));
    }

    pub fn end_episodes(&mut self, episodes: &[Episode]) {
        episodes.iter().for_each(|episode| self.returns[episode.env] = 0.0);
    }

    pub fn scale(&self, reward: f64) -> f64 {
        (reward / (self.moments.variance + self.epsilon).sqrt()).max(-self.clip).min(self.clip)
    }
}
