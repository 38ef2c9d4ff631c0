use std::cell::RefCell;
use std::mem;

use burn::tensor::Tensor;
use tolman_policy::{MlpSpec, Pass};

use super::graph::{Input, record};
use super::lease::{Lease, fit};

/// The working memory of one pass through a network.
#[derive(Default)]
struct Buffers {
    pass: Pass,
    gradient: Vec<f32>,
    next_gradient: Vec<f32>,
}

thread_local! {
    static SPARE: RefCell<Vec<Buffers>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn mlp(spec: &MlpSpec, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let shape = [input.dims()[0], spec.outputs()];
    let (parameters, input, mut lease) =
        (Input::new(parameters), Input::new(input), Lease::new(&SPARE));
    spec.forward(&parameters.values, &input.values, &mut lease.0.pass);
    let output = lease.0.pass.layers[spec.layers().len() - 1].output.clone();

    let wanted = [parameters.is_tracked(), input.is_tracked()];
    let (spec, weights, x) = (spec.clone(), parameters.values.clone(), input.values.clone());
    record(vec![parameters, input], output, shape, move |gradient| {
        let mut lease = lease;
        backward(&spec, &weights, &x, gradient, wanted, &mut lease.0)
    })
}

/// The gradients of the parameters and of the input, each only if it is wanted.
fn backward(
    spec: &MlpSpec,
    parameters: &[f32],
    input: &[f32],
    output_gradient: &[f32],
    [want_parameters, want_input]: [bool; 2],
    buffers: &mut Buffers,
) -> Vec<Vec<f32>> {
    let Buffers { pass: Pass { layers, scratch, .. }, gradient, next_gradient } = buffers;
    let mut of_parameters = vec![0.0; if want_parameters { parameters.len() } else { 0 }];
    let mut end = parameters.len();
    let mut dy = fit(gradient, output_gradient.len());
    dy.copy_from_slice(output_gradient);

    for (index, layer) in spec.layers().enumerate().rev() {
        let start = end - layer.parameters();
        let (dense, norm) =
            (start..start + layer.dense.parameters(), start + layer.dense.parameters()..end);
        end = start;
        let x = if index == 0 { input } else { &layers[index - 1].output };
        if let Some(activation) = layer.activation {
            activation.backward(&layers[index].output, dy);
        }
        if let Some(layer_norm) = layer.norm {
            let mut of_norm = vec![0.0; norm.len()];
            layer_norm.backward(
                &parameters[norm.clone()],
                &layers[index].before_norm,
                dy,
                &mut of_norm,
            );
            if want_parameters {
                of_parameters[norm].copy_from_slice(&of_norm);
            }
        }
        if want_parameters {
            layer.dense.parameter_gradient(x, dy, &mut of_parameters[dense.clone()], scratch);
        }
        if index > 0 || want_input {
            layer.dense.input_gradient(
                &parameters[dense],
                dy,
                fit(next_gradient, x.len()),
                scratch,
            );
            mem::swap(gradient, next_gradient);
            dy = &mut gradient[..x.len()];
        }
    }
    vec![of_parameters, if want_input { dy.to_vec() } else { Vec::new() }]
}
