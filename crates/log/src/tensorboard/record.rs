//! The TFRecord framing of an event file: a length, its checksum, the data and its checksum.

use std::io::{self, Read, Write};

use crate::error::malformed;

pub(super) fn write(out: &mut dyn Write, data: &[u8]) -> io::Result<()> {
    for part in [&(data.len() as u64).to_le_bytes(), data] {
        out.write_all(part)?;
        out.write_all(&checksum(part))?;
    }
    Ok(())
}

/// The data of the next record; `None` at the end of the file or at a torn last record.
pub(super) fn read(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    match read_part(input, 8)?.and_then(|length| length.try_into().ok()) {
        Some(length) => read_part(input, u64::from_le_bytes(length)),
        None => Ok(None),
    }
}

fn read_part(input: &mut impl Read, length: u64) -> io::Result<Option<Vec<u8>>> {
    // The buffer grows with what is there, so a wrong length cannot exhaust memory.
    let mut part = Vec::new();
    input.by_ref().take(length).read_to_end(&mut part)?;
    let mut stored = [0; 4];
    match input.read_exact(&mut stored) {
        Ok(()) if stored == checksum(&part) => Ok(Some(part)),
        // After a power cut, a file can end in zeros where its last writes should be.
        Ok(()) if stored[3] == 0 && only_zeros_follow(input)? => Ok(None),
        Ok(()) => Err(malformed("a record does not match its checksum".into())),
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        Err(cause) => Err(cause),
    }
}

fn only_zeros_follow(input: &mut impl Read) -> io::Result<bool> {
    let mut rest = Vec::new();
    input.read_to_end(&mut rest)?;
    Ok(rest.iter().all(|&byte| byte == 0))
}

/// The masked CRC-32C that the format prescribes.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    let crc = crc32c::crc32c(bytes);
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
