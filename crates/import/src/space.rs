//! Pickled spaces of Gymnasium and `gym`, as SB3's networks understand them.

use std::collections::BTreeMap;

use tolman_spaces::transform::is_channels_last;
use tolman_spaces::{ACTION_MASK, Layout, Leaf, Plane, Space};

use crate::array::{Kind, element_count};
use crate::error::{Fault, Result};
use crate::numpy::{self, Array, check_elements};
use crate::pickle::Object;

const MAX_FIELDS: usize = 1024;
/// The key of the environment's own observation, beside its action mask.
const OBSERVATION: &str = "observation";

#[derive(Clone, Debug)]
pub struct Observations {
    pub layout: Layout,
    /// The layout's fields, by index, in the order that SB3 joins their features in.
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

    /// For a layout of ours, whose fields SB3 would join in the order of `keys`.
    pub fn in_order(layout: Layout, keys: &[String]) -> Self {
        let mut own = Self { layout, order: Vec::new() };
        let mut order = Vec::from_iter(0..own.fields().len());
        order.sort_by_key(|&field| keys.iter().position(|key| key == own.key(field)));
        own.order = order;
        own
    }

    /// All leaves but an action mask.
    pub fn fields(&self) -> Vec<&Leaf> {
        self.layout.leaves().iter().filter(|leaf| !leaf.is_action_mask()).collect()
    }

    /// A field's key in the environment's own observation, which lies beside any mask.
    pub fn key(&self, field: usize) -> &str {
        let path = &self.fields()[field].path;
        let is_masked = self.layout.leaves().iter().any(Leaf::is_action_mask);
        let inner = path.strip_prefix(OBSERVATION).filter(|_| is_masked);
        inner.map_or(path, |inner| inner.trim_start_matches('.'))
    }

    /// The fields' keys, in SB3's order.
    pub fn keys(&self) -> Vec<&str> {
        self.order.iter().map(|&field| self.key(field)).collect()
    }

    /// The fields that a CNN would read: images, or without any, planes of numbers.
    pub fn images(&self) -> Vec<usize> {
        let fields = self.fields();
        let has_image = fields.iter().any(|leaf| leaf.is_image());
        let is_read = |leaf: &Leaf| match has_image {
            true => leaf.is_image(),
            false => {
                leaf.shape.len() == 3 && leaf.choices(0).is_none() && !is_channels_last(&leaf.shape)
            }
        };
        (0..fields.len()).filter(|&field| is_read(fields[field])).collect()
    }

    /// For each of Tolman's features, its place among SB3's. `encoded` gives the number of features
    /// of a field that goes through a CNN.
    pub fn feature_places(&self, encoded: impl Fn(usize) -> Option<usize>) -> Vec<usize> {
        let fields = self.fields();
        let mut places = vec![Vec::new(); fields.len()];
        let mut start = 0;
        for &field in &self.order {
            let leaf = fields[field];
            places[field] = match encoded(field) {
                Some(features) => (start..start + features).collect(),
                None => {
                    (0..leaf.features).map(|feature| start + place_in_leaf(leaf, feature)).collect()
                }
            };
            start += places[field].len();
        }
        places.concat()
    }

    /// The layout of the environment's own observations.
    pub fn without_mask(&self) -> Result<Layout> {
        match self.layout.space() {
            Space::Dict(fields) if fields.keys().eq([ACTION_MASK, OBSERVATION]) => {
                layout(&fields[OBSERVATION])
            }
            _ => Ok(self.layout.clone()),
        }
    }

    /// The layout of a model that also takes masks of `width` entries.
    pub fn with_mask(&self, width: usize) -> Result<Layout> {
        let own = self.layout.space().clone();
        layout(&Space::dict([(ACTION_MASK, Space::multi_binary(&[width])), (OBSERVATION, own)]))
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
