//! The log writers and the progress bar, for `tolman.common.logger` and `tolman.common.monitor`.
//!
//! Python hands over plain values only: `bool`, `int`, `float` and `str`.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{io, mem};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tolman::log::{self, Metric, Metrics, Start, Writer};

use crate::pictures::{Size, encode_gif, encode_png};

/// Adds this module's classes and functions to `tolman._native`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<RowWriter>()?;
    module.add_class::<TensorBoardWriter>()?;
    module.add_class::<MonitorWriter>()?;
    module.add_class::<ProgressBar>()?;
    module.add_function(wrap_pyfunction!(above_progress_bar, module)?)?;
    module.add_function(wrap_pyfunction!(create_numbered_folder, module)?)?;
    module.add_function(wrap_pyfunction!(latest_numbered_folder, module)?)?;
    module.add_function(wrap_pyfunction!(render_table, module)?)?;
    module.add_function(wrap_pyfunction!(unguard_csv_text, module)?)
}

/// `metrics` as a dictionary of plain values.
pub(crate) fn to_dict<'py>(py: Python<'py>, metrics: &Metrics) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in metrics.iter() {
        match value {
            Metric::Integer(integer) => dict.set_item(key, integer),
            Metric::Bool(flag) => dict.set_item(key, flag),
            Metric::Text(text) => dict.set_item(key, text),
            real => dict.set_item(key, real.as_f64()),
        }?;
    }
    Ok(dict)
}

fn to_metrics(dict: &Bound<'_, PyDict>) -> PyResult<Metrics> {
    let mut metrics = Metrics::default();
    // Converting a value can run Python code, and iterating over a dictionary that changes panics.
    for (key, value) in dict.copy()? {
        let Ok(name) = key.extract::<String>() else {
            return Err(PyTypeError::new_err(format!("a log key must be text, not {key:?}")));
        };
        if let Ok(flag) = value.extract::<bool>() {
            metrics.record(name, flag);
        } else if let Ok(integer) = value.extract::<i64>() {
            metrics.record(name, integer);
        } else if let Ok(real) = value.extract::<f64>() {
            metrics.record(name, real);
        } else {
            metrics.record(name, value.extract::<String>()?);
        }
    }
    Ok(metrics)
}

/// Takes any whole number that is not negative, such as `1e6` or a NumPy integer.
fn to_count(what: &str, value: &Bound<'_, PyAny>) -> PyResult<u64> {
    value.extract().or_else(|_| match value.extract::<f64>() {
        Ok(real) if real >= 0.0 && real.fract() == 0.0 => Ok(real as u64),
        _ => Err(value_error(format!("{what} must be a whole number from 0 up, not {value:?}"))),
    })
}

fn to_step(value: &Bound<'_, PyAny>) -> PyResult<u64> {
    to_count("the step", value)
}

fn to_exception(error: log::Error) -> PyErr {
    match &error {
        // The kind picks the subclass of `OSError`.
        log::Error::Io { cause, .. } => io::Error::new(cause.kind(), error.to_string()).into(),
        _ => value_error(error),
    }
}

pub(crate) fn value_error(message: impl Display) -> PyErr {
    PyValueError::new_err(message.to_string())
}

/// The writer in `slot`, which closing empties.
fn still_open<W>(slot: &mut Option<W>) -> PyResult<&mut W> {
    slot.as_mut().ok_or_else(|| value_error("cannot write to a log that is closed"))
}

/// A CSV or JSON lines file. Each row is on disk when `write` returns.
#[pyclass(module = "tolman._native")]
struct RowWriter(Option<Box<dyn Writer + Sync>>);

#[pymethods]
impl RowWriter {
    /// Starts a CSV file afresh.
    #[staticmethod]
    fn csv(path: PathBuf) -> PyResult<Self> {
        let writer = log::CsvWriter::open(path, Start::Overwrite).map_err(to_exception)?;
        Ok(Self(Some(Box::new(writer))))
    }

    /// Starts a JSON lines file afresh.
    #[staticmethod]
    fn json(path: PathBuf) -> PyResult<Self> {
        let writer = log::JsonWriter::open(path, Start::Overwrite).map_err(to_exception)?;
        Ok(Self(Some(Box::new(writer))))
    }

    /// Adds a row. `step` goes under `time/total_timesteps` unless `values` has that key.
    fn write(&mut self, step: &Bound<'_, PyAny>, values: &Bound<'_, PyDict>) -> PyResult<()> {
        let step = match values.get_item(log::STEP_KEY)? {
            Some(recorded) => to_count(log::STEP_KEY, &recorded)?,
            None => to_step(step)?,
        };
        let writer = still_open(&mut self.0)?;
        writer.write(step, &to_metrics(values)?).and_then(|()| writer.flush()).map_err(to_exception)
    }

    /// Closes the file.
    fn close(&mut self) {
        self.0 = None;
    }
}

/// A new event file in a folder, which continues those already there.
#[pyclass(module = "tolman._native")]
struct TensorBoardWriter(Option<log::TensorBoardWriter>);

#[pymethods]
impl TensorBoardWriter {
    #[new]
    fn new(folder: PathBuf) -> PyResult<Self> {
        let writer = log::TensorBoardWriter::open(folder, Start::Append).map_err(to_exception)?;
        Ok(Self(Some(writer)))
    }

    /// Logs scalars and text.
    fn write(&mut self, step: &Bound<'_, PyAny>, values: &Bound<'_, PyDict>) -> PyResult<()> {
        still_open(&mut self.0)?.write(to_step(step)?, &to_metrics(values)?).map_err(to_exception)
    }

    /// Logs the settings of the run, and the keys of the scalars by which to compare runs.
    fn write_hparams(&mut self, hparams: &Bound<'_, PyDict>, keys: Vec<String>) -> PyResult<()> {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        still_open(&mut self.0)?.write_hparams(&to_metrics(hparams)?, &keys).map_err(to_exception)
    }

    /// Logs rows of RGBA pixels as a PNG. `size` is the height and the width.
    fn write_image(
        &mut self,
        step: &Bound<'_, PyAny>,
        key: &str,
        size: (usize, usize),
        rgba: &[u8],
    ) -> PyResult<()> {
        let image = encode_png(Size::new(size)?, rgba)?;
        still_open(&mut self.0)?.write_image(to_step(step)?, key, image).map_err(to_exception)
    }

    /// Logs an iterable of frames, each as for `write_image`, as a GIF that loops.
    fn write_video(
        &mut self,
        step: &Bound<'_, PyAny>,
        key: &str,
        size: (usize, usize),
        frames: &Bound<'_, PyAny>,
        fps: f64,
    ) -> PyResult<()> {
        let image = encode_gif(Size::new(size)?, frames, fps)?;
        still_open(&mut self.0)?.write_image(to_step(step)?, key, image).map_err(to_exception)
    }

    /// Hands everything written so far to the operating system.
    fn flush(&mut self) -> PyResult<()> {
        self.0.as_mut().map_or(Ok(()), Writer::flush).map_err(to_exception)
    }

    /// Flushes and closes the file.
    fn close(&mut self) -> PyResult<()> {
        self.0.take().map_or(Ok(()), |mut writer| writer.flush()).map_err(to_exception)
    }
}

/// A monitor file. Each episode is on disk when `write` returns.
#[pyclass(module = "tolman._native")]
struct MonitorWriter(Option<log::MonitorWriter>);

#[pymethods]
impl MonitorWriter {
    #[new]
    fn new(
        path: PathBuf,
        header: &Bound<'_, PyDict>,
        extra_columns: Vec<String>,
        overwrite: bool,
    ) -> PyResult<Self> {
        let start = if overwrite { Start::Overwrite } else { Start::Append };
        let columns: Vec<_> = extra_columns.iter().map(String::as_str).collect();
        let writer = log::MonitorWriter::open_with(path, &to_metrics(header)?, &columns, start);
        Ok(Self(Some(writer.map_err(to_exception)?)))
    }

    /// Logs an episode that ended `seconds` into the run.
    fn write(
        &mut self,
        episode_return: f64,
        length: &Bound<'_, PyAny>,
        seconds: f64,
        extras: &Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let length = to_count("an episode's length", length)?;
        let writer = still_open(&mut self.0)?;
        let written = writer.write_with(episode_return, length, seconds, &to_metrics(extras)?);
        written.and_then(|()| writer.flush()).map_err(to_exception)
    }

    /// Closes the file.
    fn close(&mut self) {
        self.0 = None;
    }
}

/// Makes `bar` the one that console output goes above, and returns the one that was.
fn replace_shown(bar: Weak<log::ProgressBar>) -> Weak<log::ProgressBar> {
    static SHOWN: Mutex<Weak<log::ProgressBar>> = Mutex::new(Weak::new());
    mem::replace(&mut SHOWN.lock().unwrap_or_else(PoisonError::into_inner), bar)
}

/// Shows steps done, steps per second and time left on standard error, if that is a terminal.
// `above_progress_bar` runs Python code under the bar's lock, so the methods must not hold the
// interpreter while they wait for that lock.
#[pyclass(frozen, module = "tolman._native")]
struct ProgressBar(Arc<log::ProgressBar>);

#[pymethods]
impl ProgressBar {
    #[new]
    fn new(done: &Bound<'_, PyAny>, total: &Bound<'_, PyAny>) -> PyResult<Self> {
        let bar = Arc::new(log::ProgressBar::new(to_step(done)?, to_count("the total", total)?));
        replace_shown(Arc::downgrade(&bar));
        Ok(Self(bar))
    }

    /// Sets the steps done.
    fn set_position(&self, py: Python<'_>, n: &Bound<'_, PyAny>) -> PyResult<()> {
        let done = to_step(n)?;
        py.detach(|| self.0.set_position(done));
        Ok(())
    }

    /// Sets the text at the end of the line.
    fn set_message(&self, py: Python<'_>, text: String) {
        py.detach(|| self.0.set_message(text));
    }

    /// Stops the bar and leaves it on the screen.
    fn finish(&self, py: Python<'_>) {
        replace_shown(Weak::new());
        py.detach(|| self.0.finish());
    }
}

/// Calls `print` with the progress bar, if there is one, taken off the screen.
#[pyfunction]
fn above_progress_bar(py: Python<'_>, print: Py<PyAny>) -> PyResult<Py<PyAny>> {
    // The bar is set aside so that a `print` which logs in turn does not wait for its own lock.
    let Some(bar) = replace_shown(Weak::new()).upgrade() else {
        return print.call0(py);
    };
    let outcome = py.detach(|| bar.suspend(|| Python::attach(|py| print.call0(py))));
    replace_shown(Arc::downgrade(&bar));
    outcome
}

/// Creates `parent/name_N`, where N is one more than the highest there.
#[pyfunction]
fn create_numbered_folder(parent: PathBuf, name: &str) -> PyResult<PathBuf> {
    log::create_numbered_folder(&parent, name).map_err(to_exception)
}

/// The `parent/name_N` with the highest N. If there is none, it creates the first.
#[pyfunction]
fn latest_numbered_folder(parent: PathBuf, name: &str) -> PyResult<PathBuf> {
    log::latest_numbered_folder(&parent, name).map_err(to_exception)
}

/// The console's table of `values`, with text cut short after `longest_text` characters.
#[pyfunction]
fn render_table(values: &Bound<'_, PyDict>, longest_text: &Bound<'_, PyAny>) -> PyResult<String> {
    let longest_text = to_count("max_length", longest_text)?.try_into().unwrap_or(usize::MAX);
    Ok(log::render_table(&to_metrics(values)?, longest_text))
}

/// Text from a CSV log without the `'` that keeps a spreadsheet from running it as a formula.
#[pyfunction]
fn unguard_csv_text(text: &str) -> &str {
    log::unguard_csv_text(text)
}
