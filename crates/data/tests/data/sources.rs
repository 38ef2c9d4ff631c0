//! Telling the kinds of source apart.

use std::path::Path;

use serde_json::json;
use tolman_data::{Columns, Error, is_log_or_minari, load};
use tolman_spaces::Space;

use crate::{assert_refused, fixture, layout, load_log, steps};

#[test]
fn tolmans_own_file_is_loaded_whatever_its_name() {
    let data = load_log("episode,obs,action\n0,1,0.5\n0,2,1.5\n", json!({}), None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    data.save(folder.path().join("steps.tolman")).unwrap();
    let bytes = std::fs::read(folder.path().join("steps.tolman")).unwrap();

    let (observations, wide) = (data.observation_layout(), layout(Space::vector(&[0.0], &[2.0])));
    assert_eq!(
        steps(&load_log(&bytes, json!({}), Some([observations, &wide])).unwrap()),
        steps(&data)
    );
    let narrow = layout(Space::vector(&[0.0], &[1.0]));
    assert_refused(load_log(&bytes, json!({}), Some([observations, &narrow])), "out of bounds");
    assert_refused(load_log(&bytes, json!({"reward": "r"}), None), "apply only to a CSV log");
    assert_refused(load_log(&bytes[..bytes.len() / 2], json!({}), None), "damaged");
}

#[test]
fn other_files_are_called_what_they_are() {
    let zip = include_bytes!("../fixtures/arrays.npz");
    for (content, expected) in [
        (&zip[..], "it is a zip archive"),
        (b"\x80\x04\x95\x05\0\0\0", "it is a pickle"),
        (b"\x93NUMPY\x01\0", "it is a NumPy array"),
        (b"o\0b\0s\0", "UTF-16 without a byte-order mark"),
        (b"\n", "it is empty"),
    ] {
        assert_refused(load_log(content, json!({}), None), expected);
    }
    let missing = load(fixture("missing.csv"), &Columns::default(), None);
    assert!(matches!(missing, Err(Error::Read { .. })), "{missing:?}");
    assert_refused(load(fixture(""), &Columns::default(), None), "it has no `data/metadata.json`");
}

#[test]
fn every_path_into_a_minari_data_set_finds_it() {
    for inside in ["", "data", "data/metadata.json", "data/main_data.hdf5"] {
        let path = fixture("nested-hdf5-v0").join(inside);
        assert!(is_log_or_minari(&path));
        assert_eq!(load(&path, &Columns::default(), None).unwrap().steps(), 4);
    }
    assert!(is_log_or_minari(Path::new("LOG.TSV")));
    assert!(!is_log_or_minari(Path::new("steps.tolman")) && !is_log_or_minari(&fixture("")));
    let mut columns = Columns::default();
    columns.single_episode = true;
    assert_refused(load(fixture("nested-hdf5-v0"), &columns, None), "apply only to a CSV log");
}
