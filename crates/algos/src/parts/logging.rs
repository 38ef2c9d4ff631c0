//! Logging what lies on a device. A GPU is asked for a number only if that is written to the log.

use tolman_nn::burn::tensor::Device;
use tolman_nn::{Loss, is_cpu, scalar};
use tolman_train::Means;

/// Counts a loss toward a logged mean.
pub fn log_loss(means: &mut Means, key: &'static str, loss: &Loss) {
    match loss.on_gpu() {
        Some(value) => means.add_later(key, move || scalar(&value).into()),
        None => means.add(key, loss.value()),
    }
}

/// The same for a number that is worked out from tensors on `device`.
pub fn log_later(
    means: &mut Means,
    key: &'static str,
    device: &Device,
    result: impl FnOnce() -> f64 + Send + 'static,
) {
    if is_cpu(device) { means.add(key, result()) } else { means.add_later(key, result) }
}
