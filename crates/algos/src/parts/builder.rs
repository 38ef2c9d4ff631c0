use tolman_nn::burn::tensor::Device;
use tolman_nn::{Init, Network, Observations, choose_device};
use tolman_policy::Graph;
use tolman_spaces::{Batch, Rng, Stream};
use tolman_train::{DeviceKind, Result, Setup};

use super::Layers;

/// Makes the networks of one model, on one device and from the run's seed.
#[derive(Debug)]
pub struct Builder<'a> {
    /// How batches reach those networks.
    pub loader: Loader,
    /// What their first weights are drawn from.
    pub rng: Rng,
    rows: usize,
    pub(super) setup: Setup<'a>,
}

impl<'a> Builder<'a> {
    /// For updates that take `rows` rows at once. If the device is `auto`, it is chosen for `graph`.
    pub fn new(layers: &Layers, graph: &Graph, rows: usize, setup: &Setup<'a>) -> Result<Self> {
        let (device, kind) =
            choose_device(setup.device, graph.work().saturating_mul(rows as u128))?;
        let loader = Loader { scale_images: layers.normalize_images, device, kind };
        Ok(Self { loader, rng: Rng::stream(setup.seed, Stream::Weights, 0), rows, setup: *setup })
    }

    /// A network with fresh weights, unless this machine could not train it.
    pub fn build(&mut self, graph: Graph, init: Init) -> Result<Network> {
        self.setup.reserve_weights(graph.parameters())?;
        graph.check_training_memory(self.rows)?;
        Ok(Network::new(graph, init, &mut self.rng, &self.loader.device)?)
    }
}

/// How batches become tensors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loader {
    /// Whether pixels are divided by 255.
    pub scale_images: bool,
    /// Where the networks learn.
    pub device: Device,
    /// What kind of device that is.
    pub kind: DeviceKind,
}

impl Loader {
    /// Sends prepared observations to the device.
    pub fn observations(&self, prepared: &Batch) -> Observations {
        Observations::new(prepared, self.scale_images, &self.device)
    }
}
