use std::mem;

use burn::tensor::Tensor;
use tolman_kernels::{AdamStep, BatchNorm, Dense, RmsPropStep, divide, join};
use tolman_policy::Graph;

use crate::host::Host;
use crate::network::batch_norms;

/// A shorter piece of an array would not repay a thread.
const WORTH_A_THREAD: usize = 1 << 14;

pub(crate) fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32 {
    let of_array = |values: &&Tensor<1>| {
        let values = &*Host::of(values);
        let squares = tolman_kernels::sum_of_squares;
        if values.len() < 2 * WORTH_A_THREAD {
            return squares(values);
        }
        // The cut sets the order of the sum, so it must not depend on the threads.
        let (first, second) = values.split_at(values.len() / 2);
        let (first, second) = join(|| squares(first), || squares(second));
        first + second
    };
    arrays.iter().map(of_array).sum()
}

/// Adds two arrays of one length.
pub(super) fn sum(terms: [&[f32]; 2]) -> Vec<f32> {
    let mut sums = vec![0.0; terms[0].len()];
    in_pieces([&mut sums], terms, |[sums], [first, second]| {
        sums.copy_from_slice(first);
        tolman_kernels::add(sums, second);
    });
    sums
}

pub(crate) fn adam(step: AdamStep, state: [&mut Tensor<1>; 3], gradient: &Tensor<1>) {
    in_place(state, gradient, |[values, mean, square], gradient| {
        step.apply(values, mean, square, gradient)
    });
}

pub(crate) fn rms_prop(step: RmsPropStep, state: [&mut Tensor<1>; 2], gradient: &Tensor<1>) {
    in_place(state, gradient, |[values, square], gradient| step.apply(values, square, gradient));
}

pub(crate) fn blend(target: &mut Tensor<1>, source: &Tensor<1>, tau: f32) {
    in_place([target], source, |[target], source| tolman_kernels::blend(target, source, tau));
}

pub(crate) fn fold_statistics(weights: &mut Tensor<1>, statistics: &Tensor<1>, graph: &Graph) {
    let statistics = Host::of(statistics);
    edit(weights, |weights| {
        for step in batch_norms(graph) {
            let running = &statistics[step.statistics.clone()];
            BatchNorm::fold(&mut weights[step.parameters.clone()], running, step.epsilon());
        }
    });
}

pub(crate) fn unit_weights(weights: &mut Tensor<1>, layers: &[(usize, Dense)]) {
    edit(weights, |all| {
        layers.iter().for_each(|&(first, layer)| layer.normalize(&mut all[first..]))
    });
}

fn edit(tensor: &mut Tensor<1>, change: impl FnOnce(&mut [f32])) {
    tensor.inplace(|tensor| {
        let mut host = Host::take(tensor);
        change(host.as_mut_slice());
        host.into_tensor()
    });
}

/// Changes tensors element by element, from their own values and those of `given`.
fn in_place<const N: usize>(
    mut tensors: [&mut Tensor<1>; N],
    given: &Tensor<1>,
    change: impl Fn([&mut [f32]; N], &[f32]) + Sync,
) {
    // A clone is the cheapest tensor to leave in the place of one that is taken.
    let mut hosts =
        tensors.each_mut().map(|tensor| Host::take(mem::replace(tensor, given.clone())));
    let values = hosts.each_mut().map(Host::as_mut_slice);
    in_pieces(values, [&Host::of(given)], |values, [given]| change(values, given));
    for (tensor, host) in tensors.into_iter().zip(hosts) {
        *tensor = host.into_tensor();
    }
}

/// Works element by element on arrays of one length, in a piece for each thread if they are long.
/// A piece then stays in its core's cache from the gradient's sum to the optimizer's step.
fn in_pieces<const N: usize, const M: usize>(
    changed: [&mut [f32]; N],
    given: [&[f32]; M],
    work: impl Fn([&mut [f32]; N], [&[f32]; M]) + Sync,
) {
    let len = given[0].len();
    divide((changed, given), len, 32, len / WORTH_A_THREAD, |_, (changed, given)| {
        work(changed, given);
    });
}
