use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tolman_kernels::{Activation, Dense, Helper, divide, join, rehearse};

const PATIENCE: Duration = Duration::from_secs(60);

/// The tests share the process's pool, so they take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURNS: Mutex<()> = Mutex::new(());
    TURNS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn overlapping<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let _turn = turn();
    meeting(first, second)
}

/// Runs the halves so that the first cannot end before the second has begun.
fn meeting<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let (begin, begun) = channel();
    let wait = || begun.recv_timeout(PATIENCE).unwrap();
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
    let _turn = turn();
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

#[test]
fn pieces_cover_the_whole_once_and_all_run_at_the_same_time() {
    for (threads, len, unit, most, expected) in [
        (8, 1000, 16, 99, 8),
        (3, 50, 16, 99, 3),
        (8, 50, 16, 99, 4),
        (8, 9, 1, 5, 5),
        (1, 9, 1, 9, 1),
    ] {
        let given = Vec::from_iter(0..len);
        let mut written = vec![0; len];
        let begun = AtomicUsize::new(0);
        let work = |first: usize, (written, given): (&mut [usize], &[usize])| {
            assert!(first.is_multiple_of(unit) && given[0] == first);
            written.iter_mut().zip(given).for_each(|(to, from)| *to += from + 1);
            begun.fetch_add(1, Ordering::Relaxed);
            let started = Instant::now();
            while begun.load(Ordering::Relaxed) < expected {
                assert!(started.elapsed() < PATIENCE, "the pieces ran in turn");
                thread::yield_now();
            }
        };
        let _turn = turn();
        Helper::new(threads).lend(|| divide((&mut written[..], &given[..]), len, unit, most, work));
        assert_eq!((begun.into_inner(), written), (expected, Vec::from_iter(1..=len)));
    }
}

#[test]
fn callers_share_workers_in_turn_and_never_at_once() {
    let id = || thread::current().id();
    let inner = || thread::spawn(move || meeting(id, id).1).join().unwrap();
    let (inner, outer) = overlapping(inner, id);
    assert!(inner != outer && overlapping(id, id).1 == outer);
}

#[test]
fn a_rehearsal_counts_the_longest_chain() {
    let nap = || thread::sleep(Duration::from_millis(20));
    let started = Instant::now();
    let chain = rehearse(4, || {
        nap();
        divide(&mut [(); 8][..], 8, 1, 8, |_, naps| naps.iter().for_each(|()| nap()));
    });
    // A sleep is never too short: three naps are in the chain, and six beside it.
    assert!(chain >= Duration::from_millis(60));
    assert!(started.elapsed() - chain >= Duration::from_millis(120));
}

#[test]
fn a_wide_layer_has_the_same_bits_on_any_number_of_threads() {
    let wave = |len: usize| (0..len).map(|i| (i as f32).sin()).collect::<Vec<_>>();
    for (inputs, outputs, rows) in [(512, 528, 530), (600, 75, 101), (1030, 512, 32), (304, 5, 401)]
    {
        let layer = Dense { inputs, outputs };
        let [p, x, dy] = [layer.parameters(), rows * inputs, rows * outputs].map(wave);
        let results = |threads| {
            let [mut dp, mut dx, mut y] = [&p, &x, &dy].map(|like| vec![9.0; like.len()]);
            let (scratch, relu) = (&mut Vec::new(), Activation::Relu);
            let _turn = turn();
            Helper::new(threads).lend(|| {
                layer.forward(Some(relu), &p, &x, &mut y, scratch);
                layer.parameter_gradient(&x, &dy, &mut dp, scratch);
                layer.input_gradient(Some((relu, &x)), &p, &dy, &mut dx, scratch);
            });
            [dp, dx, y]
        };
        let alone = results(1);
        assert!([2, 3, 8].into_iter().all(|threads| results(threads) == alone), "{layer:?}");
        for at in (0..layer.weights()).step_by(97) {
            let term =
                |row: usize| x[row * inputs + at / outputs] * dy[row * outputs + at % outputs];
            let expected: f64 = (0..rows).map(|row| f64::from(term(row))).sum();
            assert!((f64::from(alone[0][at]) - expected).abs() < 1e-3, "{layer:?} at {at}");
        }
    }
}
