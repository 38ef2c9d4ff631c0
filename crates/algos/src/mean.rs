use tolman_log::Metrics;

/// The mean of some quantity over the minibatches of an update.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    pub fn add(&mut self, value: impl Into<f64>) {
        self.sum += value.into();
        self.count += 1.0;
    }

    /// Logs the mean, if there was anything to average.
    pub fn record(self, key: &'static str, metrics: &mut Metrics) {
        if self.count > 0.0 {
            metrics.record(key, (self.sum / self.count) as f32);
        }
    }
}
