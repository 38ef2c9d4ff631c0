//! Dense networks. A pass may have two parts, which a second thread can share: two networks, or
//! the halves of one network's batch.

use std::cell::RefCell;
use std::mem;
use std::ops::Range;

use burn::tensor::Tensor;
use tolman_kernels::join;
use tolman_policy::{MlpSpec, Pass};

use super::graph::{Input, record};
use super::join::{columns, interleave};
use super::lease::{Lease, fit};
use super::steps::sum;
use crate::host::Host;

/// A pass of fewer multiplications than this would gain nothing from a second thread.
const WORTH_SHARING: usize = 400_000;

/// The working memory of one part, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Buffers {
    pass: Pass,
    gradient: Vec<f32>,
    next_gradient: Vec<f32>,
    of_parameters: Vec<f32>,
    of_input: Vec<f32>,
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<Buffers>>> = const { RefCell::new(Vec::new()) };
}

/// Some rows of the input, through one network.
struct Part {
    weights: Host,
    rows: Range<usize>,
    want_parameters: bool,
}

impl Part {
    fn new(parameters: &Input, rows: Range<usize>) -> Self {
        Self { weights: parameters.values.clone(), rows, want_parameters: parameters.is_tracked() }
    }

    fn of<'a>(&self, matrix: &'a [f32], width: usize) -> &'a [f32] {
        &matrix[self.rows.start * width..self.rows.end * width]
    }
}

/// One or two parts after their forward pass.
struct Parts {
    spec: MlpSpec,
    input: Host,
    want_input: bool,
    first: Part,
    second: Option<Part>,
    buffers: Lease<Vec<Buffers>>,
}

impl Parts {
    fn forward(spec: &MlpSpec, input: &Input, first: Part, second: Option<Part>) -> Self {
        let mut both = Self {
            spec: spec.clone(),
            input: input.values.clone(),
            want_input: input.is_tracked(),
            first,
            second,
            buffers: Lease::new(&SPARE),
        };
        both.each(|spec, _, part, x, buffers| spec.forward(&part.weights, x, &mut buffers.pass));
        both
    }

    /// `output_gradient` writes that of a part's output, given the part's index.
    fn backward(&mut self, output_gradient: impl Fn(usize, &Part, &mut [f32]) + Sync) {
        let want_input = self.want_input;
        self.each(|spec, index, part, x, buffers| {
            let dy = fit(&mut buffers.gradient, part.rows.len() * spec.outputs());
            output_gradient(index, part, dy);
            backward(spec, part, x, want_input, buffers);
        });
    }

    fn each(&mut self, work: impl Fn(&MlpSpec, usize, &Part, &[f32], &mut Buffers) + Sync) {
        let (spec, input, first) = (&self.spec, &*self.input, &self.first);
        let run = |index: usize, part: &Part, buffers: &mut Buffers| {
            work(spec, index, part, part.of(input, spec.inputs()), buffers);
        };
        self.buffers.0.resize_with(2, Buffers::default);
        let [own, other] = &mut self.buffers.0[..] else { unreachable!("there are two") };
        match &self.second {
            Some(second) if is_worth_sharing(spec, 2 * second.rows.len()) => {
                join(|| run(0, first, own), || run(1, second, other));
            }
            second => {
                run(0, first, own);
                second.iter().for_each(|second| run(1, second, other));
            }
        }
    }

    fn outputs(&self) -> [&[f32]; 2] {
        let last = self.spec.layers().len() - 1;
        self.gather(|_| true, |buffers, _| &buffers.pass.layers[last].output)
    }

    fn of_parameters(&self) -> [&[f32]; 2] {
        let wanted = |part: &Part| part.want_parameters;
        self.gather(wanted, |buffers, part| &buffers.of_parameters[..part.weights.len()])
    }

    fn of_input(&self) -> [&[f32]; 2] {
        let width = self.spec.inputs();
        self.gather(
            |_| self.want_input,
            |buffers, part| &buffers.of_input[..part.rows.len() * width],
        )
    }

    /// A result of each part, which is empty if the part did not compute it.
    fn gather<'a>(
        &'a self,
        is_wanted: impl Fn(&Part) -> bool,
        result: impl Fn(&'a Buffers, &Part) -> &'a [f32],
    ) -> [&'a [f32]; 2] {
        [(0, Some(&self.first)), (1, self.second.as_ref())].map(|(index, part)| {
            let wanted = part.filter(|part| is_wanted(part));
            wanted.map_or(&[][..], |part| result(&self.buffers.0[index], part))
        })
    }
}

fn is_worth_sharing(spec: &MlpSpec, rows: usize) -> bool {
    rows.saturating_mul(spec.parameters()) >= WORTH_SHARING
}

pub(crate) fn mlp(spec: &MlpSpec, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let ([rows, inputs], width) = (input.dims(), spec.outputs());
    assert_eq!(inputs, spec.inputs());
    // The cut depends on sizes alone, never on threads, since it sets the order in which gradients
    // add up. It is even because products are slow on a single last row.
    let is_halved = rows >= 16 && is_worth_sharing(spec, rows);
    let cut = if is_halved { rows / 4 * 2 } else { rows };
    let (parameters, input) = (Input::new(parameters), Input::new(input));
    let second = is_halved.then(|| Part::new(&parameters, cut..rows));
    let mut both = Parts::forward(spec, &input, Part::new(&parameters, 0..cut), second);
    record(vec![parameters, input], both.outputs().concat(), [rows, width], move |gradient| {
        both.backward(|_, part, dy| dy.copy_from_slice(part.of(gradient, width)));
        let of_parameters = both.of_parameters();
        let of_parameters = if is_halved { sum(of_parameters) } else { of_parameters[0].to_vec() };
        vec![of_parameters, both.of_input().concat()]
    })
}

pub(crate) fn mlp_pair(spec: &MlpSpec, parameters: [Tensor<1>; 2], input: Tensor<2>) -> Tensor<2> {
    let ([rows, inputs], width) = (input.dims(), spec.outputs());
    assert_eq!(inputs, spec.inputs());
    let (parameters, input) = (parameters.map(Input::new), Input::new(input));
    let [first, second] = parameters.each_ref().map(|parameters| Part::new(parameters, 0..rows));
    let mut both = Parts::forward(spec, &input, first, Some(second));
    let (output, [first, second]) = (interleave(both.outputs(), [width; 2]), parameters);
    record(vec![first, second, input], output, [rows, 2 * width], move |gradient| {
        both.backward(|index, _, dy| {
            columns(gradient, 2 * width, index * width..(index + 1) * width, dy)
        });
        let [first, second] = both.of_parameters().map(<[f32]>::to_vec);
        vec![first, second, sum(both.of_input())]
    })
}

/// From the gradient of the output, which is in the buffers, to those that are wanted.
fn backward(spec: &MlpSpec, part: &Part, input: &[f32], want_input: bool, buffers: &mut Buffers) {
    let Buffers { pass, gradient, next_gradient, of_parameters, of_input } = buffers;
    let (Pass { layers, scratch, .. }, parameters) = (pass, &*part.weights);
    let (of_parameters, mut end) = (fit(of_parameters, parameters.len()), parameters.len());
    let mut dy = &mut gradient[..part.rows.len() * spec.outputs()];
    if spec.activate_output {
        spec.activation.backward(&layers[layers.len() - 1].output, dy);
    }

    for (index, layer) in spec.layers().enumerate().rev() {
        let start = end - layer.parameters();
        let (dense, norm) =
            (start..start + layer.dense.parameters(), start + layer.dense.parameters()..end);
        end = start;
        let x = if index == 0 { input } else { &layers[index - 1].output };
        if let Some(layer_norm) = layer.norm {
            let of_norm = &mut of_parameters[norm.clone()];
            of_norm.fill(0.0);
            layer_norm.backward(&parameters[norm], &layers[index].before_norm, dy, of_norm);
        }
        if part.want_parameters {
            layer.dense.parameter_gradient(x, dy, &mut of_parameters[dense.clone()], scratch);
        }
        if index > 0 {
            let (activation, dx) = (Some((spec.activation, x)), fit(next_gradient, x.len()));
            layer.dense.input_gradient(activation, &parameters[dense], dy, dx, scratch);
            mem::swap(gradient, next_gradient);
            dy = &mut gradient[..x.len()];
        } else if want_input {
            layer.dense.input_gradient(
                None,
                &parameters[dense],
                dy,
                fit(of_input, x.len()),
                scratch,
            );
        }
    }
}
