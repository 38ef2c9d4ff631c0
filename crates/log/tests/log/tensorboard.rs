//! The expected bytes were made by the Python classes of TensorBoard 2.22.

use std::fs;
use std::path::{Path, PathBuf};

use prost::Message;
use tolman_log::{EncodedImage, Error, Start, TensorBoardWriter, Writer};

use crate::support::{log_losses, one, scratch};

/// Records with a `loss` of 0.5 at steps 10 and 20.
const RECORDS: [&[u8]; 2] = [
    b"\x11\0\0\0\0\0\0\0\x9dm\xb5.\x10\n*\r\n\x0b\n\x04loss\x15\0\0\0?\x1b\x04\x92h",
    b"\x11\0\0\0\0\0\0\0\x9dm\xb5.\x10\x14*\r\n\x0b\n\x04loss\x15\0\0\0?\xfcSu\xed",
];

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(bytes, optional, tag = "5")]
    summary: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "7")]
    session_log: Option<Vec<u8>>,
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_str().unwrap().contains("tfevents"));
    paths.sort();
    paths
}

/// Every event, in the order in which TensorBoard reads them.
fn events(folder: &Path) -> Vec<Event> {
    let bytes: Vec<u8> = files(folder).iter().flat_map(|path| fs::read(path).unwrap()).collect();
    let mut rest = &bytes[..];
    let mut events = Vec::new();
    while let Some(length) = rest.first_chunk() {
        let end = 12 + u64::from_le_bytes(*length) as usize;
        events.push(Event::decode(&rest[12..end]).unwrap());
        rest = &rest[end + 4..];
    }
    events
}

fn steps(folder: &Path, wanted: fn(&Event) -> bool) -> Vec<i64> {
    events(folder).into_iter().filter(wanted).map(|event| event.step).collect()
}

fn curve(folder: &Path) -> Vec<i64> {
    steps(folder, |event| event.summary.is_some())
}

fn assert_writes(
    write: impl Fn(&mut TensorBoardWriter) -> tolman_log::Result<()>,
    parts: &[&[u8]],
) {
    let (_guard, folder) = scratch();
    let mut writer = TensorBoardWriter::open(&folder, Start::Overwrite).unwrap();
    write(&mut writer).unwrap();
    writer.flush().unwrap();
    let summary = events(&folder).pop().unwrap().summary.unwrap();
    for part in parts {
        let found = summary.windows(part.len()).any(|window| window == *part);
        assert!(found, "{} lacks {}", summary.escape_ascii(), part.escape_ascii());
    }
}

#[test]
fn a_scalar_of_zero_is_still_a_scalar() {
    let expected = b"\n\x0b\n\x04loss\x15\0\0\0\0";
    assert_writes(|writer| writer.write(1, &one("loss", 0.0)), &[expected]);
}

#[test]
fn text_is_neither_markdown_nor_html() {
    let expected = b"\n\x11note/text_summaryB\"\x08\x07B\x1e<pre>*a* &amp; &lt;b&gt;</pre>\
        J\x08\n\x06\n\x04text";
    assert_writes(|writer| writer.write(1, &one("note", "*a* & <b>")), &[expected]);
}

#[test]
fn an_image_is_stored_as_it_was_encoded() {
    let image = EncodedImage { width: 3, height: 2, bytes: b"GIF89a".to_vec() };
    let expected = b"\n\x14\n\x04view\"\x0c\x08\x02\x10\x03\"\x06GIF89a";
    assert_writes(|writer| writer.write_image(1, "view", image.clone()), &[expected]);
}

#[test]
fn hyper_parameters_keep_their_types() {
    let mut hparams = one("a", 0.5);
    hparams.record("b", "relu");
    hparams.record("c", false);
    let parts: [&[u8]; 4] = [
        b"_hparams_/experiment",
        b"\x12\x1f\"\x05\n\x01a \x03\"\x05\n\x01b \x01\"\x05\n\x01c \x02*\x08\n\x06\x12\x04loss",
        b"_hparams_/session_start_info",
        b"\n\x0e\n\x01a\x12\t\x11\0\0\0\0\0\0\xe0?\n\x0b\n\x01b\x12\x06\x1a\x04relu\
            \n\x07\n\x01c\x12\x02 \0",
    ];
    assert_writes(|writer| writer.write_hparams(&hparams, &["loss"]), &parts);
}

#[test]
fn an_infinite_hyper_parameter_is_a_string() {
    let hparams = one("a", f64::INFINITY);
    assert_writes(|writer| writer.write_hparams(&hparams, &[]), &[b"\x1a\x03inf"]);
}

#[test]
fn continuing_a_run_continues_its_curve() {
    for (start, expected, starts) in [
        (Start::Overwrite, vec![40], vec![0]),
        (Start::Append, vec![10, 20, 30, 40], vec![0]),
        (Start::KeepUpTo(20), vec![10, 20, 40], vec![0, 21]),
    ] {
        let (_guard, folder) = scratch();
        log_losses(TensorBoardWriter::open(&folder, start), &[(10, 0.5), (20, 0.5), (30, 0.5)]);
        fs::write(folder.join("run.toml"), "kept").unwrap();
        log_losses(TensorBoardWriter::open(&folder, start), &[(40, 0.5)]);
        assert_eq!(curve(&folder), expected);
        assert_eq!(steps(&folder, |event| event.session_log.is_some()), starts);
        assert!(folder.join("run.toml").exists());
        for path in files(&folder) {
            let name = path.file_name().unwrap().to_str().unwrap();
            name.strip_prefix("events.out.tfevents.").unwrap().parse::<u64>().unwrap();
        }
    }
}

#[test]
fn a_cut_reaches_every_file() {
    let (_guard, folder) = scratch();
    for (last, losses) in [(0, [10, 20]), (20, [30, 40]), (10, [20, 30])] {
        let writer = TensorBoardWriter::open(&folder, Start::KeepUpTo(last));
        log_losses(writer, &losses.map(|step| (step, 0.5)));
    }
    assert_eq!(curve(&folder), [10, 20, 30]);
}

#[test]
fn a_kill_at_any_byte_loses_only_the_torn_record() {
    let whole = RECORDS.concat();
    for length in 0..=whole.len() {
        let (folder, _) = scratch();
        // Another program's file, from a clock that is ahead.
        let path = folder.path().join("events.out.tfevents.9000000000.host.1.0");
        fs::write(&path, &whole[..length]).unwrap();
        log_losses(TensorBoardWriter::open(&folder, Start::KeepUpTo(20)), &[(30, 0.5)]);
        let kept = length / RECORDS[0].len();
        assert_eq!(fs::read(&path).unwrap(), RECORDS[..kept].concat());
        assert_eq!(curve(folder.path()), [&[10, 20][..kept], &[30]].concat());
    }
}

#[test]
fn a_damaged_file_is_left_alone() {
    let (folder, _) = scratch();
    let file = folder.path().join("events.out.tfevents.1");
    let mut damaged = RECORDS.concat();
    damaged[20] ^= 1;
    fs::write(&file, &damaged).unwrap();
    let error = TensorBoardWriter::open(&folder, Start::KeepUpTo(20)).unwrap_err();
    assert!(matches!(error, Error::Malformed { path, .. } if path == file));
    assert_eq!(fs::read(&file).unwrap(), damaged);
}
