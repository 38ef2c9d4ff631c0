//! Run files, presets and run folders.

mod altered_files;
mod cluster;
mod episodes;
mod fine_tuning;
mod golden;
mod presets;
mod run_files;
mod runs;
mod support;
mod sweeps;
mod workers;
