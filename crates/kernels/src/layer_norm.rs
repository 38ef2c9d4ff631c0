use crate::vector::{LANES, with_simd};

/// Layer normalisation (Ba, Kiros and Hinton, 2016) of rows of `width` numbers.
///
/// Its parameters are one slice: a scale for each column, then a shift for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct LayerNorm {
    /// The length of a row; at least 1.
    pub width: usize,
}

impl LayerNorm {
    /// Added to each row's variance, as in PyTorch.
    pub const EPSILON: f32 = 1e-5;

    /// Normalises the rows of `x` into `y`.
    pub fn forward(self, parameters: &[f32], x: &[f32], y: &mut [f32]) {
        let (scale, shift) = parameters.split_at(self.width);
        assert!(shift.len() == self.width && x.len() == y.len());
        with_simd!(_simd => for (x, y) in x.chunks_exact(self.width).zip(y.chunks_exact_mut(self.width)) {
            let (mean, inverse_std) = moments(x);
            for (((y, x), scale), shift) in y.iter_mut().zip(x).zip(scale).zip(shift) {
                *y = (x - mean) * inverse_std * scale + shift;
            }
        });
    }

    /// Turns the gradient of `y` into that of `x` in place, and adds to that of the parameters.
    pub fn backward(
        self,
        parameters: &[f32],
        x: &[f32],
        gradient: &mut [f32],
        of_parameters: &mut [f32],
    ) {
        let (scale, (of_scale, of_shift)) =
            (&parameters[..self.width], of_parameters.split_at_mut(self.width));
        assert!(of_shift.len() == self.width && x.len() == gradient.len());
        with_simd!(_simd => for (x, g) in x.chunks_exact(self.width).zip(gradient.chunks_exact_mut(self.width)) {
            let (mean, inverse_std) = moments(x);
            let standard = |x: f32| (x - mean) * inverse_std;
            for i in 0..self.width {
                of_scale[i] += g[i] * standard(x[i]);
                of_shift[i] += g[i];
                g[i] *= scale[i];
            }
            let (level, tilt) = (mean_of(g, x, |g, _| g), mean_of(g, x, |g, x| g * standard(x)));
            g.iter_mut().zip(x).for_each(|(g, &x)| *g = (*g - level - standard(x) * tilt) * inverse_std);
        });
    }
}

/// A row's mean, and one over its standard deviation.
#[inline(always)]
fn moments(row: &[f32]) -> (f32, f32) {
    let mean = mean_of(row, row, |x, _| x);
    (mean, (mean_of(row, row, |x, _| (x - mean) * (x - mean)) + LayerNorm::EPSILON).sqrt().recip())
}

/// Sums in separate lanes, which the compiler can then vectorise.
#[inline(always)]
fn mean_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_chunks, a_tail), (b_chunks, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let tail: f32 = a_tail.iter().zip(b_tail).map(|(&a, &b)| term(a, b)).sum();
    (sums.iter().sum::<f32>() + tail) / a.len() as f32
}
