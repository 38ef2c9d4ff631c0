use serde::{Deserialize, Serialize};
use tolman_distributions::{Distribution, Sde};
use tolman_spaces::Layout;

use crate::{Error, MlpSpec, Result};

/// The description of an acting network, from which both the trained and the deployed one are built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkSpec {
    /// The layers from a prepared observation to the head's numbers.
    pub mlp: MlpSpec,
    /// What those numbers mean.
    pub head: Head,
    /// Whether pixels are divided by 255.
    pub scale_images: bool,
}

impl NetworkSpec {
    /// Puts a description together.
    pub fn new(mlp: MlpSpec, head: Head, scale_images: bool) -> Self {
        Self { mlp, head, scale_images }
    }
}

/// How a network's output becomes an action.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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
    },
}

impl Head {
    /// The distribution that this head puts over an action space.
    pub fn distribution(&self, actions: &Layout) -> Result<Distribution> {
        let (Self::Independent { squash } | Self::Sde { squash, .. }) = *self;
        let distribution = Distribution::new(actions, squash)?;
        let needs_box =
            if self.sde().is_some() { Some("use_sde") } else { squash.then_some("squash_output") };
        match needs_box.filter(|_| distribution.gaussians() == 0) {
            Some(option) => Err(Error::Setting(format!(
                "{option} needs continuous actions (a Box), but the action space is {}",
                actions.space()
            ))),
            None => Ok(distribution),
        }
    }

    /// The form of gSDE, if it is on.
    pub fn sde(&self) -> Option<Sde> {
        match self {
            Self::Sde { sde, .. } => Some(*sde),
            _ => None,
        }
    }

    /// How many parameters follow the layers' own.
    pub fn parameters(&self, latent: usize, gaussians: usize) -> usize {
        self.sde().map_or(gaussians, |sde| sde.parameters(latent, gaussians))
    }
}

/// An acting network with its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    spec: NetworkSpec,
    distribution: Distribution,
    weights: Vec<f32>,
    /// gSDE's standard deviations, worked out once per change of the weights.
    spreads: Vec<f32>,
}

impl Network {
    /// Checks that the description, the action space and the weights fit each other.
    pub fn new(spec: NetworkSpec, actions: &Layout, weights: &[f32]) -> Result<Self> {
        spec.mlp.check()?;
        let distribution = spec.head.distribution(actions)?;
        if spec.mlp.outputs() != distribution.head_width() {
            let (outputs, space) = (spec.mlp.outputs(), actions.space());
            return Err(Error::Setting(format!(
                "{outputs} outputs do not fit the action space {space}"
            )));
        }
        let mut network = Self { spec, distribution, weights: Vec::new(), spreads: Vec::new() };
        network.set_weights(weights)?;
        Ok(network)
    }

    /// Replaces the weights, unless there are too few, too many or any that are not finite.
    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        let (NetworkSpec { mlp, head, .. }, gaussians) =
            (&self.spec, self.distribution.gaussians());
        let needed = mlp.parameters() + head.parameters(mlp.latent(), gaussians);
        if weights.len() != needed {
            return Err(Error::Setting(format!(
                "the network has {needed} weights, not {}",
                weights.len()
            )));
        }
        // `all` would stop early, and so could not be vectorised.
        if !weights.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
            return Err(Error::Weights);
        }
        weights.clone_into(&mut self.weights);
        if let Some(sde) = head.sde() {
            sde.spreads(&weights[mlp.parameters()..], gaussians, &mut self.spreads);
        }
        Ok(())
    }

    /// The description.
    pub fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    /// The distribution over actions.
    pub fn distribution(&self) -> &Distribution {
        &self.distribution
    }

    /// The layers' parameters, then the head's.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    /// The Gaussians' log standard deviations, for a head without gSDE.
    pub(crate) fn log_std(&self) -> &[f32] {
        &self.weights[self.weights.len() - self.distribution.gaussians()..]
    }

    /// Empty without gSDE.
    pub(crate) fn spreads(&self) -> &[f32] {
        &self.spreads
    }
}
