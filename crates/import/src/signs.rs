//! Whether a model was trained under `VecNormalize`, which its zip does not record.

use tolman_spaces::{Layout, Leaf, Space};

use crate::algorithm::Family;
use crate::data::Data;
use crate::error::Result;
use crate::numpy::{Array, check_elements};

const ORIGINAL: &str = "_last_original_obs";

pub fn of_vec_normalize(data: &Data, family: Family, observations: &Layout) -> bool {
    // On-policy algorithms keep an original only under `VecNormalize`; the rest always do.
    if family == Family::OnPolicy {
        return data.has(ORIGINAL);
    }
    // These are only hints, so a model that lacks them is still sound.
    let (Ok(seen), Ok(original)) =
        (arrays(data, "_last_obs", observations), arrays(data, ORIGINAL, observations))
    else {
        return false;
    };
    observations.leaves().iter().zip(seen.iter().zip(&original)).any(|(leaf, (seen, original))| {
        seen.dtype != original.dtype
            || (!within_bounds(seen, leaf) && within_bounds(original, leaf))
    })
}

/// Each leaf's array of a batch of observations.
fn arrays(data: &Data, key: &str, layout: &Layout) -> Result<Vec<Array>> {
    let is_dict = matches!(layout.space(), Space::Dict(_));
    let mut elements = 0;
    data.unpickle(key, |batch| {
        let read = |leaf: &Leaf| {
            let array = Array::read(if is_dict { batch.get(&leaf.path)? } else { batch })?;
            // Every field may refer to one large array.
            elements += array.values.len();
            check_elements(elements).map(|()| array)
        };
        layout.leaves().iter().map(read).collect()
    })
}

fn within_bounds(batch: &Array, leaf: &Leaf) -> bool {
    batch.values.iter().zip((0..leaf.range.len()).cycle()).all(|(value, index)| {
        let (low, high) = leaf.bounds(index);
        (low..=high).contains(value)
    })
}
