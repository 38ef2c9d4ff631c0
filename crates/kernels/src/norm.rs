//! Normalisation of rows and of columns. The formulas and constants are PyTorch's.

use serde::{Deserialize, Serialize};

use crate::vector::{LANES, with_simd};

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

/// Batch normalisation (Ioffe and Szegedy, 2015) of each column, with the statistics of the latest
/// batch. Its parameters are a scale for each column, then a shift for each.
#[derive(Clone, Debug, Default)]
pub struct BatchNorm {
    /// The columns' means, then their variances.
    moments: Vec<f32>,
    inverse_stds: Vec<f32>,
}

impl BatchNorm {
    /// Scales and shifts each row in place, which is all that is left to do outside training.
    pub fn apply(parameters: &[f32], rows: &mut [f32]) {
        let (scale, shift) = parameters.split_at(parameters.len() / 2);
        with_simd!(_simd => for row in rows.chunks_exact_mut(scale.len()) {
            row.iter_mut().zip(scale.iter().zip(shift)).for_each(|(x, (a, b))| *x = *x * a + b);
        });
    }

    /// Brings each of `width` columns to mean 0 and variance 1, in place.
    pub fn standardize(&mut self, width: usize, rows: &mut [f32]) {
        let share = width as f32 / rows.len() as f32;
        self.moments.clear();
        self.moments.resize(2 * width, 0.0);
        let (means, variances) = self.moments.split_at_mut(width);
        for row in rows.chunks_exact(width) {
            means.iter_mut().zip(row).for_each(|(mean, x)| *mean += x * share);
        }
        for row in rows.chunks_exact_mut(width) {
            row.iter_mut().zip(&*means).for_each(|(x, mean)| *x -= mean);
            variances.iter_mut().zip(&*row).for_each(|(variance, x)| *variance += x * x * share);
        }
        self.inverse_stds.clear();
        self.inverse_stds.extend(variances.iter().map(|x| (x + NORM_EPSILON).sqrt().recip()));
        rows.chunks_exact_mut(width).for_each(|row| crate::scale(row, &self.inverse_stds));
    }

    /// The means and then the variances that [`standardize`](Self::standardize) found.
    pub fn moments(&self) -> &[f32] {
        &self.moments
    }

    /// Turns the gradient of the output into that of `x` in place, and writes that of the
    /// parameters. `is_standardized` says whether `x` was, before it was scaled and shifted.
    pub fn backward(
        &self,
        is_standardized: bool,
        parameters: &[f32],
        x: &[f32],
        gradient: &mut [f32],
        of_parameters: &mut [f32],
    ) {
        let width = parameters.len() / 2;
        let zeros = vec![0.0; width];
        let ones = vec![1.0; width];
        let share = width as f32 / x.len() as f32;
        let (means, factors, share) = match is_standardized {
            true => (&self.moments[..width], &self.inverse_stds[..width], share),
            false => (&zeros[..], &ones[..], 0.0),
        };
        of_parameters.fill(0.0);
        let (of_scale, of_shift) = of_parameters.split_at_mut(width);
        for (x, g) in x.chunks_exact(width).zip(gradient.chunks_exact(width)) {
            for i in 0..width {
                of_scale[i] += g[i] * (x[i] - means[i]) * factors[i];
                of_shift[i] += g[i];
            }
        }
        for (x, g) in x.chunks_exact(width).zip(gradient.chunks_exact_mut(width)) {
            for i in 0..width {
                let through_moments = of_shift[i] + (x[i] - means[i]) * factors[i] * of_scale[i];
                g[i] = (g[i] - share * through_moments) * parameters[i] * factors[i];
            }
        }
    }
}

/// Sums in separate lanes, which the compiler can then vectorise.
#[inline(always)]
fn mean_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a_chunks, a_tail) = a.as_chunks::<LANES>();
    let (b_chunks, b_tail) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let tail: f32 = a_tail.iter().zip(b_tail).map(|(&a, &b)| term(a, b)).sum();
    (sums.iter().sum::<f32>() + tail) / a.len() as f32
}
