use std::fs;

use serde_json::{Value, json};
use tolman_log::{JsonWriter, Start, Writer};

use crate::support::{assert_refused, log_losses, one, read, scratch};

const STEP: &str = "time/total_timesteps";

#[test]
fn a_row_is_one_object_on_one_line() {
    let (_guard, folder) = scratch();
    let path = folder.join("new/progress.json");
    let mut metrics = one("a\"", "x\ny");
    metrics.record("b", true);
    metrics.record("c", -3_i64);
    metrics.record("d", f64::NAN);
    metrics.record("e", f64::INFINITY);
    metrics.record("f", 0.1_f32);
    metrics.record(STEP, 99_u64);
    let mut writer = JsonWriter::open(&path, Start::Overwrite).unwrap();
    writer.write(7, &metrics).unwrap();
    writer.flush().unwrap();
    let text = read(&path);
    assert_eq!(text.lines().count(), 1);
    assert_eq!(
        serde_json::from_str::<Value>(&text).unwrap(),
        json!({STEP: 7, "a\"": "x\ny", "b": true, "c": -3, "d": null, "e": null, "f": 0.1})
    );
}

#[test]
fn each_start_keeps_what_it_says() {
    for (start, expected) in [
        (Start::Overwrite, vec![3]),
        (Start::Append, vec![1, 2, 3]),
        (Start::KeepUpTo(1), vec![1, 3]),
    ] {
        let (_guard, path) = scratch();
        log_losses(JsonWriter::open(&path, start), &[(1, 0.5), (2, 0.5)]);
        log_losses(JsonWriter::open(&path, start), &[(3, 0.5)]);
        let step = |line| serde_json::from_str::<Value>(line).unwrap()[STEP].clone();
        assert_eq!(read(&path).lines().map(step).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_kill_at_any_byte_loses_only_the_torn_row() {
    let (_guard, path) = scratch();
    let first = "{\"time/total_timesteps\":1}\n";
    let second = r#"{"time/total_timesteps":2,"a":"é\u001b","b":-1.5e-7,"c":null,"d":true}"#;
    for length in 0..second.len() {
        fs::write(&path, [first.as_bytes(), &second.as_bytes()[..length]].concat()).unwrap();
        JsonWriter::open(&path, Start::KeepUpTo(2)).unwrap();
        assert_eq!(read(&path), first);
    }
    fs::write(&path, second).unwrap();
    JsonWriter::open(&path, Start::Append).unwrap();
    assert_eq!(read(&path), format!("{second}\n"));
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    for content in ["some notes", "[1]\n", "{\"a\":1}\n", "{\n{}\n"] {
        assert_refused(content.as_bytes(), "line 1", |path| JsonWriter::open(path, Start::Append));
    }
}
