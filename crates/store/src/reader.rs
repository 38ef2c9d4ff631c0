use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::checksum::Hasher;
use crate::format::{MAGIC, VALUE, element_size};
use crate::{Element, Error, Format, Result, archive, decode_value};

/// Reads a file's sections in the order they were written, checking each one.
///
/// Call [`check_format`](Self::check_format) first and [`finish`](Self::finish) last.
pub struct Reader<'a> {
    source: Box<dyn Read + 'a>,
    file: String,
    bytes_left: u64,
    checksum: Hasher,
    kind: String,
    version: u32,
    header_intact: bool,
}

impl std::fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reader")
            .field("file", &self.file)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

struct Section {
    name: String,
    code: u8,
    bytes: u64,
}

impl Reader<'static> {
    /// Opens a file, or a zip that holds one, and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let failed = |cause| Error::Read { file: name.clone(), cause };
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        let mut source = BufReader::new(file);
        if !source.fill_buf().map_err(failed)?.starts_with(&archive::MAGIC) {
            return Self::start(Box::new(source), name, length);
        }
        match archive::entry(source.into_inner()) {
            Ok(Some((entry, length))) => Self::start(entry, name, length),
            Ok(None) => Err(Error::Zip { file: name }),
            Err(cause) => Err(Error::Damaged { file: name, reason: format!("as a zip: {cause}") }),
        }
    }
}

impl<'a> Reader<'a> {
    /// Reads the header of a file that is already in memory.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::start(Box::new(bytes), "the data".into(), bytes.len() as u64)
    }

    fn start(source: Box<dyn Read + 'a>, file: String, bytes_left: u64) -> Result<Self> {
        let mut reader = Self {
            source,
            file,
            bytes_left,
            checksum: Hasher::new(),
            kind: String::new(),
            version: 0,
            header_intact: false,
        };
        match if bytes_left < MAGIC.len() as u64 { [0; 8] } else { reader.fixed()? } {
            MAGIC => {}
            start if start.starts_with(&archive::MAGIC) => {
                return Err(Error::Zip { file: reader.file });
            }
            _ => return Err(Error::Foreign { file: reader.file }),
        }
        reader.version = u32::from_le_bytes(reader.fixed()?);
        reader.kind = reader.name()?;
        // Judged in `check_format`, after the version: a later format may use another checksum.
        reader.header_intact = reader.checksum_matches()?;
        Ok(reader)
    }

    /// The kind that the header names.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The format version that the header names.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// How much of the file has not been read.
    pub fn bytes_left(&self) -> u64 {
        self.bytes_left
    }

    /// Checks that the file has one of these kinds, in a version that is not newer.
    pub fn check_format(&self, formats: &[Format]) -> Result<()> {
        let file = self.file.clone();
        match formats.iter().find(|format| format.kind == self.kind) {
            Some(format) if self.version > format.version => {
                Err(Error::Version { file, found: self.version, newest: format.version })
            }
            _ if !self.header_intact => Err(self.damaged("its header fails the checksum")),
            Some(_) if self.version == 0 => Err(self.damaged("format versions start at 1")),
            Some(_) => Ok(()),
            None => {
                let kinds: Vec<_> = formats.iter().map(|format| format.kind).collect();
                let found = self.kind.escape_debug().to_string();
                Err(Error::Kind { file, found, expected: kinds.join(" or ") })
            }
        }
    }

    /// Reads the next section, which must be a value of this name.
    pub fn value<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        let bytes: Vec<u8> = self.payload(name, VALUE)?;
        decode_value(&bytes).map_err(|error| self.damaged(format!("section `{name}`: {error}")))
    }

    /// Like [`value`](Self::value), for a section that changed in format version `since`. In an
    /// earlier file it is read as an `Old`, and migrated.
    pub fn migrated<Old, T>(&mut self, name: &str, since: u32) -> Result<T>
    where
        Old: DeserializeOwned + Into<T>,
        T: DeserializeOwned,
    {
        if self.version < since {
            self.value::<Old>(name).map(Into::into)
        } else {
            self.value(name)
        }
    }

    /// Reads the next section, which must be an array of this name and type.
    pub fn array<T: Element>(&mut self, name: &str) -> Result<Vec<T>> {
        self.payload(name, T::TYPE)
    }

    /// Reads the next array straight into `out`, which it must fill exactly.
    pub fn array_into<T: Element>(&mut self, name: &str, out: &mut [T]) -> Result<()> {
        let count = self.open_section(name, T::TYPE)? / size_of::<T>() as u64;
        if count != out.len() as u64 {
            let needed = out.len();
            return Err(self.damaged(format!("section `{name}` has {count} items, not {needed}")));
        }
        self.fill(bytemuck::cast_slice_mut(out))?;
        self.verify(name)
    }

    /// Checks the sections that were not read, and that the file ends where it should.
    pub fn finish(mut self) -> Result<()> {
        let mut piece = vec![0; 64 * 1024];
        while let Some(mut section) = self.next_section()? {
            while section.bytes > 0 {
                let length = section.bytes.min(piece.len() as u64);
                self.fill(&mut piece[..length as usize])?;
                section.bytes -= length;
            }
            self.verify(&section.name)?;
        }
        self.verify("end")?;
        match self.bytes_left {
            0 => Ok(()),
            extra => Err(self.damaged(format!("{extra} bytes follow its end"))),
        }
    }

    /// An error that blames this file, for content that passes the checksums but makes no sense.
    pub fn damaged(&self, reason: impl Display) -> Error {
        Error::Damaged { file: self.file.clone(), reason: reason.to_string() }
    }

    fn payload<T: Element>(&mut self, name: &str, code: u8) -> Result<Vec<T>> {
        let count = self.open_section(name, code)? / size_of::<T>() as u64;
        let count = usize::try_from(count).map_err(|error| self.damaged(error))?;
        let mut elements = vec![T::zeroed(); count];
        self.fill(bytemuck::cast_slice_mut(&mut elements))?;
        self.verify(name)?;
        Ok(elements)
    }

    /// Returns the payload's size in bytes.
    fn open_section(&mut self, name: &str, code: u8) -> Result<u64> {
        match self.next_section()? {
            Some(section) if section.name == name && section.code == code => Ok(section.bytes),
            _ => Err(self.damaged(format!("section `{name}` is missing"))),
        }
    }

    fn next_section(&mut self) -> Result<Option<Section>> {
        let name = self.name()?;
        if name.is_empty() {
            return Ok(None);
        }
        let [code] = self.fixed()?;
        let count = u64::from_le_bytes(self.fixed()?);
        let size = element_size(code)
            .ok_or_else(|| self.damaged(format!("section {name:?} has the unknown type {code}")))?;
        match count.checked_mul(size).filter(|&bytes| bytes <= self.bytes_left) {
            Some(bytes) => Ok(Some(Section { name, code, bytes })),
            None => Err(self.damaged(format!(
                "section {name:?} claims {count} items, but the file ends after {} more bytes",
                self.bytes_left
            ))),
        }
    }

    fn name(&mut self) -> Result<String> {
        let [length] = self.fixed()?;
        let mut bytes = vec![0; length.into()];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn fill(&mut self, out: &mut [u8]) -> Result<()> {
        self.fill_unsummed(out)?;
        self.checksum.update(out);
        Ok(())
    }

    fn fill_unsummed(&mut self, out: &mut [u8]) -> Result<()> {
        self.bytes_left = (self.bytes_left.checked_sub(out.len() as u64))
            .ok_or_else(|| self.damaged("it is cut short"))?;
        self.source.read_exact(out).map_err(|cause| Error::Read { file: self.file.clone(), cause })
    }

    fn checksum_matches(&mut self) -> Result<bool> {
        let mut stored = [0; 4];
        self.fill_unsummed(&mut stored)?;
        Ok(u32::from_le_bytes(stored) == self.checksum.clone().finalize())
    }

    fn verify(&mut self, name: &str) -> Result<()> {
        if self.checksum_matches()? {
            return Ok(());
        }
        Err(self.damaged(format!("section {name:?} fails its checksum")))
    }
}
