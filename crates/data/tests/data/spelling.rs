//! Logs as people and spreadsheets save them.

use serde_json::json;
use tolman_spaces::Ending::Truncated;

use crate::{assert_refused, load_log, steps};

const CLEAN: &str = "episode,obs,action,reward\n0,1.125,-0.5,1234.5\n0,2,0.25,3\n0,3.5,,\n";

#[test]
fn every_spelling_gives_the_same_numbers() {
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        format!("sep=;\r\n{}", german.replace('\n', "\r\n")),
        german.replace("1234", "1.234"),
        german.replace("1234", "1\u{202f}234"),
        format!("\"{}", german.replace(';', "\",\"").replace('\n', "\"\n\""))
            .trim_end_matches('"')
            .into(),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(",2,", ", \"2\"\u{a0},"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n\n,,,\n"),
        CLEAN.replace("reward\n", "reward\n,m,N,points\n"),
        CLEAN.replace('-', "−"),
        CLEAN.trim_end_matches([',', '\n']).into(),
        format!("# {CLEAN}"),
        format!("Trial 7; rig B, by \"Ann\"\nepisode,count,3\n\n# a, b, c, d, e, f\n{CLEAN}"),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let notes =
        b"episode,obs,action,reward,caf\xe9\n0,1.125,-0.5,1234.5,\"a\0\nb\xe9\"\n0,2,0.25,3\n0,3.5";
    let expected = [
        (vec![1.125], vec![-0.5], 1234.5, vec![2.0], None),
        (vec![2.0], vec![0.25], 3.0, vec![3.5], Some(Truncated)),
    ];
    for log in texts.map(String::into_bytes).into_iter().chain([utf16, notes.into()]) {
        let shown = String::from_utf8_lossy(&log);
        let data =
            load_log(&log, json!({}), None).unwrap_or_else(|error| panic!("{shown:?}: {error}"));
        assert_eq!(steps(&data), expected, "{shown:?}");
    }
}

#[test]
fn a_mark_that_may_part_thousands_needs_the_setting() {
    for log in ["episode;obs;action\n0;1,250;0\n", "episode,obs,action\n0,\"1,250\",0\n"] {
        assert_refused(
            load_log(log, json!({}), None),
            "`1,250` in column `obs` may have decimals or",
        );
        for (mark, expected) in [(",", 1.25), (".", 1250.0)] {
            assert_eq!(
                steps(&load_log(log, json!({"decimal": mark}), None).unwrap())[0].0,
                [expected]
            );
        }
    }
}

#[test]
fn rows_that_would_be_misread_are_refused() {
    for (rows, expected) in [
        ("0,1.5,0,\n0,\"2,5\",0,", "line 3: `2,5` in column `obs` has another decimal mark"),
        ("0,1.5,0,\n0,\"2,500\",0,", "line 3: `2,500` in column `obs` may have decimals or"),
        ("0,1 5,0,", "`1 5` in column `obs` is not a number"),
        ("0,1,234,0,ok", "line 2: it has 5 cells, but the header has 4"),
        ("0,1,0,\n0,1,234,0,", "line 3: it has 5 cells, but the header has 4"),
        ("0,1,0,\"6 inches\n0,2,0,ok", "line 2: a quote is not closed"),
    ] {
        assert_refused(
            load_log(format!("episode,obs,action,note\n{rows}"), json!({}), None),
            expected,
        );
    }
}

#[test]
fn lines_are_counted_as_an_editor_counts_them() {
    let log = "title\n\nepisode,obs,action,note\n0,1,0,\"two\nlines\"\n\n\n0,x,0,\n";
    for ending in ["\n", "\r\n", "\r"] {
        assert_refused(load_log(log.replace('\n', ending), json!({}), None), "line 8: `x`");
    }
}
