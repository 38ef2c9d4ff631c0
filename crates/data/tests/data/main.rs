//! Loading and writing recorded episodes, through the public interface.

mod logs;
mod minari;
mod sources;
mod spelling;

use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use tolman_data::{Columns, Dataset, Result, load};
use tolman_spaces::{Ending, Layout, Space, Value};

/// The observation, the action, the reward, the next observation and the ending.
type Step = (Vec<f64>, Vec<f64>, f32, Vec<f64>, Option<Ending>);

fn elements(value: Value<'_>) -> Vec<f64> {
    value.layout().elements().map(|(leaf, index)| value.element(leaf, index)).collect()
}

fn steps(data: &Dataset) -> Vec<Step> {
    let steps = data.transitions();
    steps
        .map(|s| (elements(s.obs), elements(s.action), s.reward, elements(s.next_obs), s.ending))
        .collect()
}

fn layout(space: Space) -> Layout {
    Layout::new(&space).unwrap()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Loads a file of this content, and checks that any error begins with its path.
fn load_log(
    content: impl AsRef<[u8]>,
    settings: Json,
    spaces: Option<[&Layout; 2]>,
) -> Result<Dataset> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.csv");
    std::fs::write(&path, content).unwrap();
    let columns: Columns = serde_json::from_value(settings).unwrap();
    load(&path, &columns, spaces).inspect_err(|error| {
        assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}");
    })
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
