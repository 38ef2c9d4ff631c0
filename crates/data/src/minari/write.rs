//! Writes Minari's Arrow format.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::{ArrowPrimitiveType, Float32Type, Int8Type, Int64Type, UInt8Type};
use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, Float64Array, PrimitiveArray, RecordBatch,
    StructArray,
};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, Field};
use serde_json::json;
use tolman_buffers::{Dataset, Transition};
use tolman_spaces::{Batch, Ending, Layout, Leaf, Plane, Space, Value};

use super::{METADATA, spaces};
use crate::{Error, Result};

/// The release whose format this is. Minari refuses releases that it does not know.
const MINARI_VERSION: &str = "0.6.0";
/// A long episode is written in record batches of about this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// Writes a Minari data set in the Arrow format, with images as they are and not as JPEG.
///
/// The folder's name becomes the data set's id. The folder must be empty or not exist, and it
/// appears only when it is complete.
pub fn write_minari(data: &Dataset, folder: impl AsRef<Path>) -> Result<()> {
    let given = folder.as_ref();
    let failed = |cause| Error::write(given, cause);
    let folder = given.canonicalize().or_else(|_| std::path::absolute(given)).map_err(failed)?;
    let is_empty = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
    if folder.exists() && !is_empty {
        return Err(Error::invalid(given, "it exists, and is not an empty folder"));
    }
    let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else {
        return Err(Error::invalid(given, "it has no name to give to the data set"));
    };
    let write = || {
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        let draft = scratch.path().join(name);
        write_data(data, &draft.join("data"), &name.to_string_lossy())?;
        // Only Unix renames onto an empty folder.
        if is_empty {
            fs::remove_dir(&folder)?;
        }
        fs::rename(draft, &folder)
    };
    write().map_err(failed)
}

fn write_data(data: &Dataset, folder: &Path, id: &str) -> io::Result<()> {
    let no_action = Batch::new(data.action_layout(), 1);
    let row_bytes = data.observation_layout().widths().size_in_bytes()
        + data.action_layout().widths().size_in_bytes();
    let (mut steps, mut bytes) = (data.transitions(), 0);
    for (index, episode) in data.episodes().enumerate() {
        let folder = folder.join(index.to_string());
        fs::create_dir_all(&folder)?;
        let rows = steps.by_ref().take(episode.length).flat_map(|step| {
            let (obs, action) = (step.next_obs, no_action.row(0));
            let last = Transition { obs, action, reward: 0.0, next_obs: obs, ending: None };
            let last = step.ending.map(|_| last);
            std::iter::once(step).chain(last)
        });
        let path = folder.join("part-0.arrow");
        write_rows(data, &path, rows, BATCH_BYTES.div_ceil(row_bytes)).map_err(
            |error| match error {
                ArrowError::IoError(_, cause) => cause,
                other => io::Error::other(other),
            },
        )?;
        bytes += fs::metadata(path)?.len();
        let metadata = json!({ "id": index, "total_steps": episode.length });
        fs::write(folder.join(METADATA), metadata.to_string())?;
    }
    let metadata = json!({
        "dataset_id": id,
        "minari_version": MINARI_VERSION,
        "data_format": "arrow",
        "jpeg_encoding": false,
        "total_episodes": data.episodes().count(),
        "total_steps": data.steps(),
        "dataset_size": (bytes as f64 / 1e5).round() / 10.0,
        "observation_space": spaces::write(data.observation_layout()),
        "action_space": spaces::write(data.action_layout()),
    });
    fs::write(folder.join(METADATA), metadata.to_string())
}

fn write_rows<'a>(
    data: &Dataset,
    path: &Path,
    mut rows: impl Iterator<Item = Transition<'a>>,
    batch_rows: usize,
) -> Result<(), ArrowError> {
    let mut next_batch = || record_batch(data, &Vec::from_iter(rows.by_ref().take(batch_rows)));
    let mut batch = next_batch()?;
    let mut writer = FileWriter::try_new(BufWriter::new(File::create(path)?), &batch.schema())?;
    while batch.num_rows() > 0 {
        writer.write(&batch)?;
        batch = next_batch()?;
    }
    Ok(writer.into_inner()?.flush()?)
}

fn record_batch(data: &Dataset, rows: &[Transition<'_>]) -> Result<RecordBatch, ArrowError> {
    let column = |layout: &Layout, values: Vec<Value<'_>>| {
        array(layout.space(), &mut layout.leaves().iter(), &values)
    };
    let flags = |ending| -> ArrayRef {
        Arc::new(BooleanArray::from(Vec::from_iter(
            rows.iter().map(|row| row.ending == Some(ending)),
        )))
    };
    let rewards = Float64Array::from_iter_values(rows.iter().map(|row| row.reward.into()));
    RecordBatch::try_from_iter([
        (
            "observations",
            column(data.observation_layout(), rows.iter().map(|row| row.obs).collect())?,
        ),
        ("actions", column(data.action_layout(), rows.iter().map(|row| row.action).collect())?),
        ("rewards", Arc::new(rewards)),
        ("terminations", flags(Ending::Terminated)),
        ("truncations", flags(Ending::Truncated)),
    ])
}

fn array(
    space: &Space,
    leaves: &mut std::slice::Iter<'_, Leaf>,
    values: &[Value<'_>],
) -> Result<ArrayRef, ArrowError> {
    let fields: Vec<(String, &Space)> = match space {
        Space::Dict(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Space::Tuple(fields) => (0..).map(|index: usize| index.to_string()).zip(fields).collect(),
        _ => return leaf_array(leaves.next().expect("a layout has a leaf for each array"), values),
    };
    let columns = fields.iter().map(|(key, field)| Ok((&key[..], array(field, leaves, values)?)));
    Ok(Arc::new(StructArray::try_from(columns.collect::<Result<Vec<_>, ArrowError>>()?)?))
}

fn leaf_array(leaf: &Leaf, values: &[Value<'_>]) -> Result<ArrayRef, ArrowError> {
    fn numbers<T: ArrowPrimitiveType>(elements: impl Iterator<Item = T::Native>) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::from_iter_values(elements))
    }
    let (rows, range) = (values.iter().map(Value::planes), || leaf.range.clone());
    let elements = match (leaf.plane, &leaf.space) {
        (Plane::Floats, _) => {
            numbers::<Float32Type>(rows.flat_map(|row| &row.floats[range()]).copied())
        }
        (Plane::Ints, _) => numbers::<Int64Type>(rows.flat_map(|row| &row.ints[range()]).copied()),
        (Plane::Bytes, Space::MultiBinary { .. }) => {
            numbers::<Int8Type>(rows.flat_map(|row| &row.bytes[range()]).map(|&bit| bit as i8))
        }
        (Plane::Bytes, _) => {
            numbers::<UInt8Type>(rows.flat_map(|row| &row.bytes[range()]).copied())
        }
    };
    if let Space::Discrete { .. } = leaf.space {
        return Ok(elements);
    }
    let item = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(FixedSizeListArray::try_new(item, leaf.range.len() as i32, elements, None)?))
}
