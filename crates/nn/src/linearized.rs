use burn::tensor::Tensor;
use tolman_distributions::tensor::SdeRows;
use tolman_policy::{Head, MlpSpec};

use crate::host::vector;
use crate::{Rows, matrix, ops, read};

/// An actor's dense layers on one batch, ready to say how a small change of their weights moves
/// their output. This is differentiation in forward mode, which burn does not have.
#[derive(Debug)]
#[doc(hidden)]
pub struct Linearized {
    layers: Vec<Layer>,
    sde: Option<SdeRows>,
}

#[derive(Debug)]
struct Layer {
    /// Without the activation.
    spec: MlpSpec,
    input: Tensor<2>,
    /// With a bias of 0, as a change of the input meets them.
    weights: Tensor<1>,
    /// The activation's, at each of its inputs.
    slopes: Option<Tensor<2>>,
}

impl Linearized {
    /// For layers without a norm. `weights` are theirs, and then the head's.
    pub(crate) fn new(
        (spec, head): (&MlpSpec, Head),
        mut weights: &[f32],
        mut x: Tensor<2>,
        gaussians: usize,
    ) -> Self {
        let (device, mut layers) = (x.device(), Vec::new());
        for layer in spec.layers() {
            let (dense, input) = (layer.dense, x.clone());
            let mut own =
                weights.split_off(..dense.parameters()).expect("each has its own").to_vec();
            let slopes = layer.activation.map(|activation| {
                let whole = MlpSpec::hidden(dense.inputs, &[dense.outputs], activation);
                x = ops::mlp(&whole, vector(own.clone(), &device), input.clone());
                let outputs = read(&x);
                let mut slopes = vec![1.0; outputs.len()];
                activation.backward(&outputs, &mut slopes);
                matrix(slopes, dense.outputs, &device)
            });
            own[dense.weights()..].fill(0.0);
            let spec = MlpSpec::new(dense.inputs, &[], dense.outputs, spec.activation);
            layers.push(Layer { spec, input, weights: vector(own, &device), slopes });
        }
        let sde = |sde| SdeRows::new(&sde, x, vector(weights.to_vec(), &device), gaussians);
        Self { layers, sde: head.sde().map(sde) }
    }

    /// How fast each row's distribution changes as the weights move along `direction`, and the
    /// input along `features`. Panics unless `direction` has an entry for each weight.
    pub fn change(&self, mut direction: &[f32], features: Option<Tensor<2>>) -> Rows {
        let device = self.layers[0].input.device();
        let (mut of_input, mut of_output) = (None, features);
        for Layer { spec, input, weights, slopes } in &self.layers {
            let own = direction.split_off(..spec.parameters()).expect("an entry per weight");
            of_input = of_output;
            let direct = ops::mlp(spec, vector(own.to_vec(), &device), input.clone());
            let passed = of_input.clone().map(|change| ops::mlp(spec, weights.clone(), change));
            let sum = passed.into_iter().fold(direct, Tensor::add);
            of_output = Some(slopes.iter().cloned().fold(sum, Tensor::mul));
        }
        let of_head = (!direction.is_empty()).then(|| vector(direction.to_vec(), &device));
        let log_std = of_head.map(|of_head| match &self.sde {
            Some(sde) => sde.log_std_change(of_head, of_input),
            None => of_head.unsqueeze(),
        });
        Rows { head: of_output.expect("there is a layer"), log_std }
    }
}
