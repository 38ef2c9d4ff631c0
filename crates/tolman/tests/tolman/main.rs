//! Run files, presets and run folders.

mod altered_files;
mod cluster;
mod episodes;
mod fine_tuning;
mod games;
mod golden;
mod lagging;
mod presets;
mod run_files;
mod runs;
mod self_play;
mod support;
mod sweeps;
mod workers;
