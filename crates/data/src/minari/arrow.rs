//! Minari's Arrow format: a folder for each episode, with a row for each observation. In the last
//! row, the other columns are padding.

use std::fs;
use std::io::{self, Cursor};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_ipc::reader::{FileReader, read_footer_length};
use arrow_ipc::root_as_footer;
use arrow_schema::DataType;

use super::episode::{Episode, Key};
use super::stored::Stored;
use super::{Attempt, METADATA};

/// The record batches of one episode.
pub struct Table(Vec<RecordBatch>);

impl Table {
    pub fn open(folder: &Path, id: usize) -> Attempt<Self> {
        let folder = folder.join(id.to_string());
        let list = || fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name())).collect();
        let names: io::Result<Vec<_>> = list();
        let mut names = names.map_err(|error| format!("cannot read its folder: {error}"))?;
        names.retain(|name| name != METADATA && !name.to_string_lossy().starts_with(['.', '_']));
        // `part-2` comes before `part-10`.
        names.sort_by_key(|name| (name.len(), name.clone()));
        let mut batches = Vec::new();
        for name in names {
            let read = read_batches(&folder.join(&name));
            batches.extend(read.map_err(|error| format!("{}: {error}", name.display()))?);
        }
        Ok(Self(batches))
    }
}

fn read_batches(path: &Path) -> Attempt<Vec<RecordBatch>> {
    let bytes = fs::read(path)?;
    // The reader would fill as much memory as a damaged footer claims.
    let cut_short = "it is cut short or damaged";
    let (body, tail) = bytes.split_last_chunk().ok_or(cut_short)?;
    let start = body.len().checked_sub(read_footer_length(*tail)?).ok_or(cut_short)?;
    let footer = root_as_footer(&body[start..]).map_err(|_| cut_short)?;
    let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    let mut lengths = blocks.flat_map(|block| [block.bodyLength(), block.metaDataLength().into()]);
    if !lengths.all(|length| (0..=start as i64).contains(&length)) {
        return Err(cut_short.into());
    }
    Ok(FileReader::try_new(Cursor::new(&bytes), None)?.collect::<Result<_, _>>()?)
}

impl Episode for Table {
    fn steps(&self) -> Attempt<usize> {
        let rows: usize = self.0.iter().map(RecordBatch::num_rows).sum();
        Ok(rows.checked_sub(1).ok_or("it has no rows")?)
    }

    fn array(&self, keys: &[Key<'_>], rows: usize, shape: &[usize]) -> Attempt<Stored> {
        let (mut whole, mut left) = (None, rows);
        for batch in &self.0 {
            let taken = left.min(batch.num_rows());
            left -= taken;
            let part = stored(&find(batch, keys)?.slice(0, taken), shape.iter().product())?;
            match (&mut whole, part) {
                (None, part) => whole = Some(part),
                (Some(Stored::Jpegs(images)), Stored::Jpegs(more)) => images.extend(more),
                (Some(Stored::Numbers(kind, bytes)), Stored::Numbers(same, more))
                    if *kind == same =>
                {
                    bytes.extend(more);
                }
                _ => return Err("its type changes between files".into()),
            }
        }
        Ok(whole.ok_or("it has no rows")?)
    }
}

fn find<'a>(batch: &'a RecordBatch, keys: &[Key<'_>]) -> Attempt<&'a ArrayRef> {
    let mut names = keys.iter().map(|key| match *key {
        Key::Name(name) => name.into(),
        Key::Index(index) => index.to_string(),
    });
    let column = names.next().and_then(|name: String| batch.column_by_name(&name));
    let field = |parent: &'a ArrayRef, name: String| parent.as_struct_opt()?.column_by_name(&name);
    Ok(column.and_then(|column| names.try_fold(column, field)).ok_or("it is missing")?)
}

/// The content of an array that has `width` elements in each row.
fn stored(array: &ArrayRef, width: usize) -> Attempt<Stored> {
    let (elements, found) = match array.as_fixed_size_list_opt() {
        Some(lists) => (lists.values(), lists.value_length() as usize),
        None => (array, 1),
    };
    if array.null_count() + elements.null_count() > 0 {
        return Err("some of its values are missing".into());
    }
    if let Some(images) = array.as_binary_opt::<i32>() {
        return Ok(Stored::Jpegs(images.iter().flatten().map(Vec::from).collect()));
    }
    if found != width {
        return Err(format!("it has {found} numbers in each row, not {width}").into());
    }
    if let Some(flags) = elements.as_boolean_opt() {
        return Ok(Stored::Numbers(DataType::UInt8, flags.values().iter().map(u8::from).collect()));
    }
    let (kind, data) = (elements.data_type(), elements.to_data());
    let size = kind.primitive_width().ok_or_else(|| format!("it holds {kind}, not numbers"))?;
    let bytes = &data.buffers()[0][data.offset() * size..][..data.len() * size];
    Ok(Stored::Numbers(kind.clone(), bytes.into()))
}
