use tolman_nn::Network;
use tolman_nn::burn::tensor::Device;
use tolman_policy::{Activation, Head, NetworkSpec};
use tolman_spaces::{Rng, Stream};
use tolman_train::{DeviceKind, Error, Result, SearchSpace, Setup};

use crate::parts::Layers;
use crate::parts::layers::network_settings;

network_settings! {
    /// The network whose weights a search looks for: SB3's `policy_kwargs`, and a run file's
    /// `[policy]`. It always takes its most likely action.
    SearchPolicy(activation = Activation::Relu) {
        /// The widths of the hidden layers; none for a linear policy.
        net_arch: Vec<usize> = vec![64, 64],
        /// Whether layers have biases.
        with_bias: bool = true,
        /// Bring continuous actions within their bounds by `tanh`, not by clipping.
        squash_output: bool = true,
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
        let layers = Layers::from(self);
        let head = Head::Mode { squash: self.squash_output };
        layers.check_deterministic("a search only acts, and has no minibatches", setup)?;
        if layers.encoder_graph.as_ref().is_some_and(|graph| !graph.frozen().is_empty()) {
            return Err(Error::Setting(format!(
                "{algo} moves every weight, so none can be frozen"
            )));
        }
        let trunk = layers.with_memory(layers.encoder(&[], setup)?)?;
        let outputs = head.outputs(&head.distribution(setup.actions)?);
        let graph = layers.onto(trunk, &self.net_arch, outputs)?.within("actor");
        setup.reserve_weights(graph.parameters())?;
        let rng = &mut Rng::stream(setup.seed, Stream::Weights, 0);
        let mut weights = Vec::new();
        Network::new(graph.clone(), layers.init(), rng, &Device::flex())?
            .append_weights(&mut weights);

        let spec = NetworkSpec::new(graph.clone(), head, self.normalize_images);
        let mut space = SearchSpace::new(spec);
        let mut first = Vec::new();
        graph.visit(&mut weights, &mut |name, shape, values| {
            let is_free = self.with_bias || !name.ends_with(".bias");
            space.push(name, shape, is_free);
            first.extend(values.iter().filter(|_| is_free).map(|&x| f64::from(x)));
        });
        Ok((space, first))
    }
}
