use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use tolman::{EnvSource, Result, Sweep, WorkerSource};

use crate::output::Failure;

/// What a program adds to the command through [`run_with`](crate::run_with): a source of
/// environments that have no registered name, and a Ray cluster. The Python package is one.
pub trait Host {
    /// The maker of environments that are neither built in nor registered.
    fn env_source(&self) -> Arc<dyn EnvSource>;

    /// The program and the first arguments that start this command in another process, if the
    /// present executable does not.
    fn command(&self) -> Option<Vec<OsString>> {
        None
    }

    /// Joins the Ray cluster at `address`, or starts one with at least `cpus` processors. It may
    /// take the handlers of signals, if it leaves them at their defaults.
    fn connect(&self, address: Option<&str>, cpus: f64) -> Result<Arc<dyn WorkerSource>>;

    /// Carries out a sweep in a folder, on the cluster that it has joined, and returns the result
    /// as a JSON object, or nothing after SIGINT.
    /// [`Error::Folder`](tolman::Error::Folder) says that no work began.
    fn tune(&self, sweep: Sweep, out: Option<&Path>, verbose: bool) -> Result<Option<String>>;
}

/// The host, if there is one to run Ray.
pub(crate) fn needed(host: Option<&dyn Host>) -> Result<&dyn Host, Failure> {
    host.ok_or_else(|| {
        Failure::refused(
            "Ray needs the `tolman` command that the Python package installs, with its `ray` extra",
        )
    })
}
