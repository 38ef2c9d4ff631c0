use std::fs;
use std::path::Path;

use tolman_log::{CsvWriter, Error, Metrics, Start, Writer};

use crate::support::{assert_refused, log_losses, one, read, scratch};

const STEP: &str = "time/total_timesteps";

/// The header and the rows, as an independent parser sees them.
fn parse(path: &Path) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn columns_may_appear_late_and_text_stays_text() {
    let (_guard, path) = scratch();
    let text = "a,\"b\"\r\n\nc";
    let mut writer = CsvWriter::open(&path, Start::Overwrite).unwrap();
    writer.write(1, &one("a", text)).unwrap();
    writer.write(2, &one("b,c", -1.5)).unwrap();
    writer.write(3, &one("d\n\"", true)).unwrap();
    writer.flush().unwrap();
    let expected = [
        [STEP, "a", "b,c", "d\n\""],
        ["1", text, "", ""],
        ["2", "", "-1.5", ""],
        ["3", "", "", "True"],
    ];
    assert_eq!(parse(&path), expected);
}

#[test]
fn values_keep_their_form_through_a_rewrite() {
    let (_guard, path) = scratch();
    let mut metrics = one(STEP, 99_u64);
    metrics.record("a", "1");
    metrics.record("b", 1_i64);
    metrics.record("c", 1.0);
    metrics.record("d", 1e-300);
    metrics.record("e", f64::NAN);
    let mut writer = CsvWriter::open(&path, Start::Overwrite).unwrap();
    writer.write(5, &metrics).unwrap();
    writer.write(6, &Metrics::default()).unwrap();
    writer.write(7, &one("f", false)).unwrap();
    drop(writer);
    let rows = "5,\"1\",1,1.0,1e-300,NaN,\n7,,,,,,False\n";
    assert_eq!(read(&path), format!("{STEP},a,b,c,d,e,f\n{rows}"));
}

#[test]
fn no_text_or_key_is_a_formula() {
    for text in ["=1+1", "+1", "-1", "@a", "\ta", "\ra", "'=a"] {
        let (_guard, path) = scratch();
        // The second writer has to recognise the guarded column.
        for step in [1, 2] {
            let mut writer = CsvWriter::open(&path, Start::Append).unwrap();
            writer.write(step, &one(text, text)).unwrap();
        }
        let guarded = &format!("'{text}")[..];
        assert_eq!(parse(&path), [[STEP, guarded], ["1", guarded], ["2", guarded]]);
    }
}

#[test]
fn each_start_keeps_what_it_says() {
    for (start, kept) in [
        (Start::Overwrite, ""),
        (Start::Append, "1,0.1\n3,0.3\n2,0.2\n"),
        (Start::KeepUpTo(2), "1,0.1\n2,0.2\n"),
        (Start::KeepUpTo(0), ""),
    ] {
        let (_guard, path) = scratch();
        log_losses(CsvWriter::open(&path, start), &[(1, 0.1), (3, 0.3), (2, 0.2)]);
        log_losses(CsvWriter::open(&path, start), &[(4, 0.4)]);
        assert_eq!(read(&path), format!("{STEP},loss\n{kept}4,0.4\n"));
    }
}

#[test]
fn a_kill_at_any_byte_loses_only_the_torn_row() {
    let (_guard, path) = scratch();
    let lines = ["time/total_timesteps,a\n", "10,\"é\n\"\"x\"\n", "20,12.5\n"];
    let whole = lines.concat();
    for length in 0..=whole.len() {
        fs::write(&path, &whole.as_bytes()[..length]).unwrap();
        let mut writer = CsvWriter::open(&path, Start::KeepUpTo(20)).unwrap();
        writer.write(30, &one("a", 1_i64)).unwrap();
        writer.flush().unwrap();
        let kept = (1..=3).map(|count| lines[..count].concat()).rfind(|kept| kept.len() <= length);
        assert_eq!(read(&path), kept.unwrap_or(lines[0].into()) + "30,1\n", "{length}");
    }
}

#[test]
fn a_file_saved_by_a_spreadsheet_continues() {
    for (mark, ending) in [("\u{feff}", "\r\n,,\r\n\r\n"), ("", "")] {
        let (_guard, path) = scratch();
        let saved = format!("{mark}\"loss\",{STEP},b\r\n0.5,1.0,x\r\n0.25,2E+1{ending}");
        fs::write(&path, saved).unwrap();
        log_losses(CsvWriter::open(&path, Start::KeepUpTo(20)), &[(30, 0.125)]);
        let rows = "0.5,1.0,x\n0.25,2E+1,\n0.125,30,\n";
        assert_eq!(read(&path), format!("loss,{STEP},b\n{rows}"));
    }
}

#[test]
fn any_dialect_continues_as_a_plain_file() {
    let utf_16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 6] = [
        format!("sep=;\r\n{STEP}; loss; b\r\n1; 0,5;x, y\r\n20; 1,5E-01;\r\n").into(),
        format!("{STEP};loss;b\r\n1;0,5;x, y\r\n20;1,5E-01;").into(),
        format!("{STEP};loss;b;\n1;0.5;\"x, y\";\n;;;\n20;1.5E-01\n").into(),
        format!("{STEP}\tloss\tb\n1\t0.5\tx, y\n20\t1.5E-01\t\n").into(),
        format!("{STEP},loss,b\r1,0.5,\"x, y\"\r20,1.5E-01,\r").into(),
        utf_16(&format!("{STEP}\tloss\tb\r\n1\t0,5\tx, y\r\n20\t1,5E-01\t\r\n")),
    ];
    for form in forms {
        let (_guard, path) = scratch();
        fs::write(&path, form).unwrap();
        log_losses(CsvWriter::open(&path, Start::KeepUpTo(20)), &[(30, 0.125)]);
        assert_eq!(read(&path), format!("{STEP},loss,b\n1,0.5,\"x, y\"\n20,1.5E-01,\n30,0.125,\n"));
    }
}

#[test]
fn a_quote_inside_a_cell_swallows_no_row() {
    let (_guard, path) = scratch();
    let rows = format!("{STEP},a\n1,5\" disk\n2,3\" disk\n");
    fs::write(&path, &rows).unwrap();
    CsvWriter::open(&path, Start::Append).unwrap();
    assert_eq!(read(&path), rows);
}

#[cfg(target_os = "linux")]
#[test]
fn a_new_column_goes_to_the_folder_where_it_has_been_moved() {
    let (root, _) = scratch();
    let [first, moved] = ["run", "old"].map(|name| root.path().join(name));
    let mut writer = CsvWriter::open(first.join("log"), Start::Overwrite).unwrap();
    fs::rename(&first, &moved).unwrap();
    log_losses(CsvWriter::open(first.join("log"), Start::Overwrite), &[(1, 0.5)]);
    writer.write(2, &one("late", 7_i64)).unwrap();
    drop(writer);
    assert_eq!(read(&first.join("log")), format!("{STEP},loss\n1,0.5\n"));
    assert_eq!(read(&moved.join("log")), format!("{STEP},late\n2,7\n"));
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    let cases: [(&[u8], &str); 7] = [
        (b"some notes", "line 1"),
        (b"steps;a\n1;2\n", "line 1 has no column"),
        (b"time/total_timesteps,a,a\n", "twice"),
        (b"time/total_timesteps,\xff\n", "UTF-8"),
        (b"time/total_timesteps,\"a\n1,2\n", "header"),
        (b"time/total_timesteps,a\n1,2,3\n", "line 2 has more cells"),
        (
            b"time/total_timesteps,a\n1,2\nmean,2\n",
            r#"line 3 has "mean" under "time/total_timesteps""#,
        ),
    ];
    for (content, reason) in cases {
        assert_refused(content, reason, |path| CsvWriter::open(path, Start::KeepUpTo(9)));
    }
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    let (folder, _) = scratch();
    let error = CsvWriter::open(folder.path(), Start::Overwrite).unwrap_err();
    assert!(matches!(error, Error::Io { path, .. } if path == folder.path()));
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link() {
    let (folder, path) = scratch();
    let target = folder.path().join("target");
    std::os::unix::fs::symlink(&target, &path).unwrap();
    log_losses(CsvWriter::open(&path, Start::Append), &[(1, 0.5)]);
    assert_eq!(read(&target), format!("{STEP},loss\n1,0.5\n"));
}
