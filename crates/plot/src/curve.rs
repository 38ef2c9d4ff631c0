//! What a plot shows.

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
