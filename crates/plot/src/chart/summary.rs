//! The runs of a curve, reduced to what can be drawn.

use std::ops::RangeInclusive;

use crate::Series;
use crate::curve::{Point, blend, fraction, quantile, value_at};

/// About as many steps as a plot has room to show.
const RESOLUTION: usize = 700;
/// Quartiles of fewer runs would say less than the runs' whole range.
const RUNS_FOR_QUARTILES: usize = 5;

/// The median and the band at one step.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) step: f64,
    pub(super) low: f64,
    pub(super) median: f64,
    pub(super) high: f64,
}

pub(super) struct Summary {
    /// How many runs have any data.
    pub(super) runs: usize,
    /// Rising steps, divided where no run has data.
    pub(super) stretches: Vec<Vec<Sample>>,
    /// The steps that every run covers, if that is noticeably less than the whole.
    pub(super) shared: Option<RangeInclusive<f64>>,
}

impl Summary {
    pub(super) fn new(runs: &[Series]) -> Self {
        let runs: Vec<_> = runs.iter().map(in_order).filter(|run| !run.is_empty()).collect();
        match &runs[..] {
            [] => Self { runs: 0, stretches: Vec::new(), shared: None },
            [run] => Self { runs: 1, stretches: vec![outline(run)], shared: None },
            _ => Self { runs: runs.len(), stretches: combine(&runs), shared: shared_steps(&runs) },
        }
    }

    /// What the legend adds to the curve's label.
    pub(super) fn note(&self) -> String {
        let band =
            if self.runs >= RUNS_FOR_QUARTILES { "interquartile range" } else { "min to max" };
        let thin = if self.shared.is_some() { "; thin where some have no data" } else { "" };
        match self.runs {
            0 => " (no data)".into(),
            1 => String::new(),
            runs => format!(" (median of {runs} runs, {band}{thin})"),
        }
    }
}

fn in_order(run: &Series) -> Vec<Point> {
    let mut points: Vec<_> = run.finite().collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points
}

fn span(run: &[Point]) -> Point {
    (run[0].0, run[run.len() - 1].0)
}

/// One run, with only the ends and the extremes of each narrow column, which looks the same.
fn outline(run: &[Point]) -> Vec<Sample> {
    let column = |point: &Point| (fraction(point.0, span(run)) * RESOLUTION as f64) as usize;
    let mut kept = Vec::new();
    for points in run.chunk_by(|a, b| column(a) == column(b)) {
        let by_value = |a: &usize, b: &usize| points[*a].1.total_cmp(&points[*b].1);
        let all = || 0..points.len();
        let chosen =
            [all().next(), all().min_by(by_value), all().max_by(by_value), all().next_back()];
        let mut chosen: Vec<_> = chosen.into_iter().flatten().collect();
        chosen.sort_unstable();
        chosen.dedup();
        kept.extend(chosen.into_iter().map(|index| points[index]));
    }
    kept.into_iter().map(|(step, y)| Sample { step, low: y, median: y, high: y }).collect()
}

fn whole_span(runs: &[Vec<Point>]) -> Point {
    let widen = |a: Point, b: Point| (a.0.min(b.0), a.1.max(b.1));
    runs.iter().map(|run| span(run)).fold((f64::MAX, f64::MIN), widen)
}

fn shared_steps(runs: &[Vec<Point>]) -> Option<RangeInclusive<f64>> {
    let narrow = |a: Point, b: Point| (a.0.max(b.0), a.1.min(b.1));
    let shared @ (from, to) = runs.iter().map(|run| span(run)).fold((f64::MIN, f64::MAX), narrow);
    let whole = whole_span(runs);
    // Runs of one length still log their first and last rows at slightly different steps.
    (shared != whole && fraction(to, whole) - fraction(from, whole) < 0.95).then_some(from..=to)
}

/// The runs' own steps if they are few, or else evenly spread ones and the ends of each run.
fn grid(runs: &[Vec<Point>]) -> Vec<f64> {
    let distinct = |mut steps: Vec<f64>| {
        steps.sort_by(f64::total_cmp);
        steps.dedup();
        steps
    };
    let own = distinct(runs.iter().flatten().map(|point| point.0).collect());
    if own.len() <= RESOLUTION {
        return own;
    }
    let whole = whole_span(runs);
    let even = (1..RESOLUTION).map(|index| blend(whole, index as f64 / RESOLUTION as f64));
    distinct(even.chain(runs.iter().flat_map(|run| <[f64; 2]>::from(span(run)))).collect())
}

fn combine(runs: &[Vec<Point>]) -> Vec<Vec<Sample>> {
    let tail = if runs.len() >= RUNS_FOR_QUARTILES { 0.25 } else { 0.0 };
    let sample = |step| {
        let mut values: Vec<_> = runs.iter().filter_map(|run| value_at(run, step)).collect();
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [tail, 0.5, 1.0 - tail].map(|share| quantile(&values, share));
        Some(Sample { step, low: low?, median: median?, high: high? })
    };
    let samples: Vec<_> = grid(runs).into_iter().filter_map(sample).collect();
    let joined = |a: &Sample, b: &Sample| {
        runs.iter().map(|run| span(run)).any(|(first, last)| first <= a.step && b.step <= last)
    };
    samples.chunk_by(joined).map(<[_]>::to_vec).collect()
}
