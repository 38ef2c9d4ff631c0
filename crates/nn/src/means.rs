//! Logging what lies on a device.

use crate::host::is_cpu;
use crate::read;
use burn::tensor::{Device, Tensor};
use tolman_train::Means;

/// Counts a tensor's first value toward a logged mean. A GPU is asked for it only if it is logged.
pub fn add_to_mean(means: &mut Means, key: &'static str, value: &Tensor<1>) {
    add_to_means(means, [key], value);
}

/// The same for each of its first values, in the order of the keys.
#[doc(hidden)]
pub fn add_to_means<const N: usize>(
    means: &mut Means,
    keys: [&'static str; N],
    values: &Tensor<1>,
) {
    if is_cpu(&values.device()) {
        return keys.into_iter().zip(&*read(values)).for_each(|(key, &x)| means.add(key, x));
    }
    for (index, key) in keys.into_iter().enumerate() {
        let values = values.clone().without_autodiff();
        means.add_later(key, move || read(&values)[index].into());
    }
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
