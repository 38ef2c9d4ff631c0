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
mod table;
mod tensorboard;
mod writer;

pub use clock::rate;
pub use console::ConsoleWriter;
pub use csv::CsvWriter;
pub use error::{Error, Result};
pub use folder::create_numbered_folder;
pub use json::JsonWriter;
pub use metrics::{Metrics, Value};
pub use monitor::MonitorWriter;
pub use progress::ProgressBar;
pub use tensorboard::TensorBoardWriter;
pub use writer::{Start, Writer};
