use serde_json::json;
use tolman_import::{Error, import_sb3};

use crate::files::{
    Unzipped, assert_refused, fixture, fixture_bytes, import, import_bytes, replaced,
};

#[test]
fn what_cannot_be_converted_is_named() {
    for (name, words) in [
        ("policy", "policy class `OwnPolicy"),
        ("extractor", "feature extractor `OwnExtractor"),
        ("activation", "activation `torch.nn.modules.activation.Softplus`"),
        ("tensor", "unknown tensor `mlp_extractor.policy_net.1."),
        ("squash", "`squash_output` without gSDE"),
    ] {
        let result = import(&format!("refused_{name}"));
        assert!(matches!(result, Err(Error::Unsupported { .. })), "{name}: {result:?}");
        assert_refused(result, words);
    }
}

#[test]
fn unknown_arguments_are_named() {
    let with =
        |arguments| Unzipped::model("v1_ddpg").with_value("policy_kwargs", arguments).import();
    assert_refused(with(json!({ "wobble": 0.5 })), "`wobble`");
    assert!(with(json!({ "wobble": null })).is_ok());

    let noise = |uses_sde| {
        let model = Unzipped::model("v1_ddpg").with_value("use_sde", json!(uses_sde));
        model.with_value("policy_kwargs", json!({ "sde_net_arch": [8] })).import()
    };
    assert_refused(noise(true), "`sde_net_arch`");
    assert!(noise(false).is_ok());
}

#[test]
fn unknown_spaces_are_named() {
    let tuple = b"\x80\x02cgymnasium.spaces.tuple\nTuple\n)\x81.";
    assert_refused(
        Unzipped::model("ppo").with_pickle("observation_space", tuple).import(),
        "the space `Tuple`",
    );
}

#[test]
fn a_pickled_call_is_named_and_not_run() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("made");
    let path = target.to_str().unwrap().as_bytes();
    let call = [b"\x80\x02cos\nmkdir\nX", &(path.len() as u32).to_le_bytes()[..], path, b"\x85R."]
        .concat();
    assert_refused(Unzipped::model("ppo").with_pickle("policy_class", &call).import(), "os.mkdir");
    assert_refused(import_bytes(&fixture_bytes("ppo.zip"), Some(&call)), "os.mkdir");
    assert!(!target.exists());
}

#[test]
fn a_normaliser_must_fit() {
    let result = import_sb3(fixture("ppo.zip"), Some(&fixture("dict.pkl")));
    assert_refused(result, "dict.pkl does not fit the model: it is for Dict(");
    let no_clip =
        replaced(&fixture_bytes("dict.pkl"), &1.2f64.to_be_bytes(), &f64::NAN.to_be_bytes());
    assert_refused(import_bytes(&fixture_bytes("dict.zip"), Some(&no_clip)), "`clip_obs` is NaN");
}

#[test]
fn tensors_must_fit_the_spaces_and_settings() {
    let with_space_of = |name, key| {
        Unzipped::model("ppo").with_pickle(key, &Unzipped::model(name).pickle(key)).import()
    };
    assert_refused(
        with_space_of("image", "observation_space"),
        "has the shape [8, 3], not [8, 20]",
    );
    assert_refused(with_space_of("dqn", "action_space"), "`log_std`");
    let with = |name, key, value| Unzipped::model(name).with_value(key, value).import();
    assert_refused(with("ppo", "use_sde", json!(true)), "`log_std` has the shape [2], not [6, 2]");
    // The tensors say how many quantiles there are.
    let miscounted = with("qrdqn", "policy_kwargs", json!({ "n_quantiles": 0 })).unwrap();
    assert_eq!(miscounted.policy, import("qrdqn").unwrap().policy);
}

#[test]
fn other_files_are_told_apart() {
    assert!(matches!(import("absent"), Err(Error::Read { .. })));
    assert_refused(import_sb3(fixture("dict.pkl"), None), "dict.pkl is damaged, or not from");
    assert_refused(import_sb3(fixture("ppo.zip"), Some(&fixture("ppo.zip"))), "no pickle");
    assert_refused(Unzipped::model("ppo").with("parameter_list", "[]").import(), "TensorFlow");
    assert_refused(Unzipped::model("ppo").with("other/data", "{}").import(), "but has 2");
    let mut model = Unzipped::model("ppo");
    model.0.remove("policy.pth");
    assert_refused(model.import(), "`policy.pth`");
}
