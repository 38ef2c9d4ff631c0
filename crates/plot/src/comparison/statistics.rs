//! The statistics of Agarwal and others (2021) for a few runs.

use tolman_policy::spaces::Rng;

use crate::curve::quantile;

const RESAMPLES: usize = 10_000;

pub(super) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// The mean without the lowest and the highest quarter, each rounded down to whole values.
pub(super) fn interquartile_mean(sorted: &[f64]) -> f64 {
    let middle = &sorted[sorted.len() / 4..sorted.len() - sorted.len() / 4];
    let mean = middle.iter().map(|value| value / middle.len() as f64).sum::<f64>();
    mean.clamp(middle[0], middle[middle.len() - 1])
}

/// Its 95% percentile-bootstrap interval. The same values always give the same one.
pub(super) fn interval(values: &[f64]) -> [f64; 2] {
    let mut rng = Rng::new(0);
    let resample =
        |_| interquartile_mean(&sorted(values.iter().map(|_| values[rng.below(values.len())])));
    let means = sorted((0..RESAMPLES).map(resample));
    [0.025, 0.975].map(|share| quantile(&means, share).expect("there are resamples"))
}

/// How often one of `own` is above one of `other`, over all pairs. A tie counts half.
pub(super) fn chance_of_better(own: &[f64], other: &[f64]) -> f64 {
    let wins =
        |a: &f64| other.iter().map(|b| f64::from(a > b) + 0.5 * f64::from(a == b)).sum::<f64>();
    own.iter().map(wins).sum::<f64>() / (own.len() * other.len()) as f64
}

/// The median of `count` values of which only the lowest are known, if those settle it.
pub(super) fn median_of_lowest(known: &[f64], count: usize) -> Option<f64> {
    Some(known.get((count - 1) / 2)?.midpoint(*known.get(count / 2)?))
}
