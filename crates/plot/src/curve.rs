//! What a plot shows, and the values between its points.

/// The values of one run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Series {
    /// Each step with its value, in any order. A plot leaves out those that are not finite.
    pub points: Vec<(f64, f64)>,
}

impl Series {
    /// A run with these steps and values.
    pub fn new(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { points: points.into_iter().collect() }
    }

    pub(crate) fn has_values(&self) -> bool {
        self.finite().next().is_some()
    }

    pub(crate) fn finite(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points.iter().copied().filter(|(step, value)| step.is_finite() && value.is_finite())
    }
}

/// Runs of one experiment. One is drawn as a line, and several as their median with a band.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curve {
    /// Its name in the legend.
    pub label: String,
    /// Its runs, which usually differ only in their seeds.
    pub runs: Vec<Series>,
}

impl Curve {
    /// A curve with this name and these runs.
    pub fn new(label: impl Into<String>, runs: Vec<Series>) -> Self {
        Self { label: label.into(), runs }
    }
}

pub(crate) type Point = (f64, f64);

/// How far `x` is on the way from `from` to `to`. Halves cannot overflow.
pub(crate) fn fraction(x: f64, (from, to): Point) -> f64 {
    let length = to / 2.0 - from / 2.0;
    if length > 0.0 { (x / 2.0 - from / 2.0) / length } else { 0.0 }
}

/// The number this far on the way from `from` to `to`, which rounding never takes past either.
pub(crate) fn blend((from, to): Point, fraction: f64) -> f64 {
    (from * (1.0 - fraction) + to * fraction).clamp(from.min(to), from.max(to))
}

/// Interpolates in a straight line. There is no value outside the run.
pub(crate) fn value_at(run: &[Point], step: f64) -> Option<f64> {
    let next = run.partition_point(|point| point.0 <= step);
    let before = run[next.checked_sub(1)?];
    if before.0 == step {
        return Some(before.1);
    }
    let after = run.get(next)?;
    Some(blend((before.1, after.1), fraction(step, (before.0, after.0))))
}

/// Interpolates between neighbouring values, as NumPy does by default.
pub(crate) fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    let rank = share * sorted.len().checked_sub(1)? as f64;
    Some(blend((sorted[rank.floor() as usize], sorted[rank.ceil() as usize]), rank.fract()))
}
