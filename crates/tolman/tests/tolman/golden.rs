//! Files that earlier releases saved still load, act and learn on. `scripts/record_golden.py` made
//! them, and worked out their actions with a reader of its own.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tolman::DataConfig;
use tolman::buffers::{BUFFER_FORMAT, ReplayBuffer};
use tolman::policy::{CHECKPOINT_FORMAT, CnnKind, CnnSpec, EncoderSpec, FieldSpec, POLICY_FORMAT};
use tolman::prelude::*;
use tolman::train::CheckpointHead;
use tolman_store::{Format, Reader};

use crate::cluster::Cluster;

/// The golden files of every version of a format, of which each must have some.
pub fn files(format: Format) -> Vec<PathBuf> {
    let of_version = |version| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{version}"));
        let mut paths: Vec<_> =
            fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        paths.retain(|path| {
            Reader::open(path)
                .is_ok_and(|file| (file.kind(), file.version()) == (format.kind, version))
        });
        assert!(!paths.is_empty(), "version {version} of {} has no golden file", format.kind);
        paths.sort();
        paths
    };
    (1..=format.version).flat_map(of_version).collect()
}

pub fn load(checkpoint: &Path) -> tolman::Result<Trainer> {
    let config = RunConfig::of_checkpoint(&CheckpointHead::read(checkpoint)?)?;
    let envs = config.env.vector(config.n_envs)?;
    let mut trainer = tolman::load_trainer(checkpoint, envs, DeviceKind::Auto)?;
    if trainer.agent().data_checksum().is_some() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/2/data/pendulum.tolman");
        trainer.agent_mut().set_data(&DataConfig::new(path).load(None)?)?;
    }
    Ok(trainer)
}

/// A change to what is written needs a new format version.
#[track_caller]
fn assert_saved_alike(golden: &Path, format: Format, save: impl FnOnce(&Path)) {
    if Reader::open(golden).unwrap().version() == format.version {
        let again = tempfile::NamedTempFile::new().unwrap();
        save(again.path());
        assert!(fs::read(again.path()).unwrap() == fs::read(golden).unwrap(), "{golden:?}");
    }
}

#[derive(Deserialize)]
struct Expected {
    episode: Vec<Vec<f64>>,
    actions: Vec<Vec<f64>>,
}

#[test]
fn policies_and_checkpoints_act_as_they_did() {
    let mut compared = 0;
    for path in [POLICY_FORMAT, CHECKPOINT_FORMAT].into_iter().flat_map(files) {
        let policy = Policy::load(&path).unwrap();
        let (mut predictor, mut obs) =
            (policy.predictor(), Batch::new(policy.observation_layout(), 1));
        let all: toml::Table =
            fs::read_to_string(path.with_file_name("actions.toml")).unwrap().parse().unwrap();
        let Some(expected) = all.get(path.file_prefix().unwrap().to_str().unwrap()) else {
            continue;
        };
        let Expected { episode, actions } = expected.clone().try_into().unwrap();
        for (numbers, expected) in episode.iter().zip(actions) {
            for ((leaf, index), &number) in policy.observation_layout().elements().zip(numbers) {
                obs.row_mut(0).set_element(leaf, index, number);
            }
            let action = predictor.predict(obs.row(0)).unwrap();
            for ((leaf, index), expected) in action.layout().elements().zip(expected) {
                assert!((action.element(leaf, index) - expected).abs() < 1e-5, "{path:?}");
                compared += 1;
            }
        }
    }
    assert!(compared >= 144);
}

#[test]
fn policies_are_written_as_they_were() {
    for path in files(POLICY_FORMAT) {
        assert_saved_alike(&path, POLICY_FORMAT, |again| {
            Policy::load(&path).unwrap().save(again).unwrap()
        });
    }
}

#[test]
fn checkpoints_are_whole_and_learn_on() {
    for path in files(CHECKPOINT_FORMAT) {
        let mut trainer = load(&path).unwrap();
        let config = RunConfig::of_policy(&trainer.policy()).unwrap().unwrap();
        if let Some(workers) = config.workers {
            Cluster::new(move |n_envs| config.env.vector(n_envs).unwrap())
                .serve(&mut trainer, workers);
        }
        assert_saved_alike(&path, CHECKPOINT_FORMAT, |again| trainer.save(again).unwrap());
        assert_eq!((trainer.agent().steps(), trainer.will_restart_episodes()), (44, false));
        let before = trainer.policy().weights_hash();
        (0..20).for_each(|_| _ = trainer.step().unwrap());
        assert_ne!(trainer.policy().weights_hash(), before, "{path:?}");
    }
}

/// `tests/golden/1/continued` holds checkpoints with every order of sections that format 1 has, and
/// what 0.1.0 saved when it went on from each. A misplaced weight or moment would lead elsewhere.
#[test]
fn checkpoints_of_format_1_go_on_as_they_did() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/1/continued");
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let starts: Vec<_> =
        paths.filter(|path| path.to_str().unwrap().ends_with(".before.tolman")).collect();
    assert!(starts.len() >= 10);
    for path in starts {
        let mut theirs =
            load(Path::new(&path.to_str().unwrap().replace(".before.", ".after."))).unwrap();
        let mut ours = load(&path).unwrap();
        let first = ours.agent_mut().weights().unwrap();
        while ours.agent().steps() < theirs.agent().steps() {
            ours.step().unwrap();
        }
        let [ours, theirs] =
            [&mut ours, &mut theirs].map(|trainer| trainer.agent_mut().weights().unwrap());
        let distance = |other: &tolman::train::Weights| {
            let pairs = theirs.values().flatten().zip(other.values().flatten());
            pairs.fold(0f32, |most, (a, b)| most.max((a - b).abs()))
        };
        let (moved, apart) = (distance(&first), distance(&ours));
        assert!(moved > 1e-3 && apart < 1e-5, "{path:?} moved by {moved} and is {apart} apart");
    }
}

#[test]
fn buffers_hold_their_episodes() {
    for path in files(BUFFER_FORMAT) {
        let mut buffer = ReplayBuffer::load(&path).unwrap();
        assert_saved_alike(&path, BUFFER_FORMAT, |again| match buffer.config().kind {
            ReplayKind::Episodic => buffer.save_as_episodes(again).unwrap(),
            _ => buffer.save(again).unwrap(),
        });
        assert_eq!(buffer.episodes().filter(|episode| episode.ending.is_some()).count(), 2);
        let mut batch = buffer.samples(100);
        buffer.sample(1.0, &mut batch).unwrap();
        // CartPole's rewards, and its first law: a position moves by 0.02 of its velocity.
        assert_eq!(batch.rewards, [1.0; 100]);
        for (obs, next) in
            batch.obs.planes().floats.chunks(4).zip(batch.next_obs.planes().floats.chunks(4))
        {
            assert!((next[0] - obs[0] - 0.02 * obs[1]).abs() < 1e-6);
        }
    }
}

/// A golden file with one of these would be large. The names are those of format 1.
#[test]
fn large_encoders_keep_their_names() {
    let text = r#"fields = [
        { cnn = { kind = "nature", image = [4, 84, 84], outputs = 512 } },
        { cnn = { kind = "impala", image = [3, 64, 64], outputs = 256 } },
        "unread",
    ]"#;
    let fields = vec![
        FieldSpec::Cnn(CnnSpec::new(CnnKind::Nature, [4, 84, 84], 512)),
        FieldSpec::Cnn(CnnSpec::new(CnnKind::Impala, [3, 64, 64], 256)),
        FieldSpec::Unread,
    ];
    assert_eq!(toml::from_str::<EncoderSpec>(text).unwrap(), EncoderSpec::Fields(fields));
    let text = "custom = { name = 'own', reads = [true], parameters = 5, outputs = 2 }";
    assert!(
        matches!(toml::from_str(text).unwrap(), EncoderSpec::Custom(own) if own.parameters == 5)
    );
}
