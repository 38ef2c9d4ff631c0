use serde::{Deserialize, Serialize};
use tolman_spaces::Rng;

/// Keeps the variance above 0 where every feature is 0. SB3 has the same.
pub(crate) const EPSILON: f32 = 1e-6;

/// Generalised state-dependent exploration (Raffin, Kober and Stulp, 2021).
///
/// The noise on the Gaussians is `features · matrix`, where the features are the policy's last
/// hidden layer and the matrix is drawn only now and then. The same state then gets the same
/// noise, so exploration is smooth. Matrices have a row per feature and a column per Gaussian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct Sde {
    /// Learn a spread for each element of the matrix, not one for each row.
    pub full_std: bool,
    /// Let spreads above 1 grow like a logarithm, not an exponential.
    pub use_expln: bool,
    /// Let the variance pass gradient to the features.
    pub learn_features: bool,
}

impl Default for Sde {
    fn default() -> Self {
        Self { full_std: true, use_expln: false, learn_features: false }
    }
}

impl Sde {
    /// What is added to the noise's variance, so that it is never 0.
    pub const EPSILON: f32 = EPSILON;

    /// How many log-spreads are learned.
    pub fn parameters(&self, features: usize, gaussians: usize) -> usize {
        features * if self.full_std { gaussians } else { 1 }
    }

    /// Replaces `spreads` with the standard deviation of each element of the matrix.
    pub fn spreads(&self, parameters: &[f32], gaussians: usize, spreads: &mut Vec<f32>) {
        let copies = if self.full_std { 1 } else { gaussians };
        spreads.clear();
        for &x in parameters {
            let spread =
                if self.use_expln && x > 0.0 { (x + EPSILON).ln_1p() + 1.0 } else { x.exp() };
            spreads.extend(std::iter::repeat_n(spread, copies));
        }
    }

    /// Draws a matrix.
    pub fn draw(spreads: &[f32], rng: &mut Rng, matrix: &mut [f32]) {
        matrix.iter_mut().zip(spreads).for_each(|(x, spread)| *x = spread * rng.normal() as f32);
    }

    /// The noise on one Gaussian.
    pub fn noise(features: &[f32], matrix: &[f32], gaussian: usize) -> f32 {
        column_terms(features, matrix, gaussian).sum()
    }

    /// The log standard deviation of that noise, over all matrices.
    pub fn log_std(features: &[f32], spreads: &[f32], gaussian: usize) -> f32 {
        0.5 * (column_terms(features, spreads, gaussian).map(|x| x * x).sum::<f32>() + EPSILON).ln()
    }
}

fn column_terms(features: &[f32], matrix: &[f32], column: usize) -> impl Iterator<Item = f32> {
    let rows = matrix.chunks_exact(matrix.len() / features.len());
    features.iter().zip(rows).map(move |(feature, row)| feature * row[column])
}
