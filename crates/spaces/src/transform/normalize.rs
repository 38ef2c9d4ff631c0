use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The running mean and variance of one quantity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningMoments {
    /// The mean so far.
    pub mean: f64,
    /// The population variance so far.
    pub variance: f64,
    /// The weight of what has been seen.
    pub count: f64,
}

impl Default for RunningMoments {
    /// SB3's start: a standard normal with a tiny weight.
    fn default() -> Self {
        Self { mean: 0.0, variance: 1.0, count: 1e-4 }
    }
}

impl RunningMoments {
    /// How many standard deviations `x` lies from the mean, with `epsilon` added to the variance.
    #[inline]
    pub fn standardize(&self, x: f64, epsilon: f64) -> f64 {
        (x - self.mean) / (self.variance + epsilon).sqrt()
    }

    /// Takes in some samples. None at all change nothing.
    pub fn update(&mut self, samples: impl Iterator<Item = f64> + Clone) {
        let (count, sum) =
            samples.clone().fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + x));
        if count == 0.0 {
            return;
        }
        let mean = sum / count;
        let squares: f64 = samples.map(|x| (x - mean) * (x - mean)).sum();

        // The pairwise update of Chan, Golub and LeVeque.
        let total = self.count + count;
        let shift = mean - self.mean;
        let between = shift * shift * self.count * count / total;
        self.variance = (self.variance * self.count + squares + between) / total;
        self.mean += shift * count / total;
        self.count = total;
    }
}

/// Standardises columns by their running moments, and clips the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct Normalizer {
    /// The moments of each column; a column with none is left alone.
    pub columns: Vec<Option<RunningMoments>>,
    /// Results lie within ± this.
    pub clip: f64,
    /// Added to the variance.
    pub epsilon: f64,
}

impl Normalizer {
    /// Clipping would hide a NaN, and turn every input into the same number.
    pub(crate) fn check(&self, width: usize) -> Result<()> {
        let is_sound = |&RunningMoments { mean, variance, count }: &RunningMoments| {
            [mean, variance, count].iter().all(|x| x.is_finite()) && variance.min(count) >= 0.0
        };
        let needs = if self.columns.len() != width {
            format!("{width} columns")
        } else if !self.columns.iter().flatten().all(is_sound) {
            "finite statistics, and no variance or count below 0".into()
        } else if !(self.clip > 0.0 && (0.0..f64::INFINITY).contains(&self.epsilon)) {
            "a clip above 0, and a finite epsilon of at least 0".into()
        } else {
            return Ok(());
        };
        Err(Error::Transform(format!("the normaliser must have {needs}")))
    }

    /// Takes in rows of columns.
    pub fn update<'a>(&mut self, rows: impl Iterator<Item = &'a [f32]> + Clone) {
        for (column, moments) in self.columns.iter_mut().enumerate() {
            if let Some(moments) = moments {
                moments.update(rows.clone().map(|row| row[column].into()));
            }
        }
    }

    /// Normalises one row in place.
    #[inline]
    pub(crate) fn apply(&self, row: &mut [f32]) {
        for (x, moments) in row.iter_mut().zip(&self.columns) {
            if let Some(moments) = moments {
                let standard = moments.standardize((*x).into(), self.epsilon);
                *x = standard.max(-self.clip).min(self.clip) as f32;
            }
        }
    }
}
