//! Saving, loading and refusing files.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_store::{Error, Format, Reader, Result, save, try_lock};

const FORMAT: Format = Format { kind: "test", version: 3 };

fn write(path: &Path, format: Format, title: &str, numbers: &[f32]) {
    save(path, format, |file| {
        file.array("numbers", numbers)?;
        file.value("title", title)
    })
    .unwrap();
}

fn bytes_of(format: Format, title: &str, numbers: &[f32]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("file"), format, title, numbers);
    fs::read(folder.path().join("file")).unwrap()
}

fn sample() -> Vec<u8> {
    bytes_of(FORMAT, "title", &[1.0, 2.0, 3.0])
}

fn read(bytes: &[u8]) -> Result<(Vec<f32>, String)> {
    let mut file = Reader::from_bytes(bytes)?;
    file.check_format(&[FORMAT])?;
    let content = (file.array("numbers")?, file.value("title")?);
    file.finish()?;
    Ok(content)
}

fn complaint(bytes: &[u8]) -> String {
    read(bytes).unwrap_err().to_string()
}

#[test]
fn an_array_in_parts_is_saved_as_if_it_were_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    save(&path, FORMAT, |file| {
        file.array_from_parts("numbers", &[&[1.0f32], &[], &[2.0, 3.0]])?;
        file.value("title", "title")
    })
    .unwrap();
    assert_eq!(fs::read(path).unwrap(), sample());
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn content_comes_back(title: String, numbers in prop::collection::vec(-1e30f32..1e30, 0..300)) {
        prop_assert_eq!(read(&bytes_of(FORMAT, &title, &numbers)).unwrap(), (numbers, title));
    }
}

#[test]
fn every_cut_and_every_flipped_bit_is_an_error() {
    let whole = sample();
    for position in 0..whole.len() {
        assert!(read(&whole[..position]).is_err(), "cut at {position}");
        for bit in 0..8 {
            let mut altered = whole.clone();
            altered[position] ^= 1 << bit;
            assert!(read(&altered).is_err(), "byte {position}, bit {bit}");
            let unread = Reader::from_bytes(&altered)
                .and_then(|file| file.check_format(&[FORMAT]).and_then(|()| file.finish()));
            assert!(unread.is_err(), "unread byte {position}, bit {bit}");
        }
    }
    assert!(complaint(&[whole, vec![0]].concat()).contains("follow its end"));
}

#[test]
fn a_huge_count_is_refused_before_allocating() {
    let mut bytes = sample();
    let count = bytes.windows(7).position(|name| name == b"numbers").unwrap() + 8;
    bytes[count..count + 8].copy_from_slice(&(1u64 << 60).to_le_bytes());
    assert!(complaint(&bytes).contains("claims 1152921504606846976 items"));
}

#[test]
fn versions_and_kinds_are_named() {
    let newer = complaint(&bytes_of(Format { version: 999, ..FORMAT }, "", &[]));
    assert!(newer.contains("version 999") && newer.contains("up to 3"), "{newer}");
    assert!(read(&bytes_of(Format { version: 1, ..FORMAT }, "", &[])).is_ok());

    let other = complaint(&bytes_of(Format { kind: "other", version: 1 }, "", &[]));
    assert!(other.contains("other file") && other.contains("test file"), "{other}");
    assert!(complaint(b"PK\x03\x04 some zip archive").contains("not a Tolman file"));
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    write(&path, FORMAT, "old", &[1.0]);
    let result = save(&path, FORMAT, |file| {
        file.array("numbers", &vec![0.0f32; 100_000])?;
        Err(Error::Value("stopped".into()))
    });
    assert!(result.is_err());
    assert_eq!(read(&fs::read(&path).unwrap()).unwrap(), (vec![1.0], "old".into()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_save_clears_away_the_leftovers_of_killed_saves_and_spares_those_of_live_ones() {
    let folder = tempfile::tempdir().unwrap();
    let [dead, outer, inner] =
        [".0.tolman-partial", "outer", "inner"].map(|name| folder.path().join(name));
    fs::write(dead, "half").unwrap();
    save(&outer, FORMAT, |file| {
        write(&inner, FORMAT, "new", &[]);
        file.value("title", "whole")
    })
    .unwrap();
    let mut names: Vec<_> =
        fs::read_dir(folder.path()).unwrap().map(|e| e.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["inner", "outer"]);
}

#[test]
fn a_zip_holds_the_same_bytes_and_opens_alike() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.zip");
    write(&path, FORMAT, "title", &[1.0, 2.0, 3.0]);
    let mut zip = zip::ZipArchive::new(fs::File::open(&path).unwrap()).unwrap();
    let mut bytes = Vec::new();
    std::io::copy(&mut zip.by_name("test.tolman").unwrap(), &mut bytes).unwrap();
    assert_eq!(bytes, sample());

    let mut file = Reader::open(&path).unwrap();
    assert_eq!(file.array::<f32>("numbers").unwrap(), [1.0, 2.0, 3.0]);
    file.finish().unwrap();
}

#[test]
fn no_save_replaces_another_kind_of_file() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, notes, zip] = ["ours", "notes", "model.zip"].map(|name| folder.path().join(name));
    write(&ours, Format { kind: "other", version: 1 }, "", &[]);
    fs::write(&notes, "a year of notes").unwrap();
    let mut foreign = zip::ZipWriter::new(fs::File::create(&zip).unwrap());
    foreign.start_file("policy.pth", zip::write::SimpleFileOptions::default()).unwrap();
    foreign.finish().unwrap();
    for path in [&ours, &notes, &zip] {
        let before = fs::read(path).unwrap();
        let error = save(path, FORMAT, |file| file.value("title", "new")).unwrap_err();
        assert!(error.to_string().contains("it holds"), "{error}");
        assert!(path == &notes || tolman_store::write_bytes(path, b"new").is_err());
        assert_eq!(fs::read(path).unwrap(), before);
    }
}

#[test]
fn an_array_must_fit_its_place() {
    let bytes = sample();
    let error = Reader::from_bytes(&bytes).unwrap().array_into("numbers", &mut [0f32; 2]);
    assert!(error.unwrap_err().to_string().contains("3 items, not 2"));
}

#[test]
fn a_section_of_an_earlier_version_is_migrated() {
    let read = |version, write: fn(&mut tolman_store::Writer<'_>) -> Result<()>| {
        let bytes = tolman_store::save_to_bytes(Format { kind: "scores", version }, write)?;
        let mut file = Reader::from_bytes(&bytes)?;
        file.check_format(&[Format { kind: "scores", version: 2 }])?;
        // A single score became a list of them.
        file.migrated::<[u8; 1], Vec<u8>>("scores", 2)
    };
    assert_eq!(read(1, |file| file.value("scores", &[7])).unwrap(), [7]);
    assert_eq!(read(2, |file| file.value("scores", &[7, 8])).unwrap(), [7, 8]);
    assert!(read(1, |file| file.value("scores", &[7, 8])).is_err());
    assert!(read(0, |file| file.value("scores", &[7])).is_err());
}

#[cfg(unix)]
#[test]
fn a_save_goes_through_a_link_and_keeps_permissions_and_spares_special_files() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [file, link, socket] = ["file", "link", "socket"].map(|name| folder.path().join(name));
    std::fs::write(&file, "old").unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    tolman_store::write_bytes(&link, b"new").unwrap();
    assert!(link.is_symlink() && std::fs::read(&file).unwrap() == b"new");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let error = tolman_store::write_bytes(&socket, b"new").unwrap_err();
    assert!(error.to_string().contains("not a regular file"));
}

#[test]
fn a_new_file_has_the_permissions_of_any_other() {
    let folder = tempfile::tempdir().unwrap();
    let [saved, plain] = ["saved", "plain"].map(|name| folder.path().join(name));
    write(&saved, FORMAT, "title", &[]);
    fs::write(&plain, "").unwrap();
    assert_eq!(saved.metadata().unwrap().permissions(), plain.metadata().unwrap().permissions());
}

#[test]
fn a_lock_has_one_holder_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| fs::File::create(folder.path().join("lock")).unwrap());
    assert!(try_lock(&first).unwrap() && !try_lock(&second).unwrap());
    drop(first);
    assert!(try_lock(&second).unwrap());
}

#[cfg(windows)]
#[test]
fn a_save_waits_for_a_reader_that_holds_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    write(&path, FORMAT, "old", &[]);
    let mut options = fs::File::options();
    // Others may read and write, but not delete.
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 3);
    let held = options.read(true).open(&path).unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        drop(held);
    });
    write(&path, FORMAT, "new", &[]);
    assert_eq!(read(&fs::read(&path).unwrap()).unwrap().1, "new");
}
