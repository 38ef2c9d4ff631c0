use tolman_log::Metrics;

/// Named means over the minibatches of an update.
#[derive(Clone, Debug, Default)]
pub struct Means(Vec<(&'static str, f64, f64)>);

impl Means {
    /// Counts one more value toward the mean of `key`.
    pub fn add(&mut self, key: &'static str, value: impl Into<f64>) {
        match self.0.iter_mut().find(|(known, ..)| *known == key) {
            Some((_, sum, count)) => (*sum, *count) = (*sum + value.into(), *count + 1.0),
            None => self.0.push((key, value.into(), 1.0)),
        }
    }

    /// Starts the mean of `key` anew.
    pub fn forget(&mut self, key: &str) {
        self.0.retain(|(known, ..)| *known != key);
    }

    /// Logs every mean, and starts them all anew.
    pub fn drain_into(&mut self, metrics: &mut Metrics) {
        self.0.drain(..).for_each(|(key, sum, count)| metrics.record(key, (sum / count) as f32));
    }
}
