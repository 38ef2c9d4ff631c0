//! Prints one core's peak rate of arithmetic, from multiply-adds that never leave its registers.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{Level, dispatch, prelude::*};

/// Enough independent sums to hide the latency of two units, and few enough for 16 registers.
const SUMS: usize = 12;
const REPEATS: usize = 10_000_000;

/// Returns how many operations it did.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> usize {
    let [factor, term] = black_box([0.5, 1.0]).map(|x| S::f32s::splat(simd, x));
    let mut sums = black_box([term; SUMS]);
    for _ in 0..REPEATS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, term);
        }
    }
    black_box(sums);
    2 * S::f32s::LEN * SUMS * REPEATS
}

fn main() {
    let rate = |_| {
        let started = Instant::now();
        dispatch!(Level::new(), simd => multiply_add(simd)) as f64 / started.elapsed().as_secs_f64()
    };
    println!("{{\"flops\": {:e}}}", (0..30).map(rate).fold(0.0, f64::max));
}
