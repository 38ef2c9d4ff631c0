//! A Tolman file as the one entry of a zip, for the scripts that expect a model to be a zip.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub(crate) const MAGIC: [u8; 4] = *b"PK\x03\x04";
const SUFFIX: &str = ".tolman";

pub(crate) fn is_asked_for(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

/// Begins a zip whose entry is named after `kind`. Weights hardly compress, so it is only stored.
pub(crate) fn start<W: Write + Seek>(out: W, kind: &str) -> io::Result<ZipWriter<W>> {
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let mut zip = ZipWriter::new(out);
    zip.start_file(format!("{kind}{SUFFIX}"), options)?;
    Ok(zip)
}

/// The bytes of the zip's Tolman file and their number, if it has exactly one.
pub(crate) fn entry(file: File) -> io::Result<Option<(Box<dyn Read>, u64)>> {
    let length = file.metadata()?.len();
    let mut zip = ZipArchive::new(BufReader::new(file))?;
    let mut found = Vec::new();
    for index in 0..zip.len() {
        if zip.by_index_raw(index)?.name_raw().ends_with(SUFFIX.as_bytes()) {
            found.push(index);
        }
    }
    let [index] = found[..] else { return Ok(None) };
    let mut entry = zip.by_index(index)?;
    match (entry.compression(), entry.data_start(), entry.size().min(length)) {
        (CompressionMethod::Stored, Some(start), size) => {
            drop(entry);
            let mut source = zip.into_inner();
            source.seek(SeekFrom::Start(start))?;
            Ok(Some((Box::new(source), size)))
        }
        // Another program has packed it again.
        _ => {
            let mut bytes = Vec::new();
            let size = entry.read_to_end(&mut bytes)?;
            Ok(Some((Box::new(Cursor::new(bytes)), size as u64)))
        }
    }
}
