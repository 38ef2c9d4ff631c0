//! The process's helper threads.
//!
//! A pool such as rayon's makes a caller from outside sleep, and waking a thread takes longer than
//! many a part. The caller cannot move into a pool either, as environments must stay on its thread.

#![allow(unsafe_code, reason = "a job borrows from the stack of the thread that waits for it")]

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{iter, process, ptr};

/// How long a thread looks for work, or for the end of it, before it sleeps.
const AWAKE: Duration = Duration::from_millis(1);
const MOST_WORKERS: usize = 255;

struct Pool {
    /// The process that the threads are in. A fork does not copy them.
    process: u32,
    workers: &'static [Worker],
    /// These lie apart from the workers, whose cache lines are polled.
    is_taken: &'static [AtomicBool],
}

static POOL: Mutex<Pool> = Mutex::new(Pool { process: 0, workers: &[], is_taken: &[] });

/// Workers that one caller has to itself until it drops this.
pub(super) struct Taken {
    pub workers: &'static [Worker],
    is_taken: &'static [AtomicBool],
}

impl Taken {
    /// The first so many that are free. This never waits, since a fork may have copied the lock.
    pub fn new(count: usize) -> Option<Self> {
        let mut pool = POOL.try_lock().ok()?;
        let process = process::id();
        if pool.process != process {
            *pool = Pool { process, workers: lasting(), is_taken: lasting() };
        }
        let count = count.min(MOST_WORKERS);
        let are_free = |flags: &[AtomicBool]| flags.iter().all(|flag| !flag.load(Acquire));
        let first = pool.is_taken.windows(count).position(are_free)?;
        let is_taken = &pool.is_taken[first..first + count];
        is_taken.iter().for_each(|flag| flag.store(true, Relaxed));
        Some(Self { workers: &pool.workers[first..first + count], is_taken })
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.is_taken.iter().for_each(|flag| flag.store(false, Release));
    }
}

fn lasting<T: Default>() -> &'static [T] {
    Vec::from_iter(iter::repeat_with(T::default).take(MOST_WORKERS)).leak()
}

/// A thread that starts when it is first needed. It polls its own cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Worker {
    /// A `Job` that belongs to whoever swaps it out.
    job: AtomicPtr<()>,
    thread: OnceLock<Option<Thread>>,
}

struct Job<'a> {
    work: Cell<Option<&'a mut (dyn FnMut() + Send)>>,
    is_done: AtomicBool,
}

impl Job<'_> {
    fn run(&self) {
        self.work.take().into_iter().for_each(|work| work());
    }
}

impl Worker {
    /// Offers `second` to the thread while the caller does `first`. If it has not begun by then,
    /// the caller does that too. Neither may unwind, and nobody else may be using this worker.
    pub fn share(&'static self, first: &mut dyn FnMut(), second: &mut (dyn FnMut() + Send)) {
        let job = Job { work: Cell::new(Some(second)), is_done: AtomicBool::new(false) };
        let thread = self.thread.get_or_init(|| {
            let builder = thread::Builder::new().name("tolman-helper".into());
            builder.spawn(|| self.serve()).ok().map(|handle| handle.thread().clone())
        });
        self.job.store(ptr::from_ref(&job).cast_mut().cast(), Release);
        thread.iter().for_each(Thread::unpark);
        first();
        if !self.job.swap(ptr::null_mut(), Acquire).is_null() {
            return job.run();
        }
        let is_done = || job.is_done.load(Acquire);
        if !watch(is_done) {
            while !is_done() {
                thread::sleep(AWAKE / 16);
            }
        }
    }

    fn serve(&self) {
        loop {
            // Whoever wakes it may have taken the job back by then, and will soon have another.
            while !watch(|| !self.job.load(Relaxed).is_null()) {
                thread::park();
            }
            let job = self.job.swap(ptr::null_mut(), Acquire).cast::<Job<'_>>();
            if !job.is_null() {
                // SAFETY: the swap made the job ours alone, and its owner then keeps it alive
                // until `is_done` is set, which is our last use of it. Its work is `Send`.
                unsafe {
                    (*job).run();
                    (*job).is_done.store(true, Release);
                }
            }
        }
    }
}

/// Whether something happens before it is time to sleep. Every few microseconds this offers the
/// core to any thread that wants it.
fn watch(has_happened: impl Fn() -> bool) -> bool {
    let mut since = None;
    loop {
        for _ in 0..256 {
            if has_happened() {
                return true;
            }
            std::hint::spin_loop();
        }
        if since.get_or_insert_with(Instant::now).elapsed() > AWAKE {
            return false;
        }
        thread::yield_now();
    }
}
