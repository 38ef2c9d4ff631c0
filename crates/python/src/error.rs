//! Turns Rust's errors and panics into Python's exceptions.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyException, PyFloatingPointError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tolman::train::Error;
use tolman::{buffers, data, env, policy};

pub(crate) trait OrRaise<T> {
    /// An exception that passed through Rust comes out as it went in, traceback and all.
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<tolman::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            let error = error.into();
            let message = error.to_string();
            match error {
                tolman::Error::Train(error) => exception(error, message),
                tolman::Error::Import(tolman::import::Error::Read { cause, .. })
                | tolman::Error::Data(
                    data::Error::Read { cause, .. } | data::Error::Write { cause, .. },
                ) => io::Error::new(cause.kind(), message).into(),
                _ => PyValueError::new_err(message),
            }
        })
    }
}

fn exception(error: Error, message: String) -> PyErr {
    use tolman::store::Error::{Read, Write};
    match error {
        Error::During { cause, .. } => exception(*cause, message),
        Error::Env(env::Error::Failed { cause, .. })
        | Error::Worker(cause)
        | Error::Buffer(buffers::Error::Goal(cause)) => {
            cause.downcast().map_or_else(|_| PyRuntimeError::new_err(message), |own| *own)
        }
        Error::Policy(policy::Error::File(file)) | Error::Buffer(buffers::Error::File(file)) => {
            exception(Error::File(file), message)
        }
        // The kind picks the subclass of `OSError`.
        Error::File(Read { cause, .. } | Write { cause, .. }) => {
            io::Error::new(cause.kind(), message).into()
        }
        Error::NotFinite(_) => PyFloatingPointError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// Turns an ordinary exception into `None`. Any call into Python may also raise for Ctrl-C, and
/// that must not be lost.
pub(crate) fn unless_refused<T>(py: Python<'_>, outcome: PyResult<T>) -> PyResult<Option<T>> {
    match outcome {
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A panic is a fault of ours, but should not look like the end of the interpreter.
pub(crate) fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(PyRuntimeError::new_err(format!("internal error in tolman: {text}")))
    })
}
