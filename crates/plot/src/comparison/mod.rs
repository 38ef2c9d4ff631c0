//! Experiments side by side: their scores with intervals, and their time to a given score.

mod statistics;

use std::path::PathBuf;

use self::statistics::{chance_of_better, interquartile_mean, interval, median_of_lowest, sorted};
use crate::runs::{EVALUATION_KEY, Experiment, Logged, all_have, read_experiments};
use crate::{Error, Result};

/// What [`compare`] finds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The column of `progress.csv` that was compared. Without it, the training return was.
    pub key: Option<String>,
    /// Each set of runs that differ only in their seeds.
    pub groups: Vec<Group>,
    /// The runs that were left out, as they have no value yet.
    pub empty: Vec<PathBuf>,
}

/// The results of one experiment's seeds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// As in a plot's legend.
    pub name: String,
    /// Each run's last value. There is at least one.
    pub scores: Vec<f64>,
    /// The step at which each was logged.
    pub steps: Vec<f64>,
    /// Their interquartile mean.
    pub iqm: f64,
    /// Its 95% percentile-bootstrap interval, which is too narrow with few runs.
    pub interval: [f64; 2],
    /// When the runs first reached the score that was asked about.
    pub arrivals: Option<Arrivals>,
    task: Option<String>,
}

/// When a group's runs first logged a value of at least some score.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Arrivals {
    /// How many did.
    pub count: usize,
    /// The median step, where a run that never did counts as the latest. None unless over half did.
    pub steps: Option<f64>,
    /// The same for the seconds of training. It is also None if a log has no times.
    pub seconds: Option<f64>,
}

impl Group {
    /// How often one of its runs scores above one of another group's, with a tie counting half.
    /// None if their run files name different environments.
    pub fn chance_of_beating(&self, other: &Self) -> Option<f64> {
        let is_alike =
            self.task.as_ref().zip(other.task.as_ref()).is_none_or(|(own, its)| own == its);
        is_alike.then(|| chance_of_better(&self.scores, &other.scores))
    }

    /// Each of its runs must have a value.
    fn new(Experiment { label, task, runs }: Experiment, score: Option<f64>) -> Result<Self> {
        let (steps, scores): (Vec<_>, Vec<_>) =
            runs.iter().filter_map(|run| run.series.finite().last()).unzip();
        let in_order = sorted(scores.iter().copied());
        Ok(Self {
            name: label,
            iqm: interquartile_mean(&in_order),
            interval: interval(&in_order),
            arrivals: score.map(|score| Arrivals::new(&runs, score)).transpose()?,
            scores,
            steps,
            task,
        })
    }
}

impl Arrivals {
    fn new(runs: &[Logged], score: f64) -> Result<Self> {
        let (mut steps, mut seconds) = (Vec::new(), Vec::new());
        for run in runs {
            if let Some((step, _)) = run.series.finite().find(|&(_, value)| value >= score) {
                steps.push(step);
                seconds.push(run.clock()?(step));
            }
        }
        let median = |known: Vec<f64>| median_of_lowest(&sorted(known), runs.len());
        Ok(Self {
            count: steps.len(),
            steps: median(steps),
            seconds: seconds.into_iter().collect::<Option<_>>().and_then(median),
        })
    }
}

/// Compares the runs in some folders, grouped as [`read_curves`](crate::read_curves) does.
///
/// `key` is a column of `progress.csv`. Without it, evaluations are compared if every run has any,
/// and else the training returns. `score` is one to find the time to.
pub fn compare(folders: &[PathBuf], key: Option<&str>, score: Option<f64>) -> Result<Comparison> {
    if let Some(score) = score.filter(|score| !score.is_finite()) {
        return Err(Error::Setting(format!("the score is {score}, but must be a finite number")));
    }
    let key = match key {
        None if all_have(folders, EVALUATION_KEY)? => Some(EVALUATION_KEY),
        given => given,
    };
    let mut comparison =
        Comparison { key: key.map(String::from), groups: Vec::new(), empty: Vec::new() };
    for mut experiment in read_experiments(folders, key)? {
        let empty = experiment.runs.extract_if(.., |run| !run.series.has_values());
        comparison.empty.extend(empty.map(|run| run.folder));
        if !experiment.runs.is_empty() {
            comparison.groups.push(Group::new(experiment, score)?);
        }
    }
    Ok(comparison)
}
