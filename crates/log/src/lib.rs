#![doc = include_str!("../README.md")]

mod clock;
mod console;
mod csv;
mod error;
mod file;
mod folder;
mod json;
mod lines;
mod metrics;
mod monitor;
mod progress;
mod rewrite;
mod table;
mod tensorboard;
mod writer;

pub use clock::rate;
pub use console::ConsoleWriter;
pub use csv::{CsvWriter, Sheet, unguard_csv_text};
pub use error::{Error, Result};
pub use folder::{create_numbered_folder, latest_numbered_folder};
pub use json::JsonWriter;
pub use metrics::{Metric, Metrics};
pub use monitor::MonitorWriter;
pub use progress::ProgressBar;
pub use table::render_table;
pub use tensorboard::{EncodedImage, TensorBoardWriter};
pub use writer::{STEP_KEY, Start, TIME_KEY, Writer};
