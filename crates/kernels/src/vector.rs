//! The vector type that all kernels share, and element-wise functions on it.
//!
//! Everything that takes a [`Simd`] token is `#[inline(always)]`, so that it is compiled with the
//! instruction set that `with_simd!` chose.

use fearless_simd::{f32x16, prelude::*, u32x16};

pub(crate) const LANES: usize = 16;

/// Sixteen floats on every CPU: one AVX-512 register, two of AVX2, four of NEON.
pub(crate) type Vector<S> = f32x16<S>;

/// Evaluates an expression with the best instruction set that the CPU has.
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}
pub(crate) use with_simd;

/// Rewrites `updated` in place, lane by lane, from its own values and those of `read`.
/// The tail is padded to a whole vector, so an element's result does not depend on its position.
#[inline(always)]
pub(crate) fn zip_lanes<S: Simd, const U: usize, const R: usize>(
    simd: S,
    updated: [&mut [f32]; U],
    read: [&[f32]; R],
    function: impl Fn([Vector<S>; U], [Vector<S>; R]) -> [Vector<S>; U],
) {
    let len = updated[0].len();
    assert!(updated.iter().all(|s| s.len() == len) && read.iter().all(|s| s.len() == len));
    let zero = Vector::splat(simd, 0.0);
    let mut old = [zero; U];
    let mut given = [zero; R];
    let whole = len / LANES;
    let updated = updated.map(|slice| slice.as_chunks_mut::<LANES>());
    let read = read.map(|slice| slice.as_chunks::<LANES>());
    for chunk in 0..whole {
        for i in 0..U {
            old[i] = Vector::load_array_ref(simd, &updated[i].0[chunk]);
        }
        for i in 0..R {
            given[i] = Vector::load_array_ref(simd, &read[i].0[chunk]);
        }
        let new = function(old, given);
        for i in 0..U {
            new[i].store_array(&mut updated[i].0[chunk]);
        }
    }
    if !len.is_multiple_of(LANES) {
        for i in 0..U {
            old[i] = load_padded(simd, updated[i].1);
        }
        for i in 0..R {
            given[i] = load_padded(simd, read[i].1);
        }
        for (new, (_, tail)) in function(old, given).into_iter().zip(updated) {
            tail.copy_from_slice(&new.to_array()[..tail.len()]);
        }
    }
}

/// The sum of a term for each pair, in separate lanes, which the compiler can then vectorise.
#[inline(always)]
pub(crate) fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a_chunks, a_tail) = a.as_chunks::<LANES>();
    let (b_chunks, b_tail) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let tail: f32 = a_tail.iter().zip(b_tail).map(|(&a, &b)| term(a, b)).sum();
    sums.iter().sum::<f32>() + tail
}

/// The first sixteen elements, with zeros for any that are missing.
#[inline(always)]
pub(crate) fn load_padded<S: Simd>(simd: S, elements: &[f32]) -> Vector<S> {
    if let Some(whole) = elements.first_chunk() {
        return Vector::load_array_ref(simd, whole);
    }
    let mut padded = [0.0; LANES];
    padded[..elements.len()].copy_from_slice(elements);
    Vector::load_array(simd, padded)
}

/// `x` limited to `[low, high]`. NaN stays NaN, which `min` and `max` do not promise.
#[inline(always)]
pub(crate) fn limit<S: Simd>(x: Vector<S>, low: f32, high: f32) -> Vector<S> {
    let low = Vector::splat(x.simd, low);
    let high = Vector::splat(x.simd, high);
    x.simd_lt(low).select(low, x.simd_gt(high).select(high, x))
}

/// Splits eˣ into `scale · (1 + rest)`, with `scale` a power of two. Valid for x in [-88, 89].
#[inline(always)]
fn split_exp<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    // Adding this rounds to an integer n, and leaves n plus the exponent bias in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // ln 2 in two parts. The first has few enough bits that its product with n is exact.
    const LN2_HIGH: f32 = 355.0 / 512.0;
    const LN2_LOW: f32 = (std::f64::consts::LN_2 - LN2_HIGH as f64) as f32;

    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN2_LOW, n.mul_add(-LN2_HIGH, x));
    // Taylor's series to r⁷ is within rounding for |r| ≤ ½ ln 2.
    let mut series = Vector::splat(x.simd, 1.0 / 5040.0);
    for coefficient in [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5] {
        series = series.mul_add(r, coefficient);
    }
    let bits: u32x16<S> = shifted.bitcast();
    ((bits << 23).bitcast(), series.mul_add(r * r, r))
}

#[inline(always)]
pub(crate) fn exp_of<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (scale, rest) = split_exp(limit(x, -88.0, 89.0));
    scale * (rest + 1.0)
}

/// eˣ − 1, accurate near 0. Valid for x in [-88, 88].
#[inline(always)]
pub(crate) fn exp_minus_one<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (scale, rest) = split_exp(x);
    scale.mul_add(rest, scale - 1.0)
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    // The ratio of polynomials in x² with the least relative error up to |x| = 9, which is 2e-8.
    const ABOVE: [f32; 5] = [1.341_982_5e-8, 2.066_126_4e-5, 3.498_996e-3, 0.133_839_8, 1.0];
    const BELOW: [f32; 5] = [7.804_730_4e-7, 3.291_038_5e-4, 2.589_020_7e-2, 0.467_173, 1.0];

    // From there on the ratio stays, so the result passes 1 and is held at that.
    let square = (x * x).min(81.0);
    let mut above = Vector::splat(x.simd, ABOVE[0]);
    let mut below = Vector::splat(x.simd, BELOW[0]);
    for power in 1..5 {
        (above, below) = (above.mul_add(square, ABOVE[power]), below.mul_add(square, BELOW[power]));
    }
    limit(x * above / below, -1.0, 1.0)
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(x: Vector<S>) -> Vector<S> {
    tanh(x * 0.5).mul_add(0.5, 0.5)
}

/// Adds `terms` to `sums`, element by element.
pub fn add(sums: &mut [f32], terms: &[f32]) {
    with_simd!(simd => zip_lanes(simd, [sums], [terms], #[inline(always)] |[sum], [term]| [sum + term]));
}

/// The same within a loop, for slices that may be too short to repay padding them to a vector.
#[inline(always)]
pub(crate) fn add_short<S: Simd>(simd: S, sums: &mut [f32], terms: &[f32]) {
    let whole = sums.len() / LANES * LANES;
    let (sums, last_sums) = sums.split_at_mut(whole);
    let (terms, last_terms) = terms.split_at(whole);
    zip_lanes(
        simd,
        [sums],
        [terms],
        #[inline(always)]
        |[sum], [term]| [sum + term],
    );
    last_sums.iter_mut().zip(last_terms).for_each(|(sum, term)| *sum += term);
}

/// Multiplies `values` by `factors`, element by element.
pub fn scale(values: &mut [f32], factors: &[f32]) {
    with_simd!(simd => zip_lanes(simd, [values], [factors], #[inline(always)] |[x], [by]| [x * by]));
}

/// The first `len` elements of working memory, which grows if it must. It never shrinks, so that
/// nothing is zeroed only to be overwritten.
#[inline]
pub fn sized(scratch: &mut Vec<f32>, len: usize) -> &mut [f32] {
    if scratch.len() < len {
        scratch.resize(len, 0.0);
    }
    &mut scratch[..len]
}

/// Writes each byte over `divisor`.
pub fn bytes_to_floats(bytes: &[u8], divisor: f32, out: &mut [f32]) {
    assert_eq!(bytes.len(), out.len());
    with_simd!(_simd => for (out, &byte) in out.iter_mut().zip(bytes) {
        *out = f32::from(byte) / divisor;
    });
}

/// Replaces each x with eˣ. Results under 1e-38 may become 0, and those over 2e38 infinite.
pub fn exp(values: &mut [f32]) {
    with_simd!(simd => zip_lanes(simd, [values], [], #[inline(always)] |[x], []| [exp_of(x)]));
}
