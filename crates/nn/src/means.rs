//! Logging what lies on a device.

use crate::host::is_cpu;
use crate::scalar;
use burn::tensor::{Device, Tensor};
use tolman_train::Means;

/// Counts a tensor's first value toward a logged mean. A GPU is asked for it only if it is logged.
pub fn add_to_mean(means: &mut Means, key: &'static str, value: &Tensor<1>) {
    let value = value.clone().without_autodiff();
    add_result_to_mean(means, key, &value.device(), move || scalar(&value).into());
}

/// The same for a number that is worked out from tensors on `device`.
#[doc(hidden)]
pub fn add_result_to_mean(
    means: &mut Means,
    key: &'static str,
    device: &Device,
    result: impl FnOnce() -> f64 + Send + 'static,
) {
    if is_cpu(device) { means.add(key, result()) } else { means.add_later(key, result) }
}
