//! Replays what Stable-Baselines3 and other peers did, as the scripts in `scripts/` recorded it, and checks
//! updates that can be worked by hand. These tests live
//! inside the crate because they set weights and batches that its users never handle.

mod fisher;
mod off_policy;
mod offline;
mod on_policy;
mod worked;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use tolman_log::Metrics;
use tolman_nn::Observations;
use tolman_nn::burn::tensor::Device;
use tolman_policy::Stateful;
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Batch, Layout, Space};

fn case<T: DeserializeOwned>(fixture: &str, name: &str) -> T {
    let mut cases: serde_json::Value = serde_json::from_str(fixture).unwrap();
    serde_json::from_value(cases[name].take()).unwrap()
}

fn observations() -> Preparer {
    Preparer::new(&Layout::new(&Space::uniform_box(&[3], -1.0, 1.0)).unwrap(), 1).unwrap()
}

fn actions(name: &str) -> Layout {
    let space = match name {
        "discrete" => Space::discrete(3),
        "multi_discrete" => Space::multi_discrete(&[2, 3]),
        "multi_binary" => Space::multi_binary(&[2]),
        _ => Space::uniform_box(&[2], -1.0, 1.0),
    };
    Layout::new(&space).unwrap()
}

fn batch(layout: &Layout, floats: &[f32]) -> Batch {
    let mut batch = Batch::new(layout, floats.len() / layout.widths().floats);
    batch.planes_mut().floats.copy_from_slice(floats);
    batch
}

fn rows_of(floats: &[f32]) -> Observations {
    Observations::new(&batch(observations().layout(), floats), true, &Device::flex())
}

/// The names of the arrays that the recordings hold, in their order: any memory comes last.
fn recorded_names(model: &mut impl Stateful) -> Vec<String> {
    let mut names = Vec::new();
    model.visit_weights(&mut |name, _, _| names.push(name.to_owned()));
    names.retain(|name| !["log_ent_coef", ".mean", ".var"].iter().any(|end| name.ends_with(end)));
    names.sort_by_key(|name| name.contains(".memory."));
    names
}

fn set_weights(model: &mut impl Stateful, mut weights: &[f32]) {
    for wanted in recorded_names(model) {
        model.visit_weights(&mut |name, _, values| {
            if name == wanted {
                values.copy_from_slice(weights.split_off(..values.len()).unwrap());
            }
        });
    }
    assert!(weights.is_empty(), "the peer's networks have {} more weights", weights.len());
}

fn weights(model: &mut impl Stateful) -> Vec<f32> {
    let mut weights = Vec::new();
    for wanted in recorded_names(model) {
        model.visit_weights(&mut |name, _, values| {
            weights.extend(values.iter().filter(|_| name == wanted))
        });
    }
    weights
}

#[track_caller]
fn assert_close(what: &str, ours: &[f32], theirs: &[f32]) {
    assert_eq!(ours.len(), theirs.len(), "{what}");
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        let tolerance = 1e-5 * theirs.abs().max(1.0);
        assert!(
            (ours - theirs).abs() <= tolerance,
            "{what}[{index}] is {ours}; the peer has {theirs}"
        );
    }
    let gaps = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs());
    println!("{what}: within {:e} of the peer", gaps.fold(0.0, f32::max));
}

#[track_caller]
fn assert_metrics(ours: &Metrics, theirs: &BTreeMap<String, f32>) {
    assert!(theirs.keys().any(|key| key.ends_with("loss")));
    for (key, &theirs) in theirs {
        let ours = ours.get(key).and_then(|value| value.as_f64());
        assert_close(
            key,
            &[ours.unwrap_or_else(|| panic!("{key} is not logged")) as f32],
            &[theirs],
        );
    }
}
