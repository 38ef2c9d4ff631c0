use std::sync::Arc;

use tolman_nn::burn::tensor::Device;
use tolman_nn::{Init, Network, Observations, accelerator, choose_device, largest_array};
use tolman_policy::{Accelerator, Graph, NetworkSpec};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_train::{DeviceKind, Error, Result, Setup};

use super::Layers;
use super::actor_critic::VALUE_ROWS;

/// The CPU does fewer multiplications than this in the time of any trip to a GPU.
const WORTH_A_TRIP: u128 = 1 << 24;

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
        let (mut device, mut kind) =
            choose_device(setup.device, graph.work().saturating_mul(rows as u128))?;
        if setup.device == DeviceKind::Auto && widest_array(graph, rows) > largest_array(&device) {
            (device, kind) = choose_device(DeviceKind::Cpu, 0)?;
        }
        let loader = Loader { scale_images: layers.normalize_images, device, kind };
        Ok(Self { loader, rng: Rng::stream(setup.seed, Stream::Weights, 0), rows, setup: *setup })
    }

    /// A network with fresh weights, unless this machine could not train it.
    pub fn build(&mut self, graph: Graph, init: Init) -> Result<Network> {
        self.setup.reserve_weights(graph.parameters())?;
        let Loader { device, kind, .. } = &self.loader;
        let [needed, limit] = [widest_array(&graph, self.rows), largest_array(device)];
        if needed > limit {
            return Err(Error::Setting(format!(
                "an update of {} rows needs an array of {} MiB, and this {kind} device allows {} MiB; \
                 take fewer rows at once, or use cpu",
                self.rows,
                needed.div_ceil(1 << 20),
                limit >> 20
            )));
        }
        graph.check_training_memory(self.rows)?;
        Ok(Network::new(graph, init, &mut self.rng, device)?)
    }
}

/// The bytes of the largest tensor in a pass through a graph.
fn widest_array(graph: &Graph, rows: usize) -> u128 {
    // Memory's gates are up to three times as wide as its state.
    let widths = graph.steps().iter().map(|step| step.shape.width().max(3 * step.memory.len()));
    let of_rows = widths.max().unwrap_or(0) as u128 * rows.max(VALUE_ROWS) as u128;
    of_rows.max(graph.parameters() as u128) * size_of::<f32>() as u128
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

    /// The same if the device is a GPU, and allows arrays as large as theirs.
    pub(super) fn on_gpu(&self, prepared: &Batch) -> Option<Observations> {
        let widths = prepared.layout().widths();
        let of_row = (size_of::<f32>() * widths.floats).max(widths.bytes.next_multiple_of(4));
        let fits = prepared.rows() as u128 * of_row as u128 <= largest_array(&self.device);
        (self.kind != DeviceKind::Cpu && fits).then(|| self.observations(prepared))
    }

    /// What a [`Model`](tolman_train::Model) with this acting network gives as its accelerator.
    pub fn accelerator(&self, spec: NetworkSpec, rows: usize) -> Option<Arc<dyn Accelerator>> {
        let may_pay = self.kind != DeviceKind::Cpu
            && spec.graph.work().saturating_mul(rows as u128) >= WORTH_A_TRIP
            && widest_array(&spec.graph, rows) <= largest_array(&self.device);
        may_pay.then(|| accelerator(spec, &self.device).ok())?
    }
}
