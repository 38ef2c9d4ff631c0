//! Tests of plots, of reading runs and of recordings.

mod charts;
mod comparisons;
mod recordings;
mod runs;

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}
