use burn::tensor::Tensor;
use tolman_kernels::{AdamStep, RmsPropStep};

use crate::host::Host;

pub(crate) fn sum_of_squares(arrays: &[&Tensor<1>]) -> f32 {
    arrays.iter().map(|values| tolman_kernels::sum_of_squares(&Host::of(values))).sum()
}

pub(crate) fn adam(step: AdamStep, state: [&mut Tensor<1>; 3], gradient: &Tensor<1>) {
    in_place(state, |[parameters, mean, square]| {
        step.apply(parameters, mean, square, &Host::of(gradient))
    });
}

pub(crate) fn rms_prop(step: RmsPropStep, state: [&mut Tensor<1>; 2], gradient: &Tensor<1>) {
    in_place(state, |[parameters, square]| step.apply(parameters, square, &Host::of(gradient)));
}

pub(crate) fn blend(target: &mut Tensor<1>, source: &Tensor<1>, tau: f32) {
    in_place([target], |[target]| tolman_kernels::blend(target, &Host::of(source), tau));
}

fn in_place<const N: usize>(
    mut tensors: [&mut Tensor<1>; N],
    change: impl FnOnce([&mut [f32]; N]),
) {
    let mut hosts = tensors.each_mut().map(|tensor| Host::take(tensor));
    change(hosts.each_mut().map(Host::as_mut_slice));
    for (tensor, host) in tensors.into_iter().zip(hosts) {
        *tensor = host.into_tensor();
    }
}
