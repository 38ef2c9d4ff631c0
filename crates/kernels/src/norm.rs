//! Normalisation of rows. The formulas and constants are PyTorch's.

use serde::{Deserialize, Serialize};

use crate::vector::{sum_of, with_simd};

/// Added to the variance in a layer norm and a batch norm.
pub const NORM_EPSILON: f32 = 1e-5;

/// A normalisation of each row by its own statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowNorm {
    /// To mean 0 and variance 1 (Ba, Kiros and Hinton, 2016). Its parameters are a scale for each
    /// column, then a shift for each.
    Layer,
    /// To a mean square of 1 (Zhang and Sennrich, 2019). It has only the scales.
    Rms,
}

impl RowNorm {
    /// What is added to each row's variance or mean square.
    pub fn epsilon(self) -> f32 {
        match self {
            Self::Layer => NORM_EPSILON,
            Self::Rms => f32::EPSILON,
        }
    }

    /// Normalises the rows of `x`, which are `width` wide, into `y`.
    pub fn forward(self, width: usize, parameters: &[f32], x: &[f32], y: &mut [f32]) {
        let (scale, shift) = parameters.split_at(width);
        assert_eq!(x.len(), y.len());
        with_simd!(_simd => for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
            let (mean, inverse_std) = self.moments(x);
            for ((y, x), scale) in y.iter_mut().zip(x).zip(scale) {
                *y = (x - mean) * inverse_std * scale;
            }
            y.iter_mut().zip(shift).for_each(|(y, shift)| *y += shift);
        });
    }

    /// Turns the gradient of `y` into that of `x` in place, and adds to that of the parameters.
    pub fn backward(
        self,
        width: usize,
        parameters: &[f32],
        x: &[f32],
        gradient: &mut [f32],
        of_parameters: &mut [f32],
    ) {
        let scale = &parameters[..width];
        let (of_scale, of_shift) = of_parameters.split_at_mut(width);
        assert_eq!(x.len(), gradient.len());
        with_simd!(_simd => for (x, g) in x.chunks_exact(width).zip(gradient.chunks_exact_mut(width)) {
            let (mean, inverse_std) = self.moments(x);
            let standard = |x: f32| (x - mean) * inverse_std;
            of_shift.iter_mut().zip(&*g).for_each(|(sum, g)| *sum += g);
            for i in 0..width {
                of_scale[i] += g[i] * standard(x[i]);
                g[i] *= scale[i];
            }
            let level = self.centre(g);
            let tilt = mean_of(g, x, |g, x| g * standard(x));
            g.iter_mut().zip(x).for_each(|(g, &x)| *g = (*g - level - standard(x) * tilt) * inverse_std);
        });
    }

    #[inline(always)]
    fn centre(self, row: &[f32]) -> f32 {
        match self {
            Self::Layer => mean_of(row, row, |x, _| x),
            Self::Rms => 0.0,
        }
    }

    /// What is taken from a row, and what it is then multiplied by.
    #[inline(always)]
    fn moments(self, row: &[f32]) -> (f32, f32) {
        let mean = self.centre(row);
        (mean, (mean_of(row, row, |x, _| (x - mean) * (x - mean)) + self.epsilon()).sqrt().recip())
    }
}

#[inline(always)]
fn mean_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    sum_of(a, b, term) / a.len() as f32
}
