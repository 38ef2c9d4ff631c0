use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use crate::atomic::write_atomically;
use crate::checksum::Hasher;
use crate::format::{MAGIC, VALUE};
use crate::{Element, Error, Format, Reader, Result, archive, encode_value};

/// Large arrays are checksummed and written in pieces that stay in the cache between the two.
const PIECE: usize = 256 * 1024;

/// Writes a file of the given format atomically. `fill` adds its sections.
///
/// A name that ends in `.zip` gets a zip that holds the file. Only a file of the same kind, or an
/// empty one, is replaced.
pub fn save<E: From<Error>>(
    path: impl AsRef<Path>,
    format: Format,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let path = path.as_ref();
    let name = path.display().to_string();
    let failed = |cause| Error::Write { file: name.clone(), cause };
    expect_replaceable(path, Some(format.kind))?;
    write_atomically(path, |out| {
        if !archive::is_asked_for(path) {
            return write(out, name.clone(), format, fill);
        }
        let mut zip = archive::start(out, format.kind).map_err(failed)?;
        write(&mut zip, name.clone(), format, fill)?;
        zip.finish().map_err(|cause| failed(cause.into()))?;
        Ok(())
    })
}

/// Replaces a file with these bytes, or leaves it as it was if anything fails. A Tolman file or a
/// zip is not replaced.
pub fn write_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    let failed = |cause| Error::Write { file: path.display().to_string(), cause };
    expect_replaceable(path, None)?;
    write_atomically(path, |out| out.write_all(bytes).map_err(failed))
}

/// Checks that a file may be written at `path`, so that a program can refuse it before any work.
/// `kind` is that of the format for [`save`], or `None` for [`write_bytes`]. It is an error if the
/// path holds a file that those would not replace.
pub fn expect_replaceable(path: &Path, kind: Option<&str>) -> Result<()> {
    if !path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0) {
        return Ok(());
    }
    let held = match Reader::open(path) {
        Ok(old) if Some(old.kind()) == kind => return Ok(()),
        Ok(old) => format!("a {}", old.kind().escape_debug()),
        Err(Error::Foreign { .. }) if kind.is_none() => return Ok(()),
        Err(Error::Foreign { .. }) => "another program's file".into(),
        Err(Error::Zip { .. }) => "a zip of another program's".into(),
        Err(Error::Damaged { .. }) => "a file of no readable kind".into(),
        Err(error) => return Err(error),
    };
    let reason = format!("it holds {held}; choose another name, or delete it");
    let cause = io::Error::new(io::ErrorKind::AlreadyExists, reason);
    Err(Error::Write { file: path.display().to_string(), cause })
}

/// The bytes that [`save`] would write.
pub fn save_to_bytes<E: From<Error>>(
    format: Format,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<(), E>,
) -> Result<Vec<u8>, E> {
    let mut bytes = Vec::new();
    write(&mut bytes, "the data".into(), format, fill)?;
    Ok(bytes)
}

fn write<E: From<Error>>(
    out: &mut dyn Write,
    file: String,
    format: Format,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut writer = Writer { out, file, checksum: Hasher::new() };
    writer.header(format)?;
    fill(&mut writer)?;
    writer.name("")?;
    Ok(writer.seal()?)
}

/// Appends sections to a file. They are read back in the same order.
pub struct Writer<'a> {
    out: &'a mut dyn Write,
    file: String,
    checksum: Hasher,
}

impl Writer<'_> {
    /// Adds a small structured value. Large arrays belong in [`array`](Self::array).
    pub fn value<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        self.section(name, VALUE, &[&encode_value(value)?[..]])
    }

    /// Adds an array, without copying it.
    pub fn array<T: Element>(&mut self, name: &str, elements: &[T]) -> Result<()> {
        self.array_from_parts(name, &[elements])
    }

    /// Adds one array that lies in several parts, such as the two halves of a circular queue.
    /// The file does not show where they meet.
    pub fn array_from_parts<T: Element>(&mut self, name: &str, parts: &[&[T]]) -> Result<()> {
        self.section(name, T::TYPE, parts)
    }

    fn header(&mut self, format: Format) -> Result<()> {
        self.bytes(&MAGIC)?;
        self.bytes(&format.version.to_le_bytes())?;
        self.name(format.kind)?;
        self.seal()
    }

    fn section<T: Element>(&mut self, name: &str, code: u8, parts: &[&[T]]) -> Result<()> {
        if name.is_empty() {
            return Err(Error::Value("a section needs a name".into()));
        }
        self.name(name)?;
        self.bytes(&[code])?;
        let count: u64 = parts.iter().map(|part| part.len() as u64).sum();
        self.bytes(&count.to_le_bytes())?;
        for part in parts {
            bytemuck::cast_slice(part).chunks(PIECE).try_for_each(|piece| self.bytes(piece))?;
        }
        self.seal()
    }

    fn name(&mut self, name: &str) -> Result<()> {
        let length = u8::try_from(name.len())
            .map_err(|_| Error::Value(format!("the name {name:?} is over 255 bytes long")))?;
        self.bytes(&[length])?;
        self.bytes(name.as_bytes())
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.unsummed(bytes)
    }

    fn seal(&mut self) -> Result<()> {
        self.unsummed(&self.checksum.clone().finalize().to_le_bytes())
    }

    fn unsummed(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(|cause| Error::Write { file: self.file.clone(), cause })
    }
}
