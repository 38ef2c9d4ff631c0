use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tolman_log::{Error, Metric, Metrics, Result, Writer};

/// A path in a folder that lasts as long as the returned guard.
pub fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    (folder, path)
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn one(key: &str, value: impl Into<Metric>) -> Metrics {
    let mut metrics = Metrics::default();
    metrics.record(key.to_owned(), value);
    metrics
}

/// Logs a `loss` at each step, and drops the writer.
pub fn log_losses(writer: Result<impl Writer>, losses: &[(u64, f64)]) {
    let mut writer = writer.unwrap();
    for &(step, loss) in losses {
        writer.write(step, &one("loss", loss)).unwrap();
    }
}

/// Checks that `open` refuses a file with `content`, says why, and leaves its folder as it was.
pub fn assert_refused<T: Debug>(content: &[u8], reason: &str, open: impl Fn(&Path) -> Result<T>) {
    let (folder, path) = scratch();
    fs::write(&path, content).unwrap();
    let error = open(&path).unwrap_err();
    assert!(matches!(error, Error::Malformed { .. }), "{error}");
    let message = error.to_string();
    assert!(message.contains(path.to_str().unwrap()), "{message}");
    assert!(message.contains(reason), "{message}");
    assert_eq!(fs::read(&path).unwrap(), content);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
