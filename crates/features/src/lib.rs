//! Gives the crates under burn the same features in every build of the workspace.
//!
//! Cargo picks a dependency's features from the packages that a command selects. A test library or
//! pyo3 that turns on one more would make it compile burn again. The crates that use burn have this
//! one as a dev-dependency without a version, which cargo leaves out when it publishes them.
