//! Fixtures, and altered copies of them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tolman_import::{Error, Imported, import_sb3};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import/fixtures").join(name)
}

pub fn fixture_bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// Imports a recorded model, with its normaliser if it has one.
pub fn import(name: &str) -> Result<Imported, Error> {
    let pickle = fixture(&format!("{name}.pkl"));
    import_sb3(fixture(&format!("{name}.zip")), pickle.exists().then_some(&pickle))
}

pub fn import_bytes(zip: &[u8], pickle: Option<&[u8]>) -> Result<Imported, Error> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, bytes| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    };
    let pickle = pickle.map(|bytes| write("vecnormalize.pkl", bytes));
    import_sb3(write("model.zip", zip), pickle.as_deref())
}

#[track_caller]
pub fn assert_refused(result: Result<Imported, Error>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
}

/// Replaces the first occurrence of some bytes.
#[track_caller]
pub fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..start], new, &bytes[start + old.len()..]].concat()
}

/// The files of a zip, by name.
pub struct Unzipped(pub BTreeMap<String, Vec<u8>>);

impl Unzipped {
    pub fn model(name: &str) -> Self {
        Self::new(&fixture_bytes(&format!("{name}.zip")))
    }

    pub fn new(zip: &[u8]) -> Self {
        let mut zip = ZipArchive::new(Cursor::new(zip)).unwrap();
        let count = zip.len();
        let read = |index| {
            let (mut entry, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
            entry.read_to_end(&mut bytes).unwrap();
            (entry.name().unwrap().into_owned(), bytes)
        };
        Self((0..count).map(read).collect())
    }

    pub fn with(mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.0.insert(name.into(), bytes.into());
        self
    }

    fn data(&self) -> Value {
        serde_json::from_slice(&self.0["data"]).unwrap()
    }

    pub fn with_value(self, key: &str, value: Value) -> Self {
        let mut data = self.data();
        data[key] = value;
        self.with("data", data.to_string())
    }

    pub fn pickle(&self, key: &str) -> Vec<u8> {
        STANDARD.decode(self.data()[key][":serialized:"].as_str().unwrap()).unwrap()
    }

    pub fn with_pickle(self, key: &str, pickle: &[u8]) -> Self {
        self.with_value(key, json!({ ":serialized:": STANDARD.encode(pickle) }))
    }

    pub fn zip(&self) -> Vec<u8> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in &self.0 {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    pub fn import(&self) -> Result<Imported, Error> {
        import_bytes(&self.zip(), None)
    }
}
