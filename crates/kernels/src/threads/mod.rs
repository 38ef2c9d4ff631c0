//! Sharing work that takes microseconds among threads.
//!
//! A thread works with a team of helpers. When work forks, so does the team, so parts may have
//! parts, and a part goes to the same core each time, whose cache still holds its data.

mod divide;
mod pace;
mod pool;
mod rehearsal;

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub use divide::{Divisible, divide};
use pace::Pace;
use pool::{Taken, Worker};
pub use rehearsal::rehearse;

#[derive(Clone, Copy)]
enum Team {
    /// It may take this many workers from the pool.
    Allowed(usize),
    Working(&'static [Worker]),
    /// It pretends to have this many.
    Rehearsing(usize),
}

const ALONE: Team = Team::Working(&[]);

thread_local! {
    static TEAM: Cell<Team> = const { Cell::new(ALONE) };
    static PACE: RefCell<Pace> = const { RefCell::new(Pace::NEW) };
}

/// A right to the threads of the process's one pool, which start when they are first needed, and
/// sleep while they are not. It remembers whether they have been of use, so keep one for each kind
/// of work. The default has one thread besides the caller's.
#[derive(Debug)]
pub struct Helper {
    workers: usize,
    pace: Pace,
}

impl Default for Helper {
    fn default() -> Self {
        Self::new(2)
    }
}

impl Helper {
    /// For up to this many threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        Self { workers: threads.saturating_sub(1), pace: Pace::NEW }
    }

    /// Calls `work`, in which [`join`] and [`divide`] use the threads.
    pub fn lend<R>(&mut self, work: impl FnOnce() -> R) -> R {
        if self.workers == 0 {
            return work();
        }
        let mut swap_paces = || PACE.with_borrow_mut(|pace| std::mem::swap(pace, &mut self.pace));
        swap_paces();
        let outcome = Team::Allowed(self.workers).attempt(work);
        swap_paces();
        self.pace.end_job();
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Calls both functions: at once if a [`Helper`] is lent and that proves faster, and otherwise in turn.
pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    with_team(|threads| match threads {
        1 => (first(), second()),
        _ => fork(threads.div_ceil(2), first, second),
    })
}

impl Team {
    fn threads(self) -> usize {
        1 + match self {
            Self::Allowed(workers) | Self::Rehearsing(workers) => workers,
            Self::Working(workers) => workers.len(),
        }
    }

    /// Calls `work` with this as the thread's team.
    fn attempt<R>(self, work: impl FnOnce() -> R) -> std::thread::Result<R> {
        let earlier = TEAM.replace(self);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        TEAM.set(earlier);
        outcome
    }
}

/// Calls `work` with the number of threads that it has, after taking them from the pool if it must.
fn with_team<R>(work: impl FnOnce(usize) -> R) -> R {
    let Team::Allowed(most) = TEAM.get() else { return work(TEAM.get().threads()) };
    let taken = PACE.with_borrow_mut(Pace::should_share).then(|| Taken::new(most)).flatten();
    let team = taken.as_ref().map_or(ALONE, |taken| Team::Working(taken.workers));
    let outcome = team.attempt(|| work(team.threads()));
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Within [`with_team`], gives `kept` of its threads to `first` and the rest to `second`.
fn fork<A, B: Send>(
    kept: usize,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let mut first = Some(first);
    let mut second = Some(second);
    let mut outcomes = (None, None);
    let mut run_first = |team: Team| outcomes.0 = first.take().map(|work| team.attempt(work));
    let mut run_second = |team: Team| outcomes.1 = second.take().map(|work| team.attempt(work));
    match TEAM.get() {
        Team::Working(workers) => workers[kept - 1]
            .share(&mut || run_first(Team::Working(&workers[..kept - 1])), &mut || {
                run_second(Team::Working(&workers[kept..]))
            }),
        Team::Allowed(_) => unreachable!("`with_team` has taken the workers"),
        Team::Rehearsing(workers) => {
            rehearsal::overlap(&mut || run_first(Team::Rehearsing(kept - 1)), &mut || {
                run_second(Team::Rehearsing(workers - kept))
            })
        }
    }
    match outcomes.0.zip(outcomes.1).expect("both have run") {
        (Ok(first), Ok(second)) => (first, second),
        (Err(panic), _) | (_, Err(panic)) => resume_unwind(panic),
    }
}
