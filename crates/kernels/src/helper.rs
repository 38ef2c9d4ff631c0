//! A second thread for halves of work that take microseconds.
//!
//! A pool such as rayon's makes a caller from outside sleep, and waking a thread takes longer than
//! such a half. The caller cannot move into a pool either, as environments must stay on its thread.

#![allow(unsafe_code, reason = "a job borrows from the stack of the thread that waits for it")]

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::pace::Pace;

/// How long the thread looks for work before it sleeps.
const AWAKE: Duration = Duration::from_millis(1);

thread_local! {
    static LENT: Cell<Option<Box<State>>> = const { Cell::new(None) };
}

/// A thread that [`join`] may use. It starts when it is first needed, and sleeps while it is not.
#[derive(Debug, Default)]
pub struct Helper(Option<Box<State>>);

#[derive(Debug, Default)]
struct State {
    mailbox: Arc<Mailbox>,
    thread: Option<Thread>,
    pace: Pace,
}

/// It has cache lines of its own, since the thread polls it.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Mailbox {
    /// A `Job` that belongs to whoever swaps it out.
    job: AtomicPtr<()>,
    is_closed: AtomicBool,
}

struct Job<'a> {
    work: Cell<Option<&'a mut (dyn FnMut() + Send)>>,
    is_done: AtomicBool,
}

impl Helper {
    /// Calls `work`, in which [`join`] uses this thread.
    pub fn lend<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let earlier = LENT.replace(Some(self.0.take().unwrap_or_default()));
        let outcome = catch_unwind(AssertUnwindSafe(work));
        self.0 = LENT.replace(earlier);
        self.0.iter_mut().for_each(|state| state.pace.pause());
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Calls both functions: at once if a [`Helper`] is lent and that proves faster, and otherwise in turn.
pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let Some(mut state) = LENT.take() else { return (first(), second()) };
    let mut first = Some(first);
    let mut second = Some(second);
    let mut outcomes = (None, None);
    state.run(
        &mut || outcomes.0 = first.take().map(|work| catch_unwind(AssertUnwindSafe(work))),
        &mut || outcomes.1 = second.take().map(|work| catch_unwind(AssertUnwindSafe(work))),
    );
    LENT.set(Some(state));
    match outcomes.0.zip(outcomes.1).expect("both have run") {
        (Ok(first), Ok(second)) => (first, second),
        (Err(panic), _) | (_, Err(panic)) => resume_unwind(panic),
    }
}

impl State {
    /// Neither function may unwind.
    fn run(&mut self, first: &mut dyn FnMut(), second: &mut (dyn FnMut() + Send)) {
        let job = Job { work: Cell::new(Some(second)), is_done: AtomicBool::new(false) };
        if !self.pace.should_share() || !self.has_thread() {
            first();
            return job.run();
        }
        self.mailbox.job.store(ptr::from_ref(&job).cast_mut().cast(), Release);
        self.thread.iter().for_each(Thread::unpark);
        first();
        if !self.mailbox.job.swap(ptr::null_mut(), Acquire).is_null() {
            return job.run();
        }
        while !poll(|| job.is_done.load(Acquire)) {}
    }

    fn has_thread(&mut self) -> bool {
        if self.thread.is_none() {
            let mailbox = self.mailbox.clone();
            let builder = thread::Builder::new();
            let spawned = builder.name("tolman-helper".into()).spawn(move || serve(&mailbox));
            self.thread = spawned.ok().map(|handle| handle.thread().clone());
        }
        self.thread.is_some()
    }
}

impl Drop for State {
    /// This does not wait for the thread, which a forked process does not have.
    fn drop(&mut self) {
        self.mailbox.is_closed.store(true, Release);
        self.thread.iter().for_each(Thread::unpark);
    }
}

impl Job<'_> {
    fn run(&self) {
        self.work.take().into_iter().for_each(|work| work());
    }
}

fn serve(mailbox: &Mailbox) {
    let mut idle_since = Instant::now();
    while !mailbox.is_closed.load(Acquire) {
        if poll(|| !mailbox.job.load(Relaxed).is_null()) {
            let job = mailbox.job.swap(ptr::null_mut(), Acquire).cast::<Job<'_>>();
            if !job.is_null() {
                // SAFETY: the swap made the job ours alone, and its owner then keeps it alive
                // until `is_done` is set, which is our last use of it. Its work is `Send`.
                unsafe {
                    (*job).run();
                    (*job).is_done.store(true, Release);
                }
            }
            idle_since = Instant::now();
        } else if idle_since.elapsed() > AWAKE {
            thread::park();
            idle_since = Instant::now();
        }
    }
}

/// Watches for a few microseconds, and then offers the core to any thread that wants it.
fn poll(has_happened: impl Fn() -> bool) -> bool {
    for _ in 0..256 {
        if has_happened() {
            return true;
        }
        std::hint::spin_loop();
    }
    thread::yield_now();
    false
}
