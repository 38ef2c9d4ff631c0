use std::fmt;

use tolman_log::Metrics;

/// Named means over the minibatches of an update.
#[derive(Default)]
pub struct Means {
    entries: Vec<Entry>,
    /// Those of the latest round, if they are still on their device.
    unread: Vec<Entry>,
}

struct Entry {
    key: &'static str,
    sum: f64,
    count: f64,
    later: Vec<Box<dyn FnOnce() -> f64 + Send>>,
}

impl Means {
    /// Counts one more value toward the mean of `key`.
    pub fn add(&mut self, key: &'static str, value: impl Into<f64>) {
        self.counted(key).sum += value.into();
    }

    /// The same for a value that is costly to fetch, and is fetched only if it is logged.
    pub fn add_later(&mut self, key: &'static str, fetch: impl FnOnce() -> f64 + Send + 'static) {
        self.counted(key).later.push(Box::new(fetch));
    }

    fn counted(&mut self, key: &'static str) -> &mut Entry {
        let index = self.entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            self.entries.push(Entry { key, sum: 0.0, count: 0.0, later: Vec::new() });
            self.entries.len() - 1
        });
        self.entries[index].count += 1.0;
        &mut self.entries[index]
    }

    /// Starts the mean of `key` anew.
    pub fn forget(&mut self, key: &str) {
        self.entries.retain(|entry| entry.key != key);
    }

    /// Logs every mean, and starts them all anew.
    pub fn drain_into(&mut self, metrics: &mut Metrics) {
        self.end_round(metrics);
        self.fetch_into(metrics);
    }

    /// Logs the means that are at hand, keeps the others for [`fetch_into`](Self::fetch_into), and
    /// starts them all anew.
    pub(crate) fn end_round(&mut self, metrics: &mut Metrics) {
        for entry in self.entries.drain(..) {
            self.unread.retain(|older| older.key != entry.key);
            if entry.later.is_empty() { entry.record(metrics) } else { self.unread.push(entry) }
        }
    }

    pub(crate) fn fetch_into(&mut self, metrics: &mut Metrics) {
        self.unread.drain(..).for_each(|entry| entry.record(metrics));
    }
}

impl Entry {
    fn record(self, metrics: &mut Metrics) {
        let sum = self.later.into_iter().fold(self.sum, |sum, fetch| sum + fetch());
        metrics.record(self.key, (sum / self.count) as f32);
    }
}

impl fmt::Debug for Means {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.iter().map(|entry| entry.key)).finish()
    }
}
