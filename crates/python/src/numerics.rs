//! The arithmetic that Python's wrappers and noise classes share with training.

use numpy::ndarray::Zip;
use numpy::{
    AllowTypeChange, PyArray1, PyArrayDyn, PyArrayLikeDyn, PyReadonlyArray1, PyReadonlyArray2,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pythonize::depythonize;
use tolman::policy::Head;
use tolman::spaces::Rng;
use tolman::spaces::transform::{RunningMoments, is_channels_last};
use tolman::train::ActionNoise;

use crate::codec::Codec;
use crate::error::OrRaise;

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Array<'py> = Bound<'py, PyArrayDyn<f64>>;
type ArrayLike<'py> = PyArrayLikeDyn<'py, f64, AllowTypeChange>;

/// The running moments of each column after taking in the rows of `batch`.
#[pyfunction]
pub(crate) fn update_moments<'py>(
    py: Python<'py>,
    mean: PyReadonlyArray1<'py, f64>,
    var: PyReadonlyArray1<'py, f64>,
    count: f64,
    batch: PyReadonlyArray2<'py, f64>,
) -> PyResult<(Vector<'py>, Vector<'py>, f64)> {
    let mean = mean.as_array();
    let var = var.as_array();
    let batch = batch.as_array();
    if [mean.len(), var.len()] != [batch.ncols(); 2] {
        let given = batch.ncols();
        let own = mean.len();
        return Err(PyValueError::new_err(format!(
            "samples of {given} numbers do not fit statistics of {own}"
        )));
    }
    let (means, variances) = (mean.iter().zip(var).zip(batch.columns()))
        .map(|((&mean, &variance), column)| {
            let mut moments = RunningMoments { mean, variance, count };
            moments.update(column.iter().copied());
            (moments.mean, moments.variance)
        })
        .unzip();
    Ok((
        PyArray1::from_vec(py, means),
        PyArray1::from_vec(py, variances),
        count + batch.nrows() as f64,
    ))
}

/// How many standard deviations each value lies from the mean, up to `clip`. A NaN stays one.
#[pyfunction]
pub(crate) fn standardize<'py>(
    values: ArrayLike<'py>,
    mean: ArrayLike<'py>,
    var: ArrayLike<'py>,
    epsilon: f64,
    clip: f64,
) -> PyResult<Array<'py>> {
    map_with_moments(&values, &mean, &var, |x, mean, variance| {
        let standard = RunningMoments { mean, variance, count: 0.0 }.standardize(x, epsilon);
        if standard.abs() > clip { clip.copysign(standard) } else { standard }
    })
}

/// The reverse of [`standardize`], but for what that clipped.
#[pyfunction]
pub(crate) fn unstandardize<'py>(
    values: ArrayLike<'py>,
    mean: ArrayLike<'py>,
    var: ArrayLike<'py>,
    epsilon: f64,
) -> PyResult<Array<'py>> {
    map_with_moments(&values, &mean, &var, |x, mean, var| x * (var + epsilon).sqrt() + mean)
}

/// `values` may be one sample or a batch.
fn map_with_moments<'py>(
    values: &ArrayLike<'py>,
    mean: &ArrayLike<'py>,
    var: &ArrayLike<'py>,
    function: impl Fn(f64, f64, f64) -> f64,
) -> PyResult<Array<'py>> {
    let py = values.py();
    let values = values.as_array();
    let mean = mean.as_array();
    let var = var.as_array();
    let shape = values.shape();
    let Some((mean, var)) = mean.broadcast(shape).zip(var.broadcast(shape)) else {
        return Err(PyValueError::new_err(format!(
            "values of shape {shape:?} do not fit statistics of shape {:?}",
            var.shape()
        )));
    };
    let triples = Zip::from(&values).and(mean).and(var);
    let mapped = triples.map_collect(|&x, &mean, &var| function(x, mean, var));
    Ok(PyArrayDyn::from_owned_array(py, mapped))
}

/// The axis along which a Box's frames are stacked: an image's channels, or else the last.
#[pyfunction]
pub(crate) fn stack_axis(space: &Bound<'_, PyAny>) -> PyResult<isize> {
    let codec = Codec::of_space(space)?;
    let leaf = &codec.layout.leaves()[0];
    Ok(if leaf.is_image() && !is_channels_last(&leaf.shape) { 0 } else { -1 })
}

/// How many entries an action mask for this space has.
#[pyfunction]
pub(crate) fn mask_width(actions: &Bound<'_, PyAny>) -> PyResult<usize> {
    let distribution =
        Head::Independent { squash: false }.distribution(&Codec::of_space(actions)?.layout);
    Ok(distribution.or_raise()?.mask_width())
}

/// The action noise that follows the `latest`.
#[pyfunction]
pub(crate) fn draw_noise(
    settings: &Bound<'_, PyAny>,
    mut latest: Vec<f64>,
    seed: u64,
) -> PyResult<Vec<f64>> {
    let process: ActionNoise = depythonize(settings)?;
    process.check(latest.len()).or_raise()?;
    process.advance(&mut latest, &mut Rng::new(seed));
    Ok(latest)
}

/// The steps after which an evaluation cuts an episode that has no time limit.
#[pyfunction]
pub(crate) fn cut_after(longest_in_training: u64) -> u64 {
    tolman::train::Evaluation::cut_after(longest_in_training)
}
