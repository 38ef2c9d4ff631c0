//! The two ends of collecting on workers. Ray, in between, is driven from Python.

use std::ops::Range;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList};
use tolman::env::EnvResult;
use tolman::train::remote::{self, Event, Transport};

use crate::envs::vector;
use crate::error::{OrRaise, guarded};
use crate::model::lock;

/// A `tolman.common.vec_env._workers.Transport`.
pub(crate) struct PythonTransport(pub Py<PyAny>);

impl Transport for PythonTransport {
    fn publish(&mut self, policy: &[u8]) -> EnvResult {
        Python::attach(|py| self.0.call_method1(py, "publish", (PyBytes::new(py, policy),)))?;
        Ok(())
    }

    fn send(&mut self, worker: usize, envs: Range<usize>, order: &[u8]) -> EnvResult {
        Python::attach(|py| {
            self.0.call_method1(py, "send", (worker, envs.start, envs.end, PyBytes::new(py, order)))
        })?;
        Ok(())
    }

    fn receive(&mut self, wait: bool) -> EnvResult<Vec<Event>> {
        let event =
            |(worker, news): (usize, Bound<'_, PyAny>)| match news.extract::<PyBackedBytes>() {
                Ok(reply) => Event::Reply(worker, reply.to_vec()),
                Err(_) => Event::Lost(worker, news.to_string()),
            };
        Ok(Python::attach(|py| -> PyResult<_> {
            let news: Vec<_> = self.0.bind(py).call_method1("receive", (wait,))?.extract()?;
            Ok(news.into_iter().map(event).collect())
        })?)
    }
}

impl Drop for PythonTransport {
    fn drop(&mut self) {
        // At the interpreter's end, Ray stops its workers itself.
        Python::try_attach(|py| self.0.call_method0(py, "close").ok());
    }
}

#[pyclass(frozen, module = "tolman._native")]
pub(crate) struct Collector(Mutex<remote::Collector>);

#[pymethods]
impl Collector {
    /// The caller keeps `envs` alive.
    #[new]
    fn new(envs: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(remote::Collector::new(vector(envs, &PyList::empty(envs.py()).unbind())?).into()))
    }

    fn collect(&self, py: Python<'_>, policy: &[u8], order: &[u8]) -> PyResult<Vec<u8>> {
        guarded(|| py.detach(|| lock(&self.0).collect(policy, order)).or_raise())
    }
}
