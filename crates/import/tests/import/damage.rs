//! Cut and altered files. Parts are also altered inside a sound zip, past its checksums.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use tolman_import::{Error, Imported};
use tolman_policy::Policy;

use crate::files::{Unzipped, fixture_bytes, import, import_bytes};

/// Imports a model after a change to one of its parts.
fn import_changed(part: usize, change: impl Fn(&[u8]) -> Vec<u8>) -> Result<Imported, Error> {
    let file = |name, file: &str| {
        let model = Unzipped::model(name);
        let changed = change(&model.0[file]);
        model.with(file, changed).import()
    };
    let pickle = |name, key| {
        let model = Unzipped::model(name);
        let changed = change(&model.pickle(key));
        model.with_pickle(key, &changed).import()
    };
    match part {
        0 => file("sac_sde", "data"),
        1 => file("qrdqn", "policy.pth"),
        // The legacy format, which has no checksums of its own.
        2 => file("v1_a2c_sde", "policy.pth"),
        3 => pickle("dict", "observation_space"),
        4 => pickle("a2c", "action_space"),
        5 => pickle("sac", "policy_kwargs"),
        6 => pickle("td3", "policy_class"),
        _ => import_bytes(&fixture_bytes("dict.zip"), Some(&change(&fixture_bytes("dict.pkl")))),
    }
}

fn altered(bytes: &[u8], changes: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
    bytes
}

fn changes() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec(any::<(Index, u8)>(), 1..4)
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_cut_zip_is_an_error(end: Index) {
        let zip = fixture_bytes("dict.zip");
        prop_assert!(import_bytes(&zip[..end.index(zip.len())], None).is_err());
    }

    #[test]
    fn a_cut_part_is_an_error(part in 0..8usize, end: Index) {
        let cut = |bytes: &[u8]| bytes[..end.index(bytes.len())].to_vec();
        prop_assert!(import_changed(part, cut).is_err());
    }

    #[test]
    fn an_altered_zip_never_gives_another_network(changes in changes()) {
        if let Ok(imported) = import_bytes(&altered(&fixture_bytes("sac.zip"), &changes), None) {
            let whole = import("sac").unwrap();
            prop_assert_eq!(imported.policy.network(), whole.policy.network());
        }
    }

    #[test]
    fn an_altered_part_gives_an_error_or_a_sound_policy(part in 0..8usize, changes in changes()) {
        match import_changed(part, |bytes| altered(bytes, &changes)) {
            Ok(Imported { policy, .. }) => {
                let folder = tempfile::tempdir().unwrap();
                policy.save(folder.path().join("policy")).unwrap();
                prop_assert_eq!(Policy::load(folder.path().join("policy")).unwrap(), policy);
            }
            Err(error) => {
                let message = error.to_string();
                prop_assert!(message.contains("model.zip") || message.contains("vecnormalize.pkl"));
                prop_assert!(!message.contains(char::is_control));
            }
        }
    }
}
