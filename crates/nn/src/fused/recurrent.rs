use std::cell::RefCell;

use burn::tensor::Tensor;
use tolman_kernels::{Cell, CellPass};

use super::graph::{Input, record};
use super::lease::Lease;
use crate::host::Host;
use crate::matrix;

thread_local! {
    static SPARE: RefCell<Vec<CellPass>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn recur(
    cell: Cell,
    parameters: Tensor<1>,
    input: Tensor<2>,
    first: &Tensor<2>,
    counts: &[usize],
) -> (Tensor<2>, Tensor<2>) {
    let shape = [input.dims()[0], cell.size];
    let (parameters, input, mut lease) =
        (Input::new(parameters), Input::new(input), Lease::new(&SPARE));
    cell.forward(&parameters.values, &input.values, &Host::of(first), counts, &mut lease.0);
    let (outputs, states) = (lease.0.outputs().to_vec(), lease.0.states().to_vec());

    let (weights, x, counts) = (parameters.values.clone(), input.values.clone(), counts.to_vec());
    let input_len = if input.is_tracked() { x.len() } else { 0 };
    let outputs = record(vec![parameters, input], outputs, shape, move |gradient| {
        let (mut lease, mut results) =
            (lease, [weights.len(), input_len].map(|len| vec![0.0; len]));
        let slices = results.each_mut().map(Vec::as_mut_slice);
        cell.backward(&weights, &x, &counts, &mut lease.0, gradient, slices);
        results.into()
    });
    (outputs, matrix(states, cell.memory_width(), &first.device()))
}
