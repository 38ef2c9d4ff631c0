//! A normaliser's statistics, in the arrays that `VecNormalize` keeps them in.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use tolman::env::Pipeline;
use tolman::spaces::Plane;
use tolman::spaces::transform::RunningMoments;

/// A mean, a variance and a count.
pub(super) type Moments<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, f64);

/// Those of each normalised array of the observation by its path, then those of the return.
pub(super) type Statistics<'py> = (Vec<(String, Moments<'py>)>, Option<Moments<'py>>);

pub(super) fn of<'py>(py: Python<'py>, pipeline: &Pipeline) -> PyResult<Statistics<'py>> {
    let preparer = pipeline.preparer();
    let mut observed = Vec::new();
    if let Some(normalizer) = preparer.normalizer() {
        for (raw, frame) in
            preparer.raw_layout().leaves().iter().zip(preparer.frame_layout().leaves())
        {
            let columns =
                (frame.plane == Plane::Floats).then(|| &normalizer.columns[frame.range.clone()]);
            if let Some(moments) =
                columns.and_then(|own| own.iter().copied().collect::<Option<Vec<_>>>())
            {
                observed.push((raw.path.clone(), arrays(py, &moments, &raw.shape)?));
            }
        }
    }
    let returns = pipeline.return_moments().map(|moments| arrays(py, &[moments], &[]));
    Ok((observed, returns.transpose()?))
}

fn arrays<'py>(
    py: Python<'py>,
    moments: &[RunningMoments],
    shape: &[usize],
) -> PyResult<Moments<'py>> {
    let array = |part: fn(&RunningMoments) -> f64| {
        PyArray1::from_iter(py, moments.iter().map(part)).reshape(shape).map(Bound::into_any)
    };
    Ok((array(|own| own.mean)?, array(|own| own.variance)?, moments[0].count))
}
