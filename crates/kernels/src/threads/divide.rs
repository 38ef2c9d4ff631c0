//! Work that comes out the same wherever it is cut.

use super::{fork, with_team};

/// Slices that [`divide`] cuts, alone or side by side.
pub trait Divisible: Send + Sized {
    /// The elements before an index, and the rest.
    fn cut(self, at: usize) -> (Self, Self);
}

impl<T: Sync> Divisible for &[T] {
    fn cut(self, at: usize) -> (Self, Self) {
        self.split_at(at)
    }
}

impl<T: Send> Divisible for &mut [T] {
    fn cut(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }
}

impl<D: Divisible + Default, const N: usize> Divisible for [D; N] {
    fn cut(mut self, at: usize) -> (Self, Self) {
        let rest = self.each_mut().map(|whole| {
            let rest;
            (*whole, rest) = std::mem::take(whole).cut(at);
            rest
        });
        (self, rest)
    }
}

impl<A: Divisible, B: Divisible> Divisible for (A, B) {
    fn cut(self, at: usize) -> (Self, Self) {
        let (a, rest_of_a) = self.0.cut(at);
        let (b, rest_of_b) = self.1.cut(at);
        ((a, b), (rest_of_a, rest_of_b))
    }
}

/// Cuts `len` elements into a piece for each thread that a [`Helper`](super::Helper) lends, and
/// calls `work` on each piece and the index of its first element.
///
/// Cuts fall on multiples of `unit`, and there are at most `most` pieces. They depend on the
/// threads, so the result of `work` must not depend on them.
#[inline]
pub fn divide<D: Divisible>(
    whole: D,
    len: usize,
    unit: usize,
    most: usize,
    work: impl Fn(usize, D) + Sync,
) {
    if most < 2 || len <= unit {
        return work(0, whole);
    }
    let units = len.div_ceil(unit);
    with_team(|threads| {
        let pieces = threads.min(most).min(units);
        let start = |piece: usize| units * piece / pieces * unit;
        spread(whole, 0..pieces, &start, &work);
    });
}

fn spread<D: Divisible>(
    whole: D,
    pieces: std::ops::Range<usize>,
    start: &(dyn Fn(usize) -> usize + Sync),
    work: &(dyn Fn(usize, D) + Sync),
) {
    if pieces.len() == 1 {
        return work(start(pieces.start), whole);
    }
    let kept = pieces.len().div_ceil(2);
    let middle = pieces.start + kept;
    let (first, second) = whole.cut(start(middle) - start(pieces.start));
    fork(
        kept,
        || spread(first, pieces.start..middle, start, work),
        || spread(second, middle..pieces.end, start, work),
    );
}
