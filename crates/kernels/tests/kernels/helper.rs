use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use tolman_kernels::{Helper, join};

/// Runs the halves so that the first cannot end before the second has begun.
fn overlapping<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let (begin, begun) = channel();
    let wait = || begun.recv_timeout(Duration::from_secs(60)).unwrap();
    Helper::default().lend(|| join(|| (wait(), first()).1, move || (begin.send(()), second()).1))
}

#[test]
fn the_second_half_runs_on_another_thread_only_if_one_is_lent() {
    let id = || thread::current().id();
    let (own, other) = overlapping(id, id);
    assert!(own == id() && other != id());
    assert_eq!(join(id, id), (id(), id()));
}

#[test]
fn each_half_runs_once_whoever_takes_it() {
    let (mut helper, mut counts) = (Helper::default(), [0; 3]);
    for round in 0..20_000 {
        let [a, b, c] = &mut counts;
        let slow = || {
            (0..round % 50).for_each(|_| std::hint::spin_loop());
            *a += 1;
        };
        helper.lend(|| join(|| join(slow, || *b += 1), || *c += 1));
        if round % 5000 == 0 {
            // Long enough for the thread to fall asleep.
            thread::sleep(Duration::from_millis(5));
        }
    }
    assert_eq!(counts, [20_000; 3]);
}

#[test]
fn a_panic_arrives_only_when_both_halves_are_over() {
    let is_over = AtomicBool::new(false);
    let slow = || {
        thread::sleep(Duration::from_millis(50));
        is_over.store(true, Ordering::Relaxed);
    };
    catch_unwind(AssertUnwindSafe(|| overlapping(|| panic!("first"), slow))).unwrap_err();
    assert!(is_over.load(Ordering::Relaxed));

    let panic = catch_unwind(|| overlapping(|| (), || panic!("second"))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"second"));
}
