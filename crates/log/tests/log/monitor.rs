use std::fs;
use std::path::Path;

use serde_json::Value;
use tolman_log::{Error, Metrics, MonitorWriter, Start};

use crate::support::{assert_refused, one, read, scratch};

/// Logs an episode that ends at each of `times`.
fn log(path: &Path, start: Start, times: &[f64]) {
    let mut writer = MonitorWriter::open(path, Some("Cart\"Pole"), start).unwrap();
    for &seconds in times {
        writer.write(-1.5, 10, seconds).unwrap();
    }
}

/// Checks the header and returns the times of the episodes.
fn times(path: &Path) -> Vec<f64> {
    let text = read(path);
    let mut lines = text.lines();
    let header = lines.next().unwrap().strip_prefix('#').unwrap();
    assert!(serde_json::from_str::<Value>(header).unwrap()["t_start"].is_f64());
    assert_eq!(lines.next(), Some("r,l,t"));
    let seconds = |line: &str| line.strip_prefix("-1.5,10,").unwrap().parse().unwrap();
    lines.map(seconds).collect()
}

#[test]
fn it_overwrites_or_appends_with_exactly_one_header() {
    for (start, expected) in [
        (Start::Overwrite, vec![3.0, 4.0, 5.0]),
        (Start::Append, vec![1.0, 2.0, 3.0, 4.0, 5.0]),
        (Start::KeepUpTo(0), vec![3.0, 4.0, 5.0]),
        (Start::KeepUpTo(1), vec![1.0, 3.0, 4.0, 5.0]),
        (Start::KeepUpTo(9), vec![1.0, 2.0, 3.0, 4.0, 5.0]),
    ] {
        let (_guard, path) = scratch();
        log(&path, start, &[1.0, 2.0]);
        log(&path, start, &[3.0, 4.0, 5.0]);
        assert_eq!(times(&path), expected);
        assert!(read(&path).contains(r#""env_id":"Cart\"Pole""#));
    }
}

#[test]
fn times_rise_when_the_clock_starts_again() {
    let (_guard, path) = scratch();
    log(&path, Start::Append, &[1.0, 2.0]);
    log(&path, Start::Append, &[0.5, 3.0]);
    assert_eq!(times(&path), [1.0, 2.0, 2.5, 5.0]);
}

#[test]
fn a_kill_at_any_byte_loses_only_the_torn_row() {
    let (_guard, path) = scratch();
    let whole = "#{\"t_start\":1.5}\nr,l,t\n-1.5,10,1.25\n-1.5,10,2.25\n";
    for length in 0..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        log(&path, Start::KeepUpTo(2), &[9.0]);
        let kept = whole[..length].matches('\n').count().saturating_sub(2);
        assert_eq!(times(&path), [&[1.25, 2.25][..kept], &[9.0]].concat());
    }
}

#[test]
fn a_file_from_stable_baselines3_continues() {
    let (_guard, path) = scratch();
    let header = "#{\"t_start\": 1.5, \"env_id\": \"None\"}\n";
    fs::write(&path, format!("{header}r,l,t\r\n-1.5,10,0.25\r\n")).unwrap();
    log(&path, Start::Append, &[1.0]);
    assert_eq!(times(&path), [0.25, 1.0]);
    assert!(read(&path).starts_with(header));
}

#[test]
fn a_first_line_that_a_spreadsheet_quoted_or_cut_up_keeps_its_time() {
    for saved in [
        "\u{feff}\"#{\"\"t_start\"\": 1.5}\";;\r\nr;l;t\r\n-1,5;10;0,25\r\n",
        "\"#{\"\"t_start\"\": 1.5\",\" \"\"env_id\"\": null}\",\r\nr,l,t\r\n-1.5,10,0.25",
        "\"#{\"\"env_id\"\":null\",t_start:1.5},\r\nr,l,t\r\n-1.5,10,0.25\r\n",
    ] {
        let (_guard, path) = scratch();
        fs::write(&path, saved).unwrap();
        log(&path, Start::Append, &[1.0]);
        assert_eq!(times(&path), [0.25, 1.0]);
        assert!(read(&path).replace(' ', "").contains("\"t_start\":1.5"), "{saved}");
    }
}

#[cfg(unix)]
#[test]
fn writers_that_share_a_file_lose_nothing() {
    let (_guard, path) = scratch();
    let open = |t_start: f64| {
        MonitorWriter::open_with(&path, &one("t_start", t_start), &[], Start::Overwrite).unwrap()
    };
    let mut first = open(100.0);
    first.write(-1.5, 10, 1.0).and_then(|()| first.flush()).unwrap();
    let mut second = open(105.0);
    second.write(-1.5, 10, 1.0).and_then(|()| second.flush()).unwrap();
    first.write(-1.5, 10, 7.0).unwrap();
    drop((first, second));
    assert_eq!(times(&path), [1.0, 6.0, 7.0]);
    drop(open(200.0));
    assert!(times(&path).is_empty());
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    for (content, reason) in [
        ("# notes", "line 1"),
        ("#{}\nr,l,t,is_success\n", "line 2"),
        ("#{}\nr,l,t\n1,2\n", "line 3"),
        ("#{}\nr,l,t\n1,x,3\n", "line 3"),
        ("#{}\nr,l,t\n1,2\",3\n1,2,3\n", r#"line 3 has "2\"" under "l""#),
    ] {
        assert_refused(content.as_bytes(), reason, |path| {
            MonitorWriter::open(path, None, Start::Append)
        });
    }
}

#[test]
fn extra_columns_keep_their_text_when_a_kill_comes_at_any_byte() {
    let (_guard, path) = scratch();
    let log_note = |seconds, note: &str| {
        let header = one("t_start", 1.5);
        let mut writer =
            MonitorWriter::open_with(&path, &header, &["b,c", "won"], Start::Append).unwrap();
        writer.write_with(-1.5, 10, seconds, &one("b,c", note)).unwrap();
    };
    let head = "#{\"t_start\":1.5}\nr,l,t,\"b,c\",won\n";
    let whole = format!("{head}-1.5,10,1.0,\"a,\"\"b\"\"\nc\",\n");
    log_note(1.0, "a,\"b\"\nc");
    assert_eq!(read(&path), whole);

    for length in 0..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        log_note(2.0, "=1+1");
        let kept = if length == whole.len() { &whole } else { head };
        assert_eq!(read(&path), format!("{kept}-1.5,10,2.0,\"'=1+1\",\n"));
    }
}

#[test]
fn columns_that_do_not_fit_are_refused() {
    let (_guard, path) = scratch();
    let open = |path: &Path, columns: &[&str]| {
        MonitorWriter::open_with(path, &Metrics::default(), columns, Start::Append)
    };
    for columns in [&["t"][..], &["won", "won"]] {
        assert!(matches!(open(&path, columns), Err(Error::Columns(_))));
    }
    assert!(!path.exists());

    let error = open(&path, &["won"]).unwrap().write_with(0.0, 1, 0.0, &one("lost", true));
    assert!(error.unwrap_err().to_string().contains("\"lost\""));
    assert_refused(b"#{}\nr,l,t\n", "is not r,l,t,won", |path| open(path, &["won"]));
}
