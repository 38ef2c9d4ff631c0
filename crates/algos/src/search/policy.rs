use tolman_nn::burn::tensor::Device;
use tolman_nn::{EncoderKind, Extras};
use tolman_policy::{Activation, Head};
use tolman_spaces::{Rng, Stream};
use tolman_train::{DeviceKind, Error, Result, SearchSpace, Setup};

use crate::Memory;
use crate::inputs::plan;
use crate::off_policy::{Layers, Network};
use crate::settings::settings;

settings! {
    /// The network whose weights a search looks for: SB3's `policy_kwargs`, and a run file's
    /// `[policy]`. It always takes its most likely action.
    SearchPolicy {
        /// The widths of the hidden layers; none for a linear policy.
        net_arch: Vec<usize> = vec![64, 64],
        /// What follows each hidden layer.
        #[serde(alias = "activation_fn")]
        activation: Activation = Activation::Relu,
        /// Whether layers have biases.
        with_bias: bool = true,
        /// Bring continuous actions within their bounds by `tanh`, not by clipping.
        squash_output: bool = true,
        /// What reads images.
        encoder: EncoderKind = EncoderKind::Auto,
        /// How many features come of each image, if not the encoder's usual number.
        features_dim: Option<usize> = None,
        /// Recurrent layers between the encoder and the hidden layers.
        memory: Option<Memory> = None,
        /// Divide pixels by 255.
        normalize_images: bool = true,
    }
}

impl SearchPolicy {
    /// One matrix from observations to actions, which are clipped: sb3-contrib's `LinearPolicy`.
    pub fn linear() -> Self {
        Self { net_arch: Vec::new(), with_bias: false, squash_output: false, ..Self::default() }
    }

    /// Few enough weights for a search that estimates their spread.
    pub(super) fn small() -> Self {
        Self { net_arch: vec![16], activation: Activation::Tanh, ..Self::default() }
    }

    /// The weights that a search moves, and random first values for them.
    pub(super) fn space(&self, algo: &str, setup: &Setup<'_>) -> Result<(SearchSpace, Vec<f64>)> {
        if !matches!(setup.device, DeviceKind::Auto | DeviceKind::Cpu) {
            return Err(Error::Setting(format!("{algo} only acts, and so runs only on the CPU")));
        }
        let (rng, device) = (&mut Rng::stream(setup.seed, Stream::Weights, 0), &Device::flex());
        let plan = plan((self.encoder, self.features_dim, self.normalize_images), &[], setup)?;
        let (activation, extras) = (self.activation, Extras::default());
        let layers = Layers { activation, layer_norm: false, extras, rows: 1, setup: *setup };
        let mut trunk = layers.trunk(&plan, rng, device)?;
        let memory = self.memory.map(|memory| memory.build(plan.outputs(), 1, setup, rng, device));
        trunk.memory = memory.transpose()?;

        let head = Head::Mode { squash: self.squash_output };
        let inputs = self.memory.map_or(plan.outputs(), |memory| memory.size);
        let outputs = head.outputs(&head.distribution(setup.actions)?);
        let stack = layers.build(inputs, &self.net_arch, outputs, rng, device)?;
        let spec = trunk.describe(stack.spec().clone(), head, self.normalize_images);

        let (mut space, mut first) = (SearchSpace::new(spec), Vec::new());
        Network { trunk, stack }.visit("actor", &mut |name, shape, values| {
            let is_free = self.with_bias || !name.ends_with(".bias");
            space.push(name, shape, is_free);
            first.extend(values.iter().filter(|_| is_free).map(|&x| f64::from(x)));
        });
        Ok((space, first))
    }
}
