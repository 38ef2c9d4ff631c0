//! Reading from a GPU. Each read waits for all work before it, so numbers that are not needed at
//! once are added up there, and come back with the next read of anything else.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use burn::tensor::{Tensor, TensorData, Transaction};

static READ_BACKS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The tallies that have changed since this thread's last read.
    static UNREAD: RefCell<Vec<Weak<Mutex<Sum>>>> = const { RefCell::new(Vec::new()) };
}

/// How often this process has waited for numbers from a GPU.
pub fn read_backs() -> u64 {
    READ_BACKS.load(Relaxed)
}

/// A running sum on a GPU, which comes back with the next tensor that is read from there.
#[derive(Debug, Default)]
pub struct Tally(Arc<Mutex<Sum>>);

#[derive(Debug, Default)]
struct Sum {
    on_host: f64,
    /// What has been added since the last read.
    on_device: Option<Tensor<1>>,
}

fn lock(sum: &Mutex<Sum>) -> MutexGuard<'_, Sum> {
    sum.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tally {
    /// Adds a tensor of one number, without waiting for it.
    pub fn add(&mut self, number: Tensor<1>) {
        let on_device = &mut lock(&self.0).on_device;
        if on_device.is_none() {
            UNREAD.with_borrow_mut(|unread| unread.push(Arc::downgrade(&self.0)));
        }
        *on_device =
            Some(on_device.take().into_iter().fold(number.without_autodiff(), Tensor::add));
    }

    /// The sum. The GPU is waited on only if nothing was read since the last addition.
    pub fn total(&self) -> f64 {
        let unread = lock(&self.0).on_device.take();
        let rest = unread.map_or(0.0, |unread| crate::scalar(&unread));
        let on_host = &mut lock(&self.0).on_host;
        *on_host += f64::from(rest);
        *on_host
    }
}

/// The values of some tensors on a GPU, with one wait. The unread tallies come along.
pub(crate) fn read_back(tensors: impl IntoIterator<Item = Tensor<1>>) -> Vec<TensorData> {
    let with_number = |sum: Arc<Mutex<Sum>>| {
        let number = lock(&sum).on_device.take();
        Some((sum, number?))
    };
    let unread = UNREAD.take().into_iter().filter_map(|sum| with_number(sum.upgrade()?));
    let (sums, numbers): (Vec<_>, Vec<_>) = unread.unzip();
    let all = numbers.into_iter().chain(tensors).map(Tensor::without_autodiff);
    let mut data = all.fold(Transaction::default(), Transaction::register).execute();
    READ_BACKS.fetch_add(1, Relaxed);
    for (sum, number) in sums.iter().zip(data.drain(..sums.len())) {
        lock(sum).on_host += number.iter::<f64>().sum::<f64>();
    }
    data
}
