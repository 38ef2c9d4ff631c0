use std::mem;

use burn::tensor::Tensor;
use tolman_kernels::{AdamStep, RmsPropStep, join};

use crate::host::Host;

/// A shorter array would gain nothing from a second thread.
const WORTH_HALVING: usize = 1 << 15;

pub(crate) fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32 {
    arrays.iter().map(|values| tolman_kernels::sum_of_squares(&Host::of(values))).sum()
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
    let (mut values, given) = (hosts.each_mut().map(Host::as_mut_slice), &*Host::of(given));
    if given.len() < WORTH_HALVING {
        change(values, given);
    } else {
        let (first, second) = given.split_at(given.len() / 2);
        let halves =
            values.each_mut().map(|all| all.split_off_mut(..first.len()).expect("as long"));
        join(|| change(halves, first), || change(values, second));
    }
    for (tensor, host) in tensors.into_iter().zip(hosts) {
        *tensor = host.into_tensor();
    }
}
