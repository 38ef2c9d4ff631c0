use serde::{Deserialize, Serialize};
use tolman_distributions::Distribution;
use tolman_spaces::Layout;

use crate::{CustomSpec, EncoderSpec, Error, Head, MemorySpec, MlpSpec, Result};

/// The description of an acting network, from which both the trained and the deployed one are built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct NetworkSpec {
    /// What turns a prepared observation into features. Without it, its fields lie side by side.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoder: Option<EncoderSpec>,
    /// Recurrent layers on those features.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemorySpec>,
    /// The layers from there to the head's numbers.
    pub mlp: MlpSpec,
    /// What those numbers mean.
    pub head: Head,
    /// Whether pixels are divided by 255.
    pub scale_images: bool,
}

impl NetworkSpec {
    /// Dense layers alone.
    pub fn new(mlp: MlpSpec, head: Head, scale_images: bool) -> Self {
        Self { encoder: None, memory: None, mlp, head, scale_images }
    }

    /// How many features the layers after the encoder read.
    pub fn features(&self) -> usize {
        self.memory.map_or(self.mlp.inputs(), |memory| memory.inputs)
    }

    /// How many numbers it carries from one step of an episode to the next.
    pub fn memory_width(&self) -> usize {
        self.memory.map_or(0, |memory| memory.memory_width())
    }

    fn check(&self) -> Result<()> {
        self.encoder.iter().try_for_each(EncoderSpec::check)?;
        self.memory.iter().try_for_each(MemorySpec::check)?;
        self.mlp.check()?;
        if self.encoder.as_ref().is_some_and(|encoder| encoder.outputs() != self.features())
            || self.memory.is_some_and(|memory| memory.size != self.mlp.inputs())
        {
            return Err(Error::Setting("the network's parts do not fit each other".into()));
        }
        Ok(())
    }
}

/// An acting network with its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    spec: NetworkSpec,
    distribution: Distribution,
    weights: Vec<f32>,
    /// How many of them the encoder, the memory, the layers and the head have.
    lengths: [usize; 4],
    /// gSDE's standard deviations, worked out once per change of the weights.
    spreads: Vec<f32>,
}

impl Network {
    /// Checks that the description, the action space and the weights fit each other.
    pub fn new(spec: NetworkSpec, actions: &Layout, weights: &[f32]) -> Result<Self> {
        spec.check()?;
        let distribution = spec.head.distribution(actions)?;
        if spec.mlp.outputs() != spec.head.outputs(&distribution) {
            let (outputs, space) = (spec.mlp.outputs(), actions.space());
            return Err(Error::Setting(format!(
                "{outputs} outputs do not fit the action space {space}"
            )));
        }
        let lengths = [
            spec.encoder.as_ref().map_or(0, EncoderSpec::parameters),
            spec.memory.map_or(0, |memory| memory.parameters()),
            spec.mlp.parameters(),
            spec.head.parameters(spec.mlp.latent(), distribution.gaussians()),
        ];
        let mut network =
            Self { spec, distribution, weights: Vec::new(), lengths, spreads: Vec::new() };
        network.set_weights(weights)?;
        Ok(network)
    }

    /// Replaces the weights, unless there are too few, too many or any that are not finite.
    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        let needed = self.lengths.into_iter().fold(0, usize::saturating_add);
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
        if let Some(sde) = self.spec.head.sde() {
            let of_head = &weights[needed - self.lengths[3]..];
            sde.spreads(of_head, self.distribution.gaussians(), &mut self.spreads);
        }
        Ok(())
    }

    /// Gives a custom encoder its code, if it has this one's name and sizes.
    pub(crate) fn set_encoder(&mut self, given: &CustomSpec) -> Result<()> {
        if let Some(EncoderSpec::Custom(own)) = &mut self.spec.encoder
            && own == given
        {
            own.clone_from(given);
            return Ok(());
        }
        let CustomSpec { name, parameters, outputs, .. } = given;
        Err(Error::Setting(format!(
            "the policy has no custom encoder {name:?} with {parameters} weights and {outputs} outputs"
        )))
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

    /// The parameters of the encoder, the memory, the dense layers and the head, in one array.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    /// The parameters of the encoder, the memory, the dense layers and the head.
    #[doc(hidden)]
    pub fn parts(&self) -> [&[f32]; 4] {
        let mut rest = &self.weights[..];
        self.lengths.map(|len| rest.split_off(..len).expect("they were counted"))
    }

    /// The Gaussians' log standard deviations, for a head without gSDE.
    pub(crate) fn log_std(&self) -> &[f32] {
        &self.weights[self.weights.len() - self.lengths[3]..]
    }

    /// Empty without gSDE.
    pub(crate) fn spreads(&self) -> &[f32] {
        &self.spreads
    }
}
