//! Pickled spaces of Gymnasium and `gym`, as SB3's networks understand them.

use std::collections::BTreeMap;

use tolman_spaces::transform::is_channels_last;
use tolman_spaces::{Layout, Leaf, Plane, Space};

use crate::array::{Kind, element_count};
use crate::error::{Fault, Result};
use crate::numpy::{self, Array, check_elements};
use crate::pickle::Object;

const MAX_FIELDS: usize = 1024;

pub struct Observations {
    pub layout: Layout,
    /// The layout's leaves, by index, in the order that SB3 joins their features in.
    order: Vec<usize>,
}

impl Observations {
    pub fn read(object: Object<'_>, warnings: &mut Vec<String>) -> Result<Self> {
        if class(object)? != "Dict" {
            return Ok(Self { layout: layout(&array_space(object, warnings)?)?, order: vec![0] });
        }
        let entries = object.attribute("spaces")?.entries()?;
        if entries.len() > MAX_FIELDS {
            return Err(Fault::TooLarge(format!("a Dict has over {MAX_FIELDS} fields")));
        }
        let mut fields = BTreeMap::new();
        let mut keys = Vec::new();
        let mut features = 0;
        for (key, field) in entries {
            let key = key.text()?;
            let field = array_space(field, warnings)?;
            // Counted as they come, because every field may refer to one large array.
            features += layout(&field)?.features();
            check_elements(features)?;
            if fields.insert(key, field).is_some() {
                return Err(Fault::Damaged(format!("a Dict has the key `{key}` twice")));
            }
            keys.push(key);
        }
        let order = keys.iter().map(|key| fields.range::<&str, _>(..key).count()).collect();
        Ok(Self { layout: layout(&Space::dict(fields))?, order })
    }

    /// For each of Tolman's features, its place among SB3's.
    pub fn feature_places(&self) -> Vec<usize> {
        let leaves = self.layout.leaves();
        let mut starts = vec![0; leaves.len()];
        let mut next = 0;
        for &leaf in &self.order {
            starts[leaf] = next;
            next += leaves[leaf].features;
        }
        let mut places = Vec::new();
        for (leaf, start) in leaves.iter().zip(starts) {
            places.extend((0..leaf.features).map(|feature| start + place_in_leaf(leaf, feature)));
        }
        places
    }
}

/// SB3 flattens an image as it was saved. Tolman transposes one whose channels seem to be last.
fn place_in_leaf(leaf: &Leaf, feature: usize) -> usize {
    if !(leaf.is_image() && is_channels_last(&leaf.shape)) {
        return feature;
    }
    let pixels = leaf.shape[0] * leaf.shape[1];
    let channels = leaf.shape[2];
    feature % pixels * channels + feature / pixels
}

pub fn actions(object: Object<'_>, warnings: &mut Vec<String>) -> Result<Layout> {
    let actions = layout(&array_space(object, warnings)?)?;
    let leaf = &actions.leaves()[0];
    if !matches!(leaf.space, Space::Box(_)) || leaf.plane == Plane::Floats {
        return Ok(actions);
    }
    warnings.push(format!(
        "the actions are {}, but Stable-Baselines3 does not round them, so the policy gives f32",
        leaf.space
    ));
    let (low, high): (Vec<_>, Vec<_>) = (0..leaf.features).map(|index| leaf.bounds(index)).unzip();
    layout(&Space::new_box(Plane::Floats, &leaf.shape, &low, &high))
}

fn layout(space: &Space) -> Result<Layout> {
    let layout = Layout::new(space).map_err(Fault::damaged)?;
    check_elements(layout.features())?;
    Ok(layout)
}

/// The short name of a class of Gymnasium or `gym`; the whole name of any other.
fn class(space: Object<'_>) -> Result<String> {
    let name = space.call()?.0.name();
    let own = name.strip_prefix("gymnasium.spaces.").or(name.strip_prefix("gym.spaces."));
    Ok(own.and_then(|own| own.rsplit('.').next()).unwrap_or(&name).into())
}

fn array_space(space: Object<'_>, warnings: &mut Vec<String>) -> Result<Space> {
    match class(space)?.as_str() {
        "Box" => box_space(space),
        "Discrete" => {
            warn_of_start(space, 1, warnings)?;
            Ok(Space::discrete(numpy::size(space.attribute("n")?)?))
        }
        "MultiDiscrete" => {
            let Array { shape, values, .. } = Array::read(space.attribute("nvec")?)?;
            warn_of_start(space, values.len(), warnings)?;
            let counts = values.into_iter().map(numpy::to_size).collect::<Result<_>>()?;
            Ok(Space::MultiDiscrete { starts: vec![0; element_count(&shape)], shape, counts })
        }
        "MultiBinary" => {
            let shape = space.attribute("_shape").or_else(|_| space.attribute("shape"))?;
            Ok(Space::multi_binary(&numpy::sizes(shape)?))
        }
        "Dict" => Err(Fault::Unsupported("a Dict of actions or within a Dict".into())),
        other => Err(Fault::Unsupported(format!("the space `{other}`"))),
    }
}

fn box_space(space: Object<'_>) -> Result<Space> {
    let low = Array::read(space.attribute("low")?)?;
    let high = Array::read(space.attribute("high")?)?;
    let plane = match (low.dtype.kind, low.dtype.width) {
        (Kind::Float, _) => return Ok(Space::box_of_f64(&low.shape, &low.values, &high.values)),
        (Kind::Unsigned, 1) => Plane::Bytes,
        _ => Plane::Ints,
    };
    Ok(Space::new_box(plane, &low.shape, &low.values, &high.values))
}

/// SB3 counts choices from 0 whatever their space says, and the policy must act as it did.
fn warn_of_start(space: Object<'_>, elements: usize, warnings: &mut Vec<String>) -> Result<()> {
    // Older spaces have no start.
    let Ok(start) = space.attribute("start") else { return Ok(()) };
    let starts = match start.number() {
        Ok(start) => vec![start],
        Err(_) => Array::read(start)?.values,
    };
    if starts.len() != elements {
        return Err(Fault::Damaged(format!("{elements} choices have {} starts", starts.len())));
    }
    if let Some(start) = starts.into_iter().find(|&start| start != 0.0) {
        warnings.push(format!(
            "a space has choices from start={start}, but Stable-Baselines3 ignores that, so the \
             policy's count from 0"
        ));
    }
    Ok(())
}
