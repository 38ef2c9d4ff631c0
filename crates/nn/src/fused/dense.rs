use std::cell::RefCell;
use std::mem;
use std::ops::Range;

use burn::tensor::Tensor;
use tolman_kernels::join;
use tolman_policy::{MlpSpec, Pass};

use super::graph::{Input, record};
use super::lease::{Lease, fit};

/// A pass of fewer multiplications than this would gain nothing from a second thread.
const WORTH_HALVING: usize = 400_000;

/// The working memory of one pass through a network, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Buffers {
    pass: Pass,
    gradient: Vec<f32>,
    next_gradient: Vec<f32>,
    of_parameters: Vec<f32>,
}

thread_local! {
    static SPARE: RefCell<Vec<Vec<Buffers>>> = const { RefCell::new(Vec::new()) };
}

/// A batch's rows as two parts that can run side by side. The second may be empty.
///
/// They depend on sizes alone, never on threads, since they set the order in which gradients add up.
#[derive(Clone, Copy)]
struct Halves {
    first: usize,
    rows: usize,
}

impl Halves {
    fn new(spec: &MlpSpec, rows: usize) -> Self {
        let is_worth_it = rows >= 16 && rows.saturating_mul(spec.parameters()) >= WORTH_HALVING;
        // Products are slow on a single last row.
        Self { first: if is_worth_it { (rows / 2).next_multiple_of(2) } else { rows }, rows }
    }

    fn are_two(self) -> bool {
        self.first < self.rows
    }

    /// Gives each its buffers, its rows and its share of `out`.
    fn run(
        self,
        buffers: &mut Vec<Buffers>,
        out: &mut [f32],
        work: impl Fn(&mut Buffers, Range<usize>, &mut [f32]) + Sync,
    ) {
        buffers.resize_with(2, Buffers::default);
        let [own, other] = &mut buffers[..] else { unreachable!("there are two") };
        if !self.are_two() {
            return work(own, 0..self.rows, out);
        }
        let (top, bottom) = out.split_at_mut(out.len() / self.rows * self.first);
        join(|| work(own, 0..self.first, top), || work(other, self.first..self.rows, bottom));
    }
}

fn rows_of<'a>(matrix: &'a [f32], width: usize, rows: &Range<usize>) -> &'a [f32] {
    &matrix[rows.start * width..rows.end * width]
}

pub(crate) fn mlp(spec: &MlpSpec, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let shape = [input.dims()[0], spec.outputs()];
    let (parameters, input, mut lease) =
        (Input::new(parameters), Input::new(input), Lease::new(&SPARE));
    let (weights, x) = (parameters.values.clone(), input.values.clone());
    assert_eq!(x.len(), shape[0] * spec.inputs());
    let (halves, mut output) = (Halves::new(spec, shape[0]), vec![0.0; shape[0] * shape[1]]);
    halves.run(&mut lease.0, &mut output, |Buffers { pass, .. }, rows, output| {
        spec.forward(&weights, rows_of(&x, spec.inputs(), &rows), pass);
        output.copy_from_slice(&pass.layers[spec.layers().len() - 1].output);
    });

    let (spec, want_parameters, want_input) =
        (spec.clone(), parameters.is_tracked(), input.is_tracked());
    record(vec![parameters, input], output, shape, move |gradient| {
        let (mut lease, mut of_input) = (lease, vec![0.0; if want_input { x.len() } else { 0 }]);
        halves.run(&mut lease.0, &mut of_input, |buffers, rows, of_input| {
            let (x, dy) = (rows_of(&x, spec.inputs(), &rows), rows_of(gradient, shape[1], &rows));
            backward(&spec, &weights, (x, dy), want_parameters, of_input, buffers);
        });
        let len = if want_parameters { weights.len() } else { 0 };
        let [first, second] = [0, 1].map(|half| &lease.0[half].of_parameters);
        let of_parameters = match halves.are_two() {
            true => first[..len].iter().zip(second).map(|(first, second)| first + second).collect(),
            false => first[..len].to_vec(),
        };
        vec![of_parameters, of_input]
    })
}

/// Leaves the parameters' gradient in the buffers if it is wanted, and the input's in `of_input`
/// unless that is empty.
fn backward(
    spec: &MlpSpec,
    parameters: &[f32],
    (input, output_gradient): (&[f32], &[f32]),
    want_parameters: bool,
    of_input: &mut [f32],
    buffers: &mut Buffers,
) {
    let Buffers { pass: Pass { layers, scratch, .. }, gradient, next_gradient, of_parameters } =
        buffers;
    let (of_parameters, mut end) = (fit(of_parameters, parameters.len()), parameters.len());
    let mut dy = fit(gradient, output_gradient.len());
    dy.copy_from_slice(output_gradient);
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
        if want_parameters {
            layer.dense.parameter_gradient(x, dy, &mut of_parameters[dense.clone()], scratch);
        }
        if index > 0 {
            let (activation, dx) = (Some((spec.activation, x)), fit(next_gradient, x.len()));
            layer.dense.input_gradient_through(activation, &parameters[dense], dy, dx, scratch);
            mem::swap(gradient, next_gradient);
            dy = &mut gradient[..x.len()];
        } else if !of_input.is_empty() {
            layer.dense.input_gradient(&parameters[dense], dy, of_input, scratch);
        }
    }
}
