use tolman_import::import_sb3;

use crate::cases;
use crate::files::{fixture, import};

#[track_caller]
fn assert_one_warning(warnings: &[String], words: &str) {
    assert!(matches!(warnings, [warning] if warning.contains(words)), "{words}: {warnings:?}");
}

#[test]
fn only_changed_spaces_give_warnings() {
    for name in cases::all().keys() {
        let warnings = import(name).unwrap().warnings;
        match name.as_str() {
            "start" => assert_one_warning(&warnings, "start=-1"),
            "integer_actions" => assert_one_warning(&warnings, "does not round"),
            "image" | "odd_image" => assert_one_warning(&warnings, "images of the shape"),
            _ => assert!(warnings.is_empty(), "{name}: {warnings:?}"),
        }
    }
}

#[test]
fn a_missing_normaliser_gives_a_warning() {
    for name in ["dict.zip", "td3_normalized.zip", "v1_ppo_shared.zip", "v1_sac_dict.zip"] {
        assert_one_warning(&import_sb3(fixture(name), None).unwrap().warnings, "VecNormalize");
    }
}

#[test]
fn a_normaliser_for_other_bounds_gives_a_warning() {
    let imported = import_sb3(fixture("td3.zip"), Some(&fixture("td3_normalized.pkl"))).unwrap();
    assert_one_warning(&imported.warnings, "belong together");
}
