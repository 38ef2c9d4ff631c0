use std::sync::Arc;

use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    Init, Network, Observations, accelerator, choose_device, largest_array, read_into,
};
use tolman_policy::{Accelerator, Graph, NetworkSpec};
use tolman_spaces::{Batch, Rng, Stream};
use tolman_train::{DeviceKind, Error, Result, Setup};

use super::Layers;

/// Values are computed this many rows at a time, so that the layers' outputs stay in the cache.
const VALUE_ROWS: usize = 256;
/// The CPU does fewer multiplications than this in the time of any trip to a GPU.
const WORTH_A_TRIP: u128 = 1 << 24;

/// Makes the networks of one model, on one device and from the run's seed.
#[derive(Debug)]
pub struct Builder<'a> {
    /// How batches reach those networks.
    pub loader: Loader,
    /// What their first weights are drawn from.
    pub rng: Rng,
    /// How those of dense layers are drawn, unless the algorithm has a way of its own.
    pub init: Init,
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
        Ok(Self {
            loader,
            rng: Rng::stream(setup.seed, Stream::Weights, 0),
            init: layers.init(),
            rows,
            setup: *setup,
        })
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

    /// The same, a few at a time.
    pub(crate) fn pieces<'a>(
        &'a self,
        prepared: &'a Batch,
    ) -> impl Iterator<Item = Observations> + 'a {
        (0..prepared.rows()).step_by(VALUE_ROWS).map(move |first| {
            let rows = first..prepared.rows().min(first + VALUE_ROWS);
            Observations::of_rows(prepared, rows, self.scale_images, &self.device)
        })
    }

    /// Appends the values that `step` gives each piece, and keeps the memory that it gives with them.
    pub(crate) fn value_in_pieces(
        &self,
        prepared: &Batch,
        mut memory: &mut [f32],
        values: &mut Vec<f32>,
        step: impl Fn(&Observations, &[f32]) -> (Tensor<2>, Option<Tensor<2>>),
    ) {
        let width = memory.len() / prepared.rows().max(1);
        for obs in self.pieces(prepared) {
            let own = memory.split_off_mut(..obs.rows() * width).expect("each row has its memory");
            let (of_piece, after) = step(&obs, own);
            let end = values.len() + of_piece.shape().num_elements();
            read_into(values, [of_piece].into_iter().chain(after));
            own.copy_from_slice(values.drain(end..).as_slice());
        }
    }

    /// Sends them all if the device is a GPU, and allows arrays as large as theirs.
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
