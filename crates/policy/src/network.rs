use serde::{Deserialize, Serialize};
use tolman_distributions::Distribution;
use tolman_spaces::Layout;

use crate::{Error, Head, MlpSpec, Result};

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
        if spec.mlp.outputs() != spec.head.outputs(&distribution) {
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

    /// Sets how often a head of action values explores. Other heads have no such rate.
    pub(crate) fn set_epsilon(&mut self, rate: f32) {
        if let Head::Values { epsilon, .. } = &mut self.spec.head {
            *epsilon = rate;
        }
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
