//! Normalisation of columns by a batch's statistics.

use serde::{Deserialize, Serialize};

use crate::NORM_EPSILON;
use crate::vector::with_simd;

/// The constants of batch renormalisation (Ioffe, 2017), in the form that sb3-contrib gives it.
///
/// After a warm-up as a batch norm with the unbiased variance, it corrects each batch toward the
/// running statistics, so that training sees what acting does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Renorm {
    /// How far the running statistics move toward each batch's.
    pub momentum: f64,
    /// Added to the variance.
    pub eps: f64,
    /// The batches before any correction.
    pub warmup_steps: u64,
}

impl Default for Renorm {
    fn default() -> Self {
        Self { momentum: 0.01, eps: 1e-3, warmup_steps: 100_000 }
    }
}

impl Renorm {
    /// The greatest factor by which a batch's spread is corrected.
    pub const MAX_STRETCH: f32 = 3.0;
    /// The most running deviations by which its mean is.
    pub const MAX_SHIFT: f32 = 5.0;
    /// Keeps the slope of a root finite where a column is constant.
    pub const TINY: f32 = 1e-20;

    /// Whether a batch is corrected when so many have come before it.
    pub fn corrects(self, batches: u64) -> bool {
        batches > self.warmup_steps
    }
}

/// Batch normalisation (Ioffe and Szegedy, 2015) of each column, with the statistics of the latest
/// batch. Its parameters are a scale for each column, then a shift for each.
#[derive(Clone, Debug, Default)]
pub struct BatchNorm {
    /// The columns' means, then their biased variances.
    moments: Vec<f32>,
    columns: Vec<Column>,
}

/// A column became `(x - mean) * factor + offset`. The slopes are by its biased variance.
#[derive(Clone, Copy, Debug)]
struct Column {
    factor: f32,
    offset: f32,
    factor_slope: f32,
    offset_slope: f32,
}

impl Column {
    /// `unbias` multiplies the variance. `running` is the mean and variance to correct toward.
    fn new([mean, variance]: [f32; 2], unbias: f32, eps: f32, running: Option<[f32; 2]>) -> Self {
        let variance = variance * unbias;
        let (stretch, shift) = running.map_or((1.0, 0.0), |[usual_mean, usual_variance]| {
            let usual = (usual_variance + eps).sqrt();
            let stretch = (variance + eps).sqrt() / usual;
            (
                stretch.clamp(Renorm::MAX_STRETCH.recip(), Renorm::MAX_STRETCH),
                ((mean - usual_mean) / usual).clamp(-Renorm::MAX_SHIFT, Renorm::MAX_SHIFT),
            )
        });
        let factor = (variance / (stretch * stretch) + eps).sqrt().recip();
        let factor_slope = -0.5 * factor.powi(3) / (stretch * stretch);
        let spread = (variance + Renorm::TINY).sqrt();
        let offset_slope = shift / stretch * (0.5 * factor / spread + spread * factor_slope);
        Self {
            factor,
            offset: shift / stretch * spread * factor,
            factor_slope: factor_slope * unbias,
            offset_slope: offset_slope * unbias,
        }
    }
}

impl BatchNorm {
    /// Scales and shifts each row, which is all that is left to do outside training.
    pub fn apply(parameters: &[f32], x: &[f32], y: &mut [f32]) {
        let (scale, shift) = parameters.split_at(parameters.len() / 2);
        let width = scale.len();
        with_simd!(_simd => for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
            for ((y, x), (a, b)) in y.iter_mut().zip(x).zip(scale.iter().zip(shift)) {
                *y = x * a + b;
            }
        });
    }

    /// Makes `apply` with these parameters standardise by the `running` means and then variances.
    pub fn fold(parameters: &mut [f32], running: &[f32], eps: f32) {
        let (scale, shift) = parameters.split_at_mut(running.len() / 2);
        let (means, variances) = running.split_at(scale.len());
        with_simd!(_simd => {
            for ((a, b), (mean, variance)) in scale.iter_mut().zip(shift).zip(means.iter().zip(variances)) {
                *a /= (variance + eps).sqrt();
                *b -= mean * *a;
            }
        });
    }

    /// Standardises each column by its own statistics, and then scales and shifts it. A `renorm`
    /// comes with the running means and variances, if it is to correct toward them.
    pub fn forward(
        &mut self,
        renorm: Option<(Renorm, Option<&[f32]>)>,
        parameters: &[f32],
        x: &[f32],
        y: &mut [f32],
    ) {
        let (scale, shift) = parameters.split_at(parameters.len() / 2);
        let width = scale.len();
        let rows = (x.len() / width) as f32;
        self.measure(width, x);
        let (unbias, eps, running) = renorm.map_or((1.0, NORM_EPSILON, None), |(own, running)| {
            (rows / (rows - 1.0).max(1.0), own.eps as f32, running)
        });
        let pair = |all: &[f32], index: usize| [all[index], all[width + index]];
        self.columns.clear();
        self.columns.extend((0..width).map(|index| {
            Column::new(
                pair(&self.moments, index),
                unbias,
                eps,
                running.map(|all| pair(all, index)),
            )
        }));
        let columns = || self.columns.iter().zip(scale);
        let factors = Vec::from_iter(columns().map(|(own, scale)| own.factor * scale));
        let offsets = columns().zip(shift).map(|((own, scale), shift)| own.offset * scale + shift);
        let offsets = Vec::from_iter(offsets);
        let [means, factors, offsets] =
            [&self.moments, &factors, &offsets].map(|all| &all[..width]);
        with_simd!(_simd => for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
            for i in 0..width {
                y[i] = (x[i] - means[i]) * factors[i] + offsets[i];
            }
        });
    }

    fn measure(&mut self, width: usize, x: &[f32]) {
        let share = width as f32 / x.len() as f32;
        self.moments.clear();
        self.moments.resize(2 * width, 0.0);
        let (means, variances) = self.moments.split_at_mut(width);
        with_simd!(_simd => {
            for row in x.chunks_exact(width) {
                means.iter_mut().zip(row).for_each(|(mean, x)| *mean += x * share);
            }
            for row in x.chunks_exact(width) {
                for ((variance, x), mean) in variances.iter_mut().zip(row).zip(&*means) {
                    *variance += (x - mean) * (x - mean) * share;
                }
            }
        });
    }

    /// The means and then the biased variances that [`forward`](Self::forward) found.
    pub fn moments(&self) -> &[f32] {
        &self.moments
    }

    /// Turns the gradient of the output into that of `x` in place, and writes that of the
    /// parameters. `is_standardized` says whether it ran `forward`, and not `apply`.
    pub fn backward(
        &self,
        is_standardized: bool,
        parameters: &[f32],
        x: &[f32],
        gradient: &mut [f32],
        of_parameters: &mut [f32],
    ) {
        let width = parameters.len() / 2;
        let share = width as f32 / x.len() as f32;
        let zeros = vec![0.0; width];
        let means = &if is_standardized { &self.moments } else { &zeros }[..width];
        of_parameters.fill(0.0);
        let (of_scale, of_shift) = of_parameters.split_at_mut(width);
        let of_shift = &mut of_shift[..width];
        with_simd!(_simd => for (x, g) in x.chunks_exact(width).zip(gradient.chunks_exact(width)) {
            for i in 0..width {
                of_scale[i] += g[i] * (x[i] - means[i]);
                of_shift[i] += g[i];
            }
        });

        // Each number's gradient is direct, through the mean, and through the variance.
        let mut direct = parameters[..width].to_vec();
        let (mut level, mut tilt) = (zeros.clone(), zeros.clone());
        for (i, own) in self.columns.iter().enumerate().filter(|_| is_standardized) {
            let of_variance = of_scale[i] * own.factor_slope + of_shift[i] * own.offset_slope;
            tilt[i] = 2.0 * share * of_variance * direct[i];
            direct[i] *= own.factor;
            level[i] = share * of_shift[i] * direct[i];
            of_scale[i] = of_scale[i] * own.factor + of_shift[i] * own.offset;
        }
        let [direct, level, tilt] = [&direct, &level, &tilt].map(|all| &all[..width]);
        with_simd!(_simd => for (x, g) in x.chunks_exact(width).zip(gradient.chunks_exact_mut(width)) {
            for i in 0..width {
                g[i] = g[i] * direct[i] - level[i] + (x[i] - means[i]) * tilt[i];
            }
        });
    }
}
