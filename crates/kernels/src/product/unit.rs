//! The few vector instructions that a product needs.
//!
//! `fearless_simd` uses AVX-512 only with the extensions of Ice Lake. Skylake and Cascade Lake lack
//! those, and products need none of them. Both units give the same bits where the CPU has FMA.

use fearless_simd::{Level, prelude::*};

use crate::activation::{relu, undo_relu};
use crate::vector::Vector;

/// Arithmetic on sixteen floats. Slices have exactly that many.
pub(super) trait Unit: Copy {
    type Vector: Copy;
    /// Six rows of this many vectors fill the registers.
    const PANEL: usize;

    fn zero(self) -> Self::Vector;
    fn load(self, from: &[f32]) -> Self::Vector;
    fn store(self, x: Self::Vector, to: &mut [f32]);
    fn mul_add(self, x: Self::Vector, factor: f32, sum: Self::Vector) -> Self::Vector;
    fn relu(self, x: Self::Vector) -> Self::Vector;
    fn undo_relu(self, output: Self::Vector, gradient: Self::Vector) -> Self::Vector;
}

#[derive(Clone, Copy)]
pub(super) struct Portable<S>(pub S);

impl<S: Simd> Unit for Portable<S> {
    type Vector = Vector<S>;
    const PANEL: usize = 1;

    #[inline(always)]
    fn zero(self) -> Vector<S> {
        Vector::splat(self.0, 0.0)
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> Vector<S> {
        Vector::from_slice(self.0, from)
    }

    #[inline(always)]
    fn store(self, x: Vector<S>, to: &mut [f32]) {
        x.store_slice(to);
    }

    #[inline(always)]
    fn mul_add(self, x: Vector<S>, factor: f32, sum: Vector<S>) -> Vector<S> {
        x.mul_add(factor, sum)
    }

    #[inline(always)]
    fn relu(self, x: Vector<S>) -> Vector<S> {
        relu(x)
    }

    #[inline(always)]
    fn undo_relu(self, output: Vector<S>, gradient: Vector<S>) -> Vector<S> {
        undo_relu(output, gradient)
    }
}

/// Proof that the CPU has AVX-512F.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(super) struct Avx512(());

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "an instruction may be used only on a CPU that has it")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::{Avx512, Unit};
    use crate::vector::LANES;

    impl Avx512 {
        #[inline]
        pub fn detect() -> Option<Self> {
            is_x86_feature_detected!("avx512f").then_some(Self(()))
        }

        /// Compiles `work`, which must be inlined, with these instructions.
        #[inline]
        pub fn run(self, work: impl FnOnce()) {
            #[target_feature(enable = "avx512f")]
            fn enabled(work: impl FnOnce()) {
                work();
            }
            // SAFETY: `self` proves that the CPU has them.
            unsafe { enabled(work) }
        }
    }

    impl Unit for Avx512 {
        type Vector = __m512;
        const PANEL: usize = 4;

        #[inline(always)]
        fn zero(self) -> __m512 {
            // SAFETY: `self` proves that the CPU has the instruction.
            unsafe { _mm512_setzero_ps() }
        }

        #[inline(always)]
        fn load(self, from: &[f32]) -> __m512 {
            // SAFETY: so it does here, and the slice has a whole vector.
            unsafe { _mm512_loadu_ps(from[..LANES].as_ptr()) }
        }

        #[inline(always)]
        fn store(self, x: __m512, to: &mut [f32]) {
            // SAFETY: as in `load`.
            unsafe { _mm512_storeu_ps(to[..LANES].as_mut_ptr(), x) }
        }

        #[inline(always)]
        fn mul_add(self, x: __m512, factor: f32, sum: __m512) -> __m512 {
            // SAFETY: as in `zero`.
            unsafe { _mm512_fmadd_ps(x, _mm512_set1_ps(factor), sum) }
        }

        #[inline(always)]
        fn relu(self, x: __m512) -> __m512 {
            // SAFETY: as in `zero`.
            unsafe { _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(x, self.zero()), x) }
        }

        #[inline(always)]
        fn undo_relu(self, output: __m512, gradient: __m512) -> __m512 {
            // SAFETY: as in `zero`.
            unsafe {
                _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(output, self.zero()), gradient)
            }
        }
    }
}

/// The vectors of columns that one tile has on this CPU.
pub(super) fn panel_vectors() -> usize {
    #[cfg(target_arch = "x86_64")]
    if Avx512::detect().is_some() {
        return Avx512::PANEL;
    }
    1
}

/// The vector instructions that the kernels use on this CPU, for people to read.
pub fn instructions() -> &'static str {
    match Level::new() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "AVX-512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) if Avx512::detect().is_some() => "AVX-512 for matrix products, else AVX2",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "AVX2",
        #[cfg(target_arch = "x86_64")]
        Level::Sse4_2(_) => "SSE4.2",
        #[cfg(target_arch = "x86_64")]
        Level::Sse2(_) => "SSE2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "NEON",
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        Level::WasmSimd128(_) => "WebAssembly SIMD",
        _ => "none",
    }
}
