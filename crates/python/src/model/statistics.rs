//! A normaliser's statistics, on their way between a model and its `VecNormalize`.
//!
//! The wrapper keeps them in a dict of `RunningMeanStd`, its *home*: those of each array of the
//! observation under its path, and those of the return under `None`.

use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tolman::spaces::Plane;
use tolman::spaces::transform::RunningMoments;
use tolman::train::Agent;

use crate::error::OrRaise;

/// The model's moments for one `RunningMeanStd`.
struct Part<'a> {
    path: Option<&'a str>,
    shape: &'a [usize],
    moments: Vec<RunningMoments>,
}

/// In the order that [`Agent::set_moments`] takes.
fn parts(agent: &Agent) -> Vec<Part<'_>> {
    let preparer = agent.pipeline().preparer();
    let leaves = preparer.raw_layout().leaves().iter().zip(preparer.frame_layout().leaves());
    let floats = leaves.filter(|(_, frame)| frame.plane == Plane::Floats);
    let observed = floats.filter_map(|(raw, frame)| {
        let columns = &preparer.normalizer()?.columns[frame.range.clone()];
        let moments = columns.iter().copied().collect::<Option<_>>()?;
        Some(Part { path: Some(&raw.path), shape: &raw.shape, moments })
    });
    let returns = agent.pipeline().return_moments();
    observed.chain(returns.map(|one| Part { path: None, shape: &[], moments: vec![one] })).collect()
}

impl Part<'_> {
    /// What the home has in its place, if anything.
    fn read(&self, home: &Bound<'_, PyDict>) -> PyResult<Option<Vec<RunningMoments>>> {
        let Some(kept) = home.get_item(self.path)? else { return Ok(None) };
        let py = home.py();
        let numbers = |name| {
            let array: PyArrayLikeDyn<'_, f64, AllowTypeChange> = kept.getattr(name)?.extract()?;
            let given = array.as_array().len();
            let needed = self.moments.len();
            if given != needed {
                return Err(PyValueError::new_err(format!(
                    "a running {name} of the VecNormalize has {given} numbers, but needs {needed}"
                )));
            }
            Ok(Vec::from_iter(array.as_array().iter().copied()))
        };
        let count = kept.getattr(intern!(py, "count"))?.extract()?;
        let pairs = numbers(intern!(py, "mean"))?.into_iter().zip(numbers(intern!(py, "var"))?);
        Ok(Some(pairs.map(|(mean, variance)| RunningMoments { mean, variance, count }).collect()))
    }

    fn write(&self, home: &Bound<'_, PyDict>) -> PyResult<()> {
        let Some(kept) = home.get_item(self.path)? else { return Ok(()) };
        let py = home.py();
        let array = |number: fn(&RunningMoments) -> f64| {
            PyArray1::from_iter(py, self.moments.iter().map(number)).reshape(self.shape)
        };
        kept.setattr(intern!(py, "mean"), array(|own| own.mean)?)?;
        kept.setattr(intern!(py, "var"), array(|own| own.variance)?)?;
        kept.setattr(intern!(py, "count"), self.moments[0].count)
    }
}

/// Moves the home's statistics into the model, and says whether they were news to it.
pub(super) fn take(agent: &mut Agent, home: &Bound<'_, PyDict>) -> PyResult<bool> {
    let mut all = Vec::new();
    let mut is_news = false;
    for part in parts(agent) {
        let given = part.read(home)?.filter(|given| *given != part.moments);
        is_news |= given.is_some();
        all.extend(given.unwrap_or(part.moments));
    }
    // Setting them would also end a hold on them, on which workers rely.
    if is_news {
        agent.set_moments(&all).or_raise()?;
    }
    Ok(is_news)
}

/// Moves the model's statistics into the home.
pub(super) fn give(agent: &Agent, home: &Bound<'_, PyDict>) -> PyResult<()> {
    parts(agent).iter().try_for_each(|part| part.write(home))
}

/// The statistics as the model borrowed them for some steps.
pub(super) struct Loan(Vec<Vec<RunningMoments>>);

impl Loan {
    pub fn begin(agent: &mut Agent, home: &Bound<'_, PyDict>) -> PyResult<Self> {
        take(agent, home)?;
        Ok(Self(parts(agent).into_iter().map(|part| part.moments).collect()))
    }

    /// Returns them, but for any that an environment or another thread has overwritten meanwhile.
    pub fn end(self, agent: &Agent, home: &Bound<'_, PyDict>) -> PyResult<()> {
        for (part, lent) in parts(agent).iter().zip(self.0) {
            if part.moments != lent && part.read(home)? == Some(lent) {
                part.write(home)?;
            }
        }
        Ok(())
    }
}
