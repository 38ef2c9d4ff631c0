use serde::{Deserialize, Serialize};
use tolman_spaces::Rng;

use crate::{Result, check};

/// Noise that is added to continuous actions while training, on the scale where their bounds are ±1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ActionNoise {
    /// The process.
    pub kind: NoiseKind,
    /// Its scale.
    pub sigma: PerElement,
    /// Its centre; 0 without it.
    pub mean: Option<PerElement>,
    /// For Ornstein-Uhlenbeck, the pull back to the centre; 0.15 without it.
    pub theta: Option<f64>,
    /// For Ornstein-Uhlenbeck, the time of one step; 0.01 without it.
    pub dt: Option<f64>,
}

/// The process behind an [`ActionNoise`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NoiseKind {
    /// Independent draws.
    Normal,
    /// A random walk that starts at 0 in each episode, and is pulled back to the centre.
    OrnsteinUhlenbeck,
}

/// A number for the elements of an action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "it must be a number, or a list with one for each element")]
#[non_exhaustive]
pub enum PerElement {
    /// The same for all.
    All(f64),
    /// One for each, in row-major order.
    Each(Vec<f64>),
}

impl PerElement {
    fn at(&self, element: usize) -> f64 {
        match self {
            Self::All(value) => *value,
            Self::Each(values) => values[element],
        }
    }

    fn check(&self, name: &str, elements: usize, check: fn(&str, f64) -> Result<()>) -> Result<()> {
        if let Self::Each(values) = self {
            let allowed =
                format!("a number or a list of {elements}, one for each element of the action");
            check::that(values.len() == elements, name, values, &allowed)?;
        }
        (0..elements).try_for_each(|element| check(name, self.at(element)))
    }
}

impl ActionNoise {
    /// Multiplies its scale.
    pub(crate) fn scale(&mut self, factor: f64) {
        match &mut self.sigma {
            PerElement::All(sigma) => *sigma *= factor,
            PerElement::Each(sigmas) => sigmas.iter_mut().for_each(|sigma| *sigma *= factor),
        }
    }

    /// Noise of this kind and scale.
    pub fn new(kind: NoiseKind, sigma: f64) -> Self {
        Self { kind, sigma: PerElement::All(sigma), mean: None, theta: None, dt: None }
    }

    /// Whether these settings work for an action of so many elements.
    pub fn check(&self, elements: usize) -> Result<()> {
        self.sigma.check("action_noise.sigma", elements, check::non_negative)?;
        self.mean
            .iter()
            .try_for_each(|mean| mean.check("action_noise.mean", elements, check::finite))?;
        for (name, value) in [("action_noise.theta", self.theta), ("action_noise.dt", self.dt)] {
            if let Some(value) = value {
                check::that(
                    self.kind != NoiseKind::Normal,
                    name,
                    value,
                    "left out for normal noise",
                )?;
                check::non_negative(name, value)?;
            }
        }
        check::fraction("action_noise.theta times dt", 1.0 - self.recurrence().0)
    }

    /// Turns the latest noise into the next. Panics unless [`check`](Self::check) passes for its length.
    pub fn advance(&self, noise: &mut [f64], rng: &mut Rng) {
        let (kept, scale) = self.recurrence();
        for (element, noise) in noise.iter_mut().enumerate() {
            let pull = self.mean.as_ref().map_or(0.0, |mean| (1.0 - kept) * mean.at(element));
            *noise = kept * *noise + pull + self.sigma.at(element) * scale * rng.normal();
        }
    }

    /// The share of the noise that is left after a step, and the factor on `sigma`.
    fn recurrence(&self) -> (f64, f64) {
        let theta = self.theta.unwrap_or(0.15);
        let dt = self.dt.unwrap_or(0.01);
        match self.kind {
            NoiseKind::Normal => (0.0, 1.0),
            NoiseKind::OrnsteinUhlenbeck => (1.0 - theta * dt, dt.sqrt()),
        }
    }
}
