use burn::tensor::{Device, Tensor};
use tolman_policy::MlpSpec;
use tolman_spaces::Rng;

use crate::Parameter;
use crate::host::vector;

/// Learned noise on the weights of dense layers, in the factorised form of Fortunato and others
/// (2018): each weight is its mean plus its own deviation times the product of two draws, one for
/// its input and one for its output.
#[derive(Clone, Debug)]
pub(crate) struct WeightNoise {
    pub deviations: Parameter,
    /// The latest draw for every parameter. It is renewed before each use, and so is not saved.
    pub draws: Tensor<1>,
}

impl WeightNoise {
    /// Each deviation starts at `std_init` over the root of its layer's inputs.
    pub fn new(spec: &MlpSpec, std_init: f32, device: &Device) -> Self {
        let layers = spec
            .layers()
            .map(|layer| vec![std_init / (layer.dense.inputs as f32).sqrt(); layer.parameters()]);
        let deviations = Parameter::new(layers.flatten().collect(), device);
        Self { draws: deviations.frozen().zeros_like(), deviations }
    }

    pub fn redraw(&mut self, spec: &MlpSpec, rng: &mut Rng) {
        let mut factors = |count: usize| -> Vec<f32> {
            (0..count).map(|_| rng.normal() as f32).map(|x| x.abs().sqrt().copysign(x)).collect()
        };
        let mut draws = Vec::with_capacity(spec.parameters());
        for layer in spec.layers() {
            let (end, outputs) = (draws.len() + layer.parameters(), factors(layer.dense.outputs));
            // The bias is the weight of one more input, whose draw is 1.
            for input in factors(layer.dense.inputs).into_iter().chain([1.0]) {
                draws.extend(outputs.iter().map(|output| input * output));
            }
            // A layer norm's parameters get no noise.
            draws.resize(end, 0.0);
        }
        self.draws = vector(draws, &self.draws.device());
    }
}
