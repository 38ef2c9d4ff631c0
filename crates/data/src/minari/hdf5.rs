//! Minari's HDF5 format: one file, with a group for each episode.

use std::collections::HashMap;
use std::path::Path;

use arrow_schema::DataType;
use hdf5_reader::group::Group;
use hdf5_reader::{Dataset, Datatype, Hdf5File, OpenOptions};

use super::episode::{Episode, Key};
use super::stored::Stored;
use super::{Attempt, MAIN_DATA};

/// The episodes by name, listed once so that no lookup has to search the file.
pub struct File(HashMap<String, Group>);

impl File {
    pub fn open(folder: &Path) -> Attempt<Self> {
        // No chunk is read twice.
        let options = OpenOptions::default().with_chunk_cache_bytes(0);
        let groups =
            Hdf5File::open_with_options(folder.join(MAIN_DATA), options)?.root_group()?.groups()?;
        Ok(Self(groups.into_iter().map(|group| (group.name().into(), group)).collect()))
    }

    pub fn episode(&self, id: usize) -> Attempt<Group> {
        let group = self.0.get(&format!("episode_{id}"));
        Ok(group.ok_or_else(|| format!("it is not in {MAIN_DATA}"))?.clone())
    }
}

impl Episode for Group {
    fn steps(&self) -> Attempt<usize> {
        let steps = *self.dataset("rewards")?.shape().first().ok_or("`rewards` is no list")?;
        Ok(steps.try_into()?)
    }

    fn array(&self, keys: &[Key<'_>], rows: usize, shape: &[usize]) -> Attempt<Stored> {
        let array = find(self, keys)?;
        let found = array.shape();
        let wrong =
            || format!("its shape is {found:?}, not {:?}", [&[rows], shape].concat()).into();
        let Some((_, inner)) = found.split_first().filter(|(first, _)| **first == rows as u64)
        else {
            return Err(wrong());
        };
        if let (Datatype::VarLen { .. }, []) = (array.dtype(), inner) {
            let references = array.read_raw_bytes()?;
            let images = references.chunks_exact(array.vlen_reference_size());
            let images = images.map(|reference| array.resolve_vlen_reference_bytes(reference, 1));
            return Ok(Stored::Jpegs(images.collect::<Result<_, _>>()?));
        }
        let kind = number_type(array.dtype()).ok_or("it does not hold numbers")?;
        // Tasks often give a reward or a choice as an array of one element.
        let wanted = shape.iter().map(|&size| size as u64).filter(|&size| size != 1);
        if inner.iter().copied().filter(|&size| size != 1).eq(wanted) {
            return Ok(Stored::Numbers(kind, array.read_native_bytes()?));
        }
        // Images that all happen to have one length are the rows of a matrix.
        let longest = 4096 + 4 * shape.iter().product::<usize>() as u64;
        match *inner {
            [length]
                if kind == DataType::UInt8 && shape.len() > 1 && (1..longest).contains(&length) =>
            {
                let bytes = array.read_raw_bytes()?;
                Ok(Stored::Jpegs(bytes.chunks(length as usize).map(Vec::from).collect()))
            }
            _ => Err(wrong()),
        }
    }
}

fn find(episode: &Group, keys: &[Key<'_>]) -> Attempt<Dataset> {
    let name = |key: &Key<'_>| match *key {
        Key::Name(name) => name.into(),
        Key::Index(index) => format!("_index_{index}"),
    };
    // A slash in a Dict's key makes a group too.
    let path = keys.iter().map(name).collect::<Vec<String>>().join("/");
    let (groups, last) = path.rsplit_once('/').unwrap_or(("", &path));
    let mut groups = groups.split('/').filter(|name| !name.is_empty());
    Ok(groups.try_fold(episode.clone(), |group, name| group.group(name))?.dataset(last)?)
}

fn number_type(stored: &Datatype) -> Option<DataType> {
    use DataType::{Float16, Float32, Float64, Int8, Int16, Int32, Int64};
    use DataType::{UInt8, UInt16, UInt32, UInt64};
    let (size, types) = match *stored {
        // h5py keeps booleans as an enumeration.
        Datatype::Enum { ref base, .. } => return number_type(base),
        Datatype::FixedPoint { size, signed: true, .. } => (size, vec![Int8, Int16, Int32, Int64]),
        Datatype::FixedPoint { size, .. } => (size, vec![UInt8, UInt16, UInt32, UInt64]),
        Datatype::FloatingPoint { size, .. } => (size, vec![Float16, Float32, Float64]),
        _ => return None,
    };
    types.into_iter().find(|kind| kind.primitive_width() == Some(size.into()))
}
