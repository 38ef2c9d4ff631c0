//! Working memory that is reused, because the allocator hands large blocks back to the system when
//! they are freed, and faulting them in again costs more than the arithmetic.

use std::cell::RefCell;
use std::thread::LocalKey;

pub(super) type Spares<T> = LocalKey<RefCell<Vec<T>>>;

/// Buffers that return to the thread's spares when dropped.
pub(super) struct Lease<T: Default + 'static>(pub T, &'static Spares<T>);

impl<T: Default> Lease<T> {
    pub fn new(spares: &'static Spares<T>) -> Self {
        Self(spares.with_borrow_mut(Vec::pop).unwrap_or_default(), spares)
    }
}

impl<T: Default> Drop for Lease<T> {
    fn drop(&mut self) {
        // This fails only while the thread is ending.
        let _ = self.1.try_with(|spares| spares.borrow_mut().push(std::mem::take(&mut self.0)));
    }
}
