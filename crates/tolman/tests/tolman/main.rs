//! Run files, presets and run folders.

mod presets;
mod run_files;
mod runs;
