use std::mem;

use burn::tensor::Tensor;
use tolman_kernels::{AdamStep, RmsPropStep, join};

use crate::host::Host;

/// A shorter array would gain nothing from a second thread.
const WORTH_HALVING: usize = 1 << 15;

pub(crate) fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32 {
    let of_array = |values: &&Tensor<1>| {
        let values = &*Host::of(values);
        let squares = tolman_kernels::sum_of_squares;
        by_halves([], [values], |[], [half]| squares(half)).into_iter().sum::<f32>()
    };
    arrays.iter().map(of_array).sum()
}

/// Adds two arrays of one length.
pub(super) fn sum(terms: [&[f32]; 2]) -> Vec<f32> {
    let mut sums = vec![0.0; terms[0].len()];
    by_halves([&mut sums], terms, |[sums], [first, second]| {
        sums.iter_mut().zip(first.iter().zip(second)).for_each(|(sum, (a, b))| *sum = a + b);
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
    by_halves(values, [&Host::of(given)], |values, [given]| change(values, given));
    for (tensor, host) in tensors.into_iter().zip(hosts) {
        *tensor = host.into_tensor();
    }
}

/// Works on arrays of one length: whole, or if they are long, on each half with its own thread.
/// A half then stays in its core's cache from the gradient's sum to the optimizer's step.
fn by_halves<const N: usize, const M: usize, R: Default + Send>(
    mut changed: [&mut [f32]; N],
    mut given: [&[f32]; M],
    work: impl Fn([&mut [f32]; N], [&[f32]; M]) -> R + Sync,
) -> [R; 2] {
    let len = given[0].len();
    if len < WORTH_HALVING {
        return [work(changed, given), R::default()];
    }
    let first_changed =
        changed.each_mut().map(|all| all.split_off_mut(..len / 2).expect("as long"));
    let first_given = given.each_mut().map(|all| all.split_off(..len / 2).expect("as long"));
    join(|| work(first_changed, first_given), || work(changed, given)).into()
}
