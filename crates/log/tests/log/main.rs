//! The tests of `tolman-log`, through its public interface.

mod console;
mod csv_log;
mod folder;
mod held;
mod json;
mod metrics;
mod monitor;
mod support;
mod tensorboard;
