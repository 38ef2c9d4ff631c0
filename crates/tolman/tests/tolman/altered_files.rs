//! No file makes a reader panic: not one that is cut or altered, and not one whose checksums were
//! then made to fit.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use tolman::buffers::{BUFFER_FORMAT, ReplayBuffer};
use tolman::policy::{CHECKPOINT_FORMAT, POLICY_FORMAT};
use tolman::prelude::*;
use tolman_store::{Format, Reader};

use crate::golden::{files, load};

/// Loads a file as its kind, and puts it to work.
fn use_file(kind: &str, bytes: &[u8]) -> tolman::Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    match kind {
        "policy" => {
            let policy = Policy::load(file.path())?;
            let obs = Batch::try_new(policy.observation_layout(), 1)?;
            policy.predictor().predict_batch(&obs)?;
            Predictor::stochastic(&policy, 1, 0).predict_batch(&obs)?;
        }
        "checkpoint" => {
            let mut trainer = load(file.path())?;
            (0..4).try_for_each(|_| trainer.step().map(drop))?;
            trainer.agent().stored_episodes()?;
        }
        _ => {
            let mut buffer = ReplayBuffer::load_as(file.path(), ReplayKind::Prioritized)?;
            buffer.sample(1.0, &mut buffer.samples(8))?;
        }
    }
    Ok(())
}

/// A file taken apart, to be put together again with sound checksums.
#[derive(Clone)]
struct Parts(Vec<Vec<u8>>);

impl Parts {
    fn of(bytes: &[u8]) -> Self {
        let (mut parts, mut start, mut length) = (Vec::new(), 0, 13 + usize::from(bytes[12]));
        loop {
            parts.push(bytes[start..][..length].to_vec());
            start += length + 4;
            let Some(&name) = bytes.get(start) else { return Self(parts) };
            length = if name == 0 { 1 } else { payload(&bytes[start..]).end };
        }
    }

    fn sealed(&self) -> Vec<u8> {
        let (mut bytes, mut checksum) = (Vec::new(), crc32fast::Hasher::new());
        for part in &self.0 {
            checksum.update(part);
            bytes.extend([part, &checksum.clone().finalize().to_le_bytes()[..]].concat());
        }
        bytes
    }

    /// Replaces bytes of a MessagePack section, and corrects its length.
    fn splice(&mut self, part: usize, old: Range<usize>, new: &[u8]) {
        let (start, part) = (payload(&self.0[part]).start, &mut self.0[part]);
        part.splice(old, new.iter().copied());
        let length = (part.len() - start) as u64;
        part[start - 8..start].copy_from_slice(&length.to_le_bytes());
    }
}

fn payload(section: &[u8]) -> Range<usize> {
    let start = usize::from(section[0]) + 10;
    let count = u64::from_le_bytes(section[start - 8..start].try_into().unwrap());
    start..start + count as usize * [1, 1, 4, 8, 8, 4, 8][usize::from(section[start - 9])]
}

fn every_file() -> Vec<(&'static str, PathBuf)> {
    let of = |format: Format| files(format).into_iter().map(move |path| (format.kind, path));
    [POLICY_FORMAT, CHECKPOINT_FORMAT, BUFFER_FORMAT].into_iter().flat_map(of).collect()
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_cut_or_altered_file_is_refused((kind, path) in select(every_file()), place: Index, flip in 1..=255u8) {
        let mut bytes = fs::read(path).unwrap();
        let place = place.index(bytes.len());
        prop_assert!(use_file(kind, &bytes[..place]).is_err());
        bytes[place] ^= flip;
        prop_assert!(use_file(kind, &bytes).is_err());
    }

    #[test]
    fn an_altered_file_with_sound_checksums_is_used_or_refused((kind, path) in select(every_file()), part: Index, place: Index, byte: u8) {
        let mut parts = Parts::of(&fs::read(path).unwrap());
        *place.get_mut(part.get_mut(&mut parts.0).as_mut_slice()) = byte;
        let _ = use_file(kind, &parts.sealed());
    }
}

/// MessagePack's 0, −1, 300, 2⁶⁴ − 1 and nil.
const ODD_VALUES: [&[u8]; 5] =
    [&[0], &[0xff], &[0xcd, 1, 44], &[0xcf, 255, 255, 255, 255, 255, 255, 255, 255], &[0xc0]];

#[test]
fn an_odd_number_in_any_field_is_used_or_refused() {
    let (mut panics, mut used, mut refused) = (BTreeSet::new(), 0, 0);
    for (kind, path) in every_file() {
        let whole = Parts::of(&fs::read(&path).unwrap());
        use_file(kind, &whole.sealed()).unwrap();
        for (name, part, place) in small_numbers(&whole) {
            for value in ODD_VALUES {
                let mut parts = whole.clone();
                parts.splice(part, place..place + 1, value);
                match catch_unwind(|| use_file(kind, &parts.sealed()).is_ok()) {
                    Ok(true) => used += 1,
                    Ok(false) => refused += 1,
                    Err(_) => _ = panics.insert(format!("{name} = {value:x?} in a {kind}")),
                }
            }
        }
    }
    assert!(panics.is_empty() && used > 100 && refused > 100, "{panics:?}");
}

/// The places where a name such as `n_steps` is followed by a number below 128.
fn small_numbers(parts: &Parts) -> Vec<(String, usize, usize)> {
    let mut found = Vec::new();
    for (index, part) in parts.0.iter().enumerate().skip(1).filter(|(_, part)| part.len() > 1) {
        // Values, and the bytes that hold the algorithm's settings.
        if part[payload(part).start - 9] <= 1 {
            for start in payload(part).filter(|&start| (0xa1..=0xbf).contains(&part[start])) {
                let end = start + 1 + usize::from(part[start] - 0xa0);
                let is_name =
                    |name: &[u8]| name.iter().all(|&c| c.is_ascii_lowercase() || c == b'_');
                // Work that a setting asks for is done, however much it is.
                let is_work = |name: &[u8]| {
                    [&b"n_epochs"[..], b"gradient_steps", b"n_critic_updates"].contains(&name)
                };
                if part.get(end).is_some_and(|&next| next < 0x80)
                    && is_name(&part[start + 1..end])
                    && !is_work(&part[start + 1..end])
                {
                    found.push((String::from_utf8_lossy(&part[start + 1..end]).into(), index, end));
                }
            }
        }
    }
    found
}

#[test]
fn networks_that_the_file_cannot_fill_are_never_built() {
    for path in files(CHECKPOINT_FORMAT) {
        let mut parts = Parts::of(&fs::read(&path).unwrap());
        let place =
            parts.0[3].windows(10).position(|text| text == b"net_arch\x91\x06").unwrap() + 8;
        // Two layers of 4,096, which even with residual blocks are within the limit on weights.
        parts.splice(3, place..place + 2, &[0x92, 0xcd, 0x10, 0x00, 0xcd, 0x10, 0x00]);
        let error = use_file("checkpoint", &parts.sealed()).unwrap_err().to_string();
        assert!(error.contains("larger than the file"), "{error}");
    }
}

#[test]
fn a_later_version_is_refused_by_its_number() {
    for format in [POLICY_FORMAT, CHECKPOINT_FORMAT, BUFFER_FORMAT] {
        let path: &Path = &files(format)[0];
        let mut parts = Parts::of(&fs::read(path).unwrap());
        parts.0[0][8..12].copy_from_slice(&999u32.to_le_bytes());
        let error = use_file(Reader::open(path).unwrap().kind(), &parts.sealed()).unwrap_err();
        assert!(error.to_string().contains("format version 999"), "{error}");
    }
}
