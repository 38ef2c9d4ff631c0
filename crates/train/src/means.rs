use std::any::Any;
use std::fmt;

use tolman_log::Metrics;

/// Named means over the minibatches of an update.
#[derive(Default)]
pub struct Means(Vec<Entry>);

/// A sum that is kept where it is costly to read, such as on a GPU.
pub trait RemoteSum: Any + Send {
    /// Fetches it.
    fn total(&self) -> f64;
}

struct Entry {
    key: &'static str,
    sum: f64,
    count: f64,
    remote: Option<Box<dyn RemoteSum>>,
}

impl Means {
    /// Counts one more value toward the mean of `key`.
    pub fn add(&mut self, key: &'static str, value: impl Into<f64>) {
        self.counted(key).sum += value.into();
    }

    /// The same for a value that the caller adds to the returned sum. Panics if the key has a sum of
    /// another type.
    pub fn add_to<S: RemoteSum + Default>(&mut self, key: &'static str) -> &mut S {
        let sum = self.counted(key).remote.get_or_insert_with(|| Box::<S>::default());
        (&mut **sum as &mut dyn Any).downcast_mut().expect("a key has one type of sum")
    }

    fn counted(&mut self, key: &'static str) -> &mut Entry {
        let index = self.0.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            self.0.push(Entry { key, sum: 0.0, count: 0.0, remote: None });
            self.0.len() - 1
        });
        self.0[index].count += 1.0;
        &mut self.0[index]
    }

    /// Starts the mean of `key` anew.
    pub fn forget(&mut self, key: &str) {
        self.0.retain(|entry| entry.key != key);
    }

    /// Logs every mean, and starts them all anew.
    pub fn drain_into(&mut self, metrics: &mut Metrics) {
        for Entry { key, sum, count, remote } in self.0.drain(..) {
            let sum = remote.iter().fold(sum, |sum, remote| sum + remote.total());
            metrics.record(key, (sum / count) as f32);
        }
    }
}

impl fmt::Debug for Means {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|entry| entry.key)).finish()
    }
}
