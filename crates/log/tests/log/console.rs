use std::fs::File;
use std::time::Duration;

use tolman_log::{ConsoleWriter, Error, Metric, Metrics, ProgressBar, Writer};

use crate::support::{one, read, scratch};

fn table(metrics: &Metrics) -> String {
    let (_guard, path) = scratch();
    let mut writer = ConsoleWriter::to(File::create(&path).unwrap());
    writer.write(2048, metrics).unwrap();
    read(&path)
}

#[test]
fn keys_are_grouped_and_never_collide() {
    let mut metrics = one("train/loss", 0.5);
    metrics.record("eval/loss", 0.25);
    metrics.record("train/n", 3_u64);
    metrics.record("loss", true);
    let expected = "\
-----------------------------
| eval/              |      |
|    loss            | 0.25 |
| loss               | true |
| time/              |      |
|    total_timesteps | 2048 |
| train/             |      |
|    loss            | 0.5  |
|    n               | 3    |
-----------------------------
";
    assert_eq!(table(&metrics), expected);
}

#[test]
fn long_keys_are_shown_whole() {
    let stem = "é".repeat(70_000);
    let mut metrics = one(&format!("{stem}1"), 1_u64);
    metrics.record(format!("{stem}2"), 2_u64);
    let table = table(&metrics);
    assert!(table.contains(&format!("{stem}1 | 1")) && table.contains(&format!("{stem}2 | 2")));
}

#[test]
fn values_are_short_and_harmless() {
    let cases: [(Metric, &str); 9] = [
        (0.0.into(), "0"),
        (0.0003.into(), "0.0003"),
        ((-1.23456).into(), "-1.23"),
        (12345.6.into(), "12346"),
        (1.2345e-7.into(), "1.23e-7"),
        (1e300.into(), "1.00e300"),
        (f64::NAN.into(), "NaN"),
        ("a\n\x1b[2J".into(), r"a\n\u{1b}[2J"),
        ("é".repeat(61).into(), &("é".repeat(60) + "...")),
    ];
    for (value, expected) in cases {
        let table = table(&one("a\t", value));
        let cells: Vec<_> = table.lines().nth(1).unwrap().split('|').map(str::trim).collect();
        assert_eq!(cells, ["", r"a\t", expected, ""]);
    }
}

#[test]
fn nothing_to_say_prints_nothing() {
    assert_eq!(table(&Metrics::default()), "");
}

#[test]
fn a_limited_console_merges_rows_until_it_is_flushed() {
    let (_guard, path) = scratch();
    let bar = ProgressBar::new(10, 5);
    let out = File::create(&path).unwrap();
    let mut writer = ConsoleWriter::to(out).at_most_every(Duration::MAX).above(&bar);
    writer.write(1, &one("train/loss", 0.75)).unwrap();
    writer.write(2, &one("eval/mean_reward", 9.5)).unwrap();
    writer.write(2048, &one("train/loss", 0.5)).unwrap();
    bar.set_position(0);
    bar.set_message("return 9.5".into());
    assert_eq!(read(&path), "");

    writer.flush().unwrap();
    bar.finish();
    drop(writer);
    let mut merged = one("train/loss", 0.5);
    merged.record("eval/mean_reward", 9.5);
    assert_eq!(read(&path), table(&merged));
}

#[test]
fn a_console_that_refuses_is_an_error() {
    let mut writer = ConsoleWriter::to(std::io::Cursor::new([0; 4]));
    assert!(matches!(writer.write(1, &one("a", 1.0)), Err(Error::Console(_))));
}
