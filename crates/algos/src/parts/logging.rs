//! Logging what lies on a device, without waiting for it.

use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Loss, Tally, is_cpu, read};
use tolman_train::{Means, RemoteSum};

#[derive(Default)]
struct OnGpu(Tally);

impl RemoteSum for OnGpu {
    fn total(&self) -> f64 {
        self.0.total()
    }
}

/// Counts a loss toward a logged mean.
pub fn log_loss(means: &mut Means, key: &'static str, loss: &Loss) {
    match loss.on_gpu() {
        Some(value) => means.add_to::<OnGpu>(key).0.add(value),
        None => means.add(key, loss.value()),
    }
}

/// The same for the mean of some values that are known by their logarithms.
pub fn log_exp(means: &mut Means, key: &'static str, logs: Tensor<1>) {
    if !is_cpu(&logs.device()) {
        return log_loss(means, key, &logs.exp().mean().into());
    }
    let logs = read(&logs);
    means.add(key, logs.iter().map(|x| x.exp()).sum::<f32>() / logs.len() as f32);
}
