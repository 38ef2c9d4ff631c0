use serde::{Deserialize, Serialize};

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
        let (total, shift) = (self.count + count, mean - self.mean);
        let between = shift * shift * self.count * count / total;
        self.variance = (self.variance * self.count + squares + between) / total;
        self.mean += shift * count / total;
        self.count = total;
    }
}

/// Standardises columns by their running moments, and clips the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Normalizer {
    /// The moments of each column; a column with none is left alone.
    pub columns: Vec<Option<RunningMoments>>,
    /// Results lie within ± this.
    pub clip: f64,
    /// Added to the variance.
    pub epsilon: f64,
}

impl Normalizer {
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
    pub fn apply(&self, row: &mut [f32]) {
        for (x, moments) in row.iter_mut().zip(&self.columns) {
            if let Some(RunningMoments { mean, variance, .. }) = moments {
                let standard = (f64::from(*x) - mean) / (variance + self.epsilon).sqrt();
                *x = standard.max(-self.clip).min(self.clip) as f32;
            }
        }
    }
}
