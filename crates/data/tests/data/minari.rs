//! Data sets that `scripts/record_minari.py` wrote with Minari, and those that Tolman writes.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tolman_data::{Columns, Dataset, DatasetBuilder, Result, load, write_minari};
use tolman_spaces::{Batch, Ending, Plane, Rng, Space};

use crate::{assert_refused, fixture, layout, steps};

const NESTED: [&str; 2] = ["nested-hdf5-v0", "nested-arrow-v0"];

fn open(path: impl AsRef<Path>) -> Result<Dataset> {
    load(path, &Columns::default(), None)
}

/// A copy of a fixture's `data` folder.
fn copy_of(name: &str) -> TempDir {
    fn copy(from: &Path, to: &Path) {
        if from.is_file() {
            fs::copy(from, to).unwrap();
            return;
        }
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    copy(&fixture(name).join("data"), folder.path());
    folder
}

fn open_with(name: &str, key: &str, value: Json) -> Result<Dataset> {
    let copy = copy_of(name);
    let path = copy.path().join("metadata.json");
    let mut metadata: Json = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    metadata[key] = value;
    fs::write(path, metadata.to_string()).unwrap();
    open(&copy)
}

#[test]
fn nested_spaces_are_read_as_minari_reads_them() {
    #[derive(Deserialize)]
    struct Episode {
        observations: Vec<Vec<f64>>,
        actions: Vec<Vec<f64>>,
        rewards: Vec<f32>,
        terminated: bool,
    }
    let observations = Space::dict([
        ("cell", Space::tuple([Space::discrete_from(-1, 4), Space::integers(&[2], -9, 9)])),
        ("doors", Space::new_box(Plane::Bytes, &[2], &[0.0], &[1.0])),
        ("lights", Space::multi_binary(&[3])),
        ("speed", Space::unbounded(&[2])),
        ("view", Space::bytes(&[2, 2, 3])),
    ]);
    let choices = Space::MultiDiscrete { shape: vec![2], counts: vec![2, 3], starts: vec![0, 5] };
    let actions = Space::tuple([Space::uniform_box(&[2], -1.0, 1.0), choices]);
    for name in NESTED {
        let recorded = fs::read(fixture(name).join("expected.json")).unwrap();
        let mut expected = Vec::new();
        for episode in serde_json::from_slice::<Vec<Episode>>(&recorded).unwrap() {
            for (t, &reward) in episode.rewards.iter().enumerate() {
                let ending = Ending::from_flags(episode.terminated, true);
                let ending = ending.filter(|_| t + 1 == episode.rewards.len());
                let [obs, next] = [t, t + 1].map(|t| episode.observations[t].clone());
                expected.push((obs, episode.actions[t].clone(), reward, next, ending));
            }
        }
        let data = open(fixture(name)).unwrap();
        assert_eq!(steps(&data), expected, "{name}");
        assert_eq!(*data.observation_layout().space(), observations);
        assert_eq!(*data.action_layout().space(), actions);
    }
}

#[test]
fn jpeg_images_are_within_a_few_levels_of_minaris() {
    for name in ["images-hdf5-v0", "images-arrow-v0"] {
        let expected = fs::read(fixture(name).join("expected.bin")).unwrap();
        let data = open(fixture(name)).unwrap();
        let step = data.transitions().next().unwrap();
        let pixels = [step.obs.planes().bytes, step.next_obs.planes().bytes].concat();
        assert_eq!(pixels.len(), expected.len());
        let gap = pixels.iter().zip(expected).map(|(own, theirs)| own.abs_diff(theirs)).max();
        assert!(gap <= Some(2), "{name}: {gap:?}");
    }
}

#[test]
fn metadata_that_does_not_fit_is_refused() {
    let pair = |first: Json| {
        let choices = json!({"type": "MultiDiscrete", "nvec": [2, 3], "start": [0, 5]});
        json!(json!({"type": "Tuple", "subspaces": [first, choices]}).to_string())
    };
    let reals = |len: u64, high: f64| {
        pair(json!({"type": "Box", "dtype": "float32", "shape": [len], "low": -1, "high": high}))
    };
    for name in NESTED {
        assert_eq!(open_with(name, "action_space", reals(2, 1.0)).unwrap().steps(), 4);
        for (key, value, expected) in [
            ("total_steps", json!(3), "episode 1: its 1 steps go beyond `total_steps`"),
            ("total_steps", json!(5), "its episodes have 4 steps, but `total_steps` is 5"),
            ("total_steps", json!(u64::MAX), "`total_steps` is 18446744073709551615"),
            ("total_episodes", json!(u64::MAX), "episode 2: "),
            ("data_format", json!("parquet"), "its format is `parquet`"),
            ("action_space", json!(null), "has no `action_space`"),
            ("action_space", pair(json!({"type": "Text", "max_length": 3})), "a Text space"),
            ("action_space", reals(3, 1.0), "episode 0: `actions.0`: "),
            ("action_space", reals(1 << 40, 1.0), "it flattens to more than"),
            ("action_space", reals(2, -0.99), "episode 0: step 0: the action is out of bounds"),
        ] {
            assert_refused(open_with(name, key, value), expected);
        }
    }
}

#[test]
fn damaged_files_are_errors() {
    for (name, file) in
        [("images-hdf5-v0", "main_data.hdf5"), ("images-arrow-v0", "0/part-0.arrow")]
    {
        let copy = copy_of(name);
        let path = copy.path().join(file);
        let bytes = fs::read(&path).unwrap();
        let mut no_image = bytes.clone();
        no_image[bytes.windows(4).position(|four| four == b"\xff\xd8\xff\xe0").unwrap()] = 0;
        for damaged in [&[][..], &bytes[..100], &bytes[..bytes.len() / 2], &no_image] {
            fs::write(&path, damaged).unwrap();
            assert_refused(open(&copy), copy.path().to_str().unwrap());
        }
    }
}

#[test]
fn a_footer_cannot_claim_more_than_its_file_holds() {
    let copy = copy_of(NESTED[1]);
    let path = copy.path().join("0/part-0.arrow");
    let mut bytes = fs::read(&path).unwrap();
    let (body, tail) = bytes.split_last_chunk().unwrap();
    let length = arrow_ipc::reader::read_footer_length(*tail).unwrap();
    let footer = arrow_ipc::root_as_footer(&body[body.len() - length..]).unwrap();
    let block = footer.recordBatches().unwrap().get(0).0;
    let start = bytes.windows(block.len()).rposition(|found| found == block).unwrap();
    // The length of the body comes last.
    bytes[start + 16..][..8].copy_from_slice(&(1i64 << 30).to_le_bytes());
    fs::write(path, bytes).unwrap();
    assert_refused(open(&copy), "episode 0: part-0.arrow: it is cut short or damaged");
}

#[test]
fn what_is_written_is_read_back_exactly() {
    // The images make the first episode several record batches long.
    let observations = layout(Space::dict([
        ("Infinity \"a\"", Space::bytes(&[64, 64, 3])),
        ("count", Space::integers(&[], i64::MIN, i64::MAX)),
        ("grid", Space::multi_binary(&[2, 2])),
    ]));
    let actions = layout(Space::vector(&[f32::NEG_INFINITY, -0.1], &[1e-7, f32::INFINITY]));
    let mut data = DatasetBuilder::new(&observations, &actions, 102).unwrap();
    let mut rng = Rng::new(0);
    for (steps, ending) in [(100, Ending::Truncated), (2, Ending::Terminated)] {
        let (mut obs, mut taken) =
            (Batch::new(&observations, steps + 1), Batch::new(&actions, steps));
        let planes = obs.planes_mut();
        (0..).zip(planes.ints).for_each(|(row, count)| *count = i64::MAX - row);
        (0..).zip(planes.bytes.chunks_mut(64 * 64 * 3 + 4)).for_each(|(row, bytes)| bytes[7] = row);
        (0..steps).for_each(|row| taken.row_mut(row).sample(&mut rng));
        data.add_episode(&obs, &taken, &vec![0.1; steps], ending).unwrap();
    }
    for data in [data.finish().unwrap(), open(fixture(NESTED[0])).unwrap()] {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("new/copy-v0");
        write_minari(&data, &folder).unwrap();
        let copy = open(&folder).unwrap();
        assert_eq!(copy.checksum(), data.checksum());
        assert_eq!(copy.observation_layout(), data.observation_layout());
        assert_eq!(copy.action_layout(), data.action_layout());
        let metadata = fs::read_to_string(folder.join("data/metadata.json")).unwrap();
        assert!(metadata.contains(r#""dataset_id":"copy-v0""#));
        assert_eq!(fs::read_dir(root.path().join("new")).unwrap().count(), 1);
    }
}

#[test]
fn only_an_empty_folder_is_written_to() {
    let (data, folder) = (open(fixture(NESTED[1])).unwrap(), tempfile::tempdir().unwrap());
    write_minari(&data, &folder).unwrap();
    assert_refused(write_minari(&data, &folder), "it exists, and is not an empty folder");
    assert_eq!(open(&folder).unwrap().checksum(), data.checksum());
}
