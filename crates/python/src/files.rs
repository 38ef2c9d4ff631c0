//! What Python needs to know of files, or to do with them, apart from any model.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use pyo3::prelude::*;
use tolman::log::Sheet;
use tolman::store::Reader;

use crate::error::OrRaise;
use crate::log::value_error;

/// The kind of a Tolman file, or `None` for anything else.
#[pyfunction]
pub(crate) fn file_kind(path: PathBuf) -> Option<String> {
    Reader::open(path).ok().map(|file| file.kind().into())
}

/// Replaces a file atomically.
#[pyfunction]
pub(crate) fn write_bytes(path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    tolman::store::write_bytes(path, bytes).or_raise()
}

/// A CSV log's whole rows with commas and decimal points, and any `t_start` of its first line.
/// In a log `of_episodes`, `r`, `l` and `t` must be numbers.
#[pyfunction]
pub(crate) fn read_sheet(path: PathBuf, of_episodes: bool) -> PyResult<(Vec<u8>, Option<f64>)> {
    let read = || -> io::Result<_> {
        let sheet = Sheet::read(File::open(&path)?)?;
        let mut plain = Vec::new();
        if of_episodes {
            sheet.episodes()?;
        }
        sheet.write_plainly(&mut plain)?;
        Ok((plain, sheet.t_start()))
    };
    read().map_err(|cause| {
        let message = format!("cannot read {}: {cause}", path.display());
        match cause.kind() {
            io::ErrorKind::InvalidData => value_error(message),
            kind => io::Error::new(kind, message).into(),
        }
    })
}
