use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::space::element_count;
use crate::{BoxSpace, Error, Plane, Result, Space, Widths};

/// The most numbers that one value may flatten to. Up to here, an `f32` holds any choice's index.
const MAX_FEATURES: usize = 1 << 24;
const MAX_NESTING: usize = 32;
/// Bounds pass through `f64`, which holds every integer up to here.
const MAX_START: u64 = 1 << 52;

/// The key under which a Dict observation holds its action mask, as a MultiBinary or a Box of one
/// axis. Policies obey it, and their networks do not read it.
pub const ACTION_MASK: &str = "action_mask";

/// The key under which a Dict observation says which of several tasks is played, as a Discrete.
pub const TASK: &str = "task";

/// The key under which a Dict holds the items of a sequence, padded to a greatest length. They are
/// never normalised, since statistics for each place would make their order matter.
pub const SEQUENCE_ITEMS: &str = "sequence_items";

/// The key beside [`SEQUENCE_ITEMS`] with a MultiBinary that says which of them are present.
pub const SEQUENCE_MASK: &str = "sequence_mask";

/// A checked [`Space`], with the place of each of its fields in the flat planes. Cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Space", into = "Space")]
pub struct Layout(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    space: Space,
    root: Node,
    leaves: Vec<Leaf>,
    widths: Widths,
}

/// The whole space or one of its fields.
#[derive(Debug)]
pub(crate) struct Node {
    pub path: String,
    /// Empty for a leaf.
    pub fields: Vec<(String, Node)>,
    /// The leaves at or below this node, as indices into [`Layout::leaves`].
    pub leaves: Range<usize>,
}

/// A field that is an array of numbers, not a Dict or a Tuple.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leaf {
    /// The keys that lead here, joined by dots. Empty if this is the whole space.
    pub path: String,
    /// The field's own space.
    pub space: Space,
    /// The array's shape; empty for Discrete.
    pub shape: Vec<usize>,
    /// The plane that holds the elements.
    pub plane: Plane,
    /// Where the elements lie in one row of that plane.
    pub range: Range<usize>,
    /// How many numbers the field flattens to, with choices one-hot.
    pub features: usize,
}

impl Leaf {
    /// The least and greatest value of the element at a row-major index.
    #[inline]
    pub fn bounds(&self, index: usize) -> (f64, f64) {
        match (&self.space, self.choices(index)) {
            (Space::Box(space), _) => space.bounds(index),
            (_, Some((start, count))) => (start as f64, (start + count as i64 - 1) as f64),
            _ => (0.0, 1.0),
        }
    }

    /// The first choice and the number of choices of a Discrete or MultiDiscrete element.
    #[inline]
    pub fn choices(&self, index: usize) -> Option<(i64, usize)> {
        match &self.space {
            Space::Discrete { n, start } => Some((*start, *n)),
            Space::MultiDiscrete { counts, starts, .. } => Some((starts[index], counts[index])),
            _ => None,
        }
    }

    /// Whether every bound is finite.
    pub fn is_bounded(&self) -> bool {
        let mut bounds = (0..self.range.len()).map(|index| self.bounds(index));
        bounds.all(|(low, high)| low.is_finite() && high.is_finite())
    }

    /// Whether this field of an observation is its [action mask](ACTION_MASK).
    pub fn is_action_mask(&self) -> bool {
        self.path == ACTION_MASK
            && self.shape.len() == 1
            && matches!(self.space, Space::MultiBinary { .. } | Space::Box(_))
    }

    /// Whether this is a box of bytes with three axes and the bounds 0 and 255.
    pub fn is_image(&self) -> bool {
        self.shape.len() == 3 && self.space == Space::bytes(&self.shape)
    }
}

impl Layout {
    /// Checks a space and lays it out.
    pub fn new(space: &Space) -> Result<Self> {
        let mut builder = Builder::default();
        let root = builder.node(space, String::new(), 0)?;
        let Builder { leaves, widths, .. } = builder;
        Ok(Self(Arc::new(Compiled { space: space.clone(), root, leaves, widths })))
    }

    /// The space that was laid out.
    pub fn space(&self) -> &Space {
        &self.0.space
    }

    /// Every array in the space, depth first, with a Dict's keys sorted.
    #[inline]
    pub fn leaves(&self) -> &[Leaf] {
        &self.0.leaves
    }

    /// The [action mask](ACTION_MASK) of these observations, if they have one. Anything else under
    /// its key is an error, since no policy would obey it.
    pub fn action_mask(&self) -> Result<Option<&Leaf>> {
        let is_named = |leaf: &&Leaf| leaf.path.split('.').next() == Some(ACTION_MASK);
        match self.leaves().iter().find(is_named) {
            Some(leaf) if !leaf.is_action_mask() => Err(Error::Space {
                path: leaf.path.clone(),
                reason: format!(
                    "an action mask must be one MultiBinary or Box of one axis, not {}: flatten \
                     it, or rename `{ACTION_MASK}` if it is no mask",
                    leaf.space
                ),
            }),
            mask => Ok(mask),
        }
    }

    /// Every element of a value, as its leaf and its row-major index there.
    pub fn elements(&self) -> impl Iterator<Item = (&Leaf, usize)> {
        self.leaves().iter().flat_map(|leaf| (0..leaf.range.len()).map(move |index| (leaf, index)))
    }

    /// The elements that one value has in each plane.
    #[inline]
    pub fn widths(&self) -> Widths {
        self.0.widths
    }

    /// How many numbers one value flattens to, with choices one-hot.
    pub fn features(&self) -> usize {
        self.leaves().iter().map(|leaf| leaf.features).sum()
    }

    /// An error unless `other` lays out the same space. `what` names the values in it.
    #[inline]
    pub fn check_same(&self, other: &Layout, what: &str) -> Result<()> {
        if self == other {
            return Ok(());
        }
        let reason = format!("the {what} must be {}, not {}", self.space(), other.space());
        Err(Error::Mismatch { path: String::new(), reason })
    }

    /// Whether values of the two spaces are the same arrays: the spaces differ at most in the
    /// bounds of Boxes that are not images.
    pub fn has_arrays_of(&self, other: &Layout) -> bool {
        let unbounded = |layout: &Layout| {
            layout.map_leaves(|leaf| match leaf.space {
                Space::Box(_) if !leaf.is_image() => {
                    Space::new_box(leaf.plane, &leaf.shape, &[0.0], &[0.0])
                }
                _ => leaf.space.clone(),
            })
        };
        self == other
            || matches!((unbounded(self), unbounded(other)), (Ok(own), Ok(other)) if own == other)
    }

    /// Whether each of its values is one of `other` too.
    pub fn lies_within(&self, other: &Layout) -> bool {
        let fits = |(own, other): (&Leaf, &Leaf)| {
            let is_inside = |index| {
                let [(low, high), (least, most)] = [own, other].map(|leaf| leaf.bounds(index));
                least <= low && high <= most
            };
            (&own.path, &own.shape, own.plane) == (&other.path, &other.shape, other.plane)
                && (0..own.range.len()).all(is_inside)
        };
        self.leaves().len() == other.leaves().len()
            && self.leaves().iter().zip(other.leaves()).all(fits)
    }

    /// The same nesting with each leaf's space replaced.
    pub fn map_leaves(&self, replace: impl Fn(&Leaf) -> Space) -> Result<Self> {
        fn rebuild(space: &Space, leaves: &mut dyn Iterator<Item = Space>) -> Space {
            match space {
                Space::Dict(fields) => {
                    Space::dict(fields.iter().map(|(key, field)| (key, rebuild(field, leaves))))
                }
                Space::Tuple(fields) => Space::tuple(fields.iter().map(|f| rebuild(f, leaves))),
                _ => leaves.next().expect("the layout has one leaf per array"),
            }
        }
        Self::new(&rebuild(self.space(), &mut self.leaves().iter().map(replace)))
    }

    #[inline]
    pub(crate) fn root(&self) -> &Node {
        &self.0.root
    }

    /// The node's array, which must lie in `plane`.
    #[inline]
    pub(crate) fn leaf_at(&self, node: &Node, plane: Plane) -> Result<&Leaf> {
        let leaf = &self.leaves()[node.leaves.start];
        if node.fields.is_empty() && leaf.plane == plane {
            return Ok(leaf);
        }
        Err(node.not_an_array(leaf, plane))
    }
}

impl PartialEq for Layout {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.space() == other.space()
    }
}

impl TryFrom<Space> for Layout {
    type Error = Error;

    fn try_from(space: Space) -> Result<Self> {
        Self::new(&space)
    }
}

impl From<Layout> for Space {
    fn from(layout: Layout) -> Self {
        layout.space().clone()
    }
}

impl Node {
    pub fn field(&self, key: &str) -> Result<&Node> {
        let found = self.fields.iter().find(|(name, _)| name == key);
        found
            .map(|(_, node)| node)
            .ok_or_else(|| Error::MissingField { path: join(&self.path, key), known: self.keys() })
    }

    fn keys(&self) -> String {
        let keys: Vec<_> = self.fields.iter().map(|(key, _)| format!("`{key}`")).collect();
        if keys.is_empty() { "none".into() } else { keys.join(", ") }
    }

    #[cold]
    fn not_an_array(&self, leaf: &Leaf, plane: Plane) -> Error {
        let reason = if self.fields.is_empty() {
            format!("{} holds {}, not {plane}", leaf.space, leaf.plane)
        } else {
            format!("pick one of the fields {} first", self.keys())
        };
        Error::Mismatch { path: self.path.clone(), reason }
    }
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

#[derive(Default)]
struct Builder {
    leaves: Vec<Leaf>,
    widths: Widths,
    features: usize,
}

impl Builder {
    fn node(&mut self, space: &Space, path: String, depth: usize) -> Result<Node> {
        let invalid = |reason: String| Error::Space { path: path.clone(), reason };
        let first = self.leaves.len();
        let children: Vec<(String, &Space)> = match space {
            _ if depth > MAX_NESTING => {
                return Err(invalid(format!("it nests more than {MAX_NESTING} levels deep")));
            }
            Space::Dict(fields) => fields.iter().map(|(key, f)| (key.clone(), f)).collect(),
            Space::Tuple(fields) => (0..).map(|i: usize| i.to_string()).zip(fields).collect(),
            _ => {
                self.leaf(space, &path).map_err(invalid)?;
                return Ok(Node { path, fields: Vec::new(), leaves: first..first + 1 });
            }
        };
        if children.is_empty() {
            return Err(invalid("a Dict or Tuple needs at least one field".into()));
        }
        let mut fields = Vec::new();
        for (key, child) in children {
            let node = self.node(child, join(&path, &key), depth + 1)?;
            fields.push((key, node));
        }
        Ok(Node { path, fields, leaves: first..self.leaves.len() })
    }

    fn leaf(&mut self, space: &Space, path: &str) -> Result<(), String> {
        let (shape, plane) = match space {
            Space::Box(space) => (space.shape.clone(), space.plane),
            Space::MultiDiscrete { shape, .. } => (shape.clone(), Plane::Ints),
            Space::MultiBinary { shape } => (shape.clone(), Plane::Bytes),
            _ => (Vec::new(), Plane::Ints),
        };
        let len = element_count(&shape).unwrap_or(usize::MAX);
        if len == 0 {
            return Err(format!("the shape {shape:?} has no elements"));
        }
        let features = match space {
            Space::Discrete { n, start } => check_choices(&[*n], &[*start], len)?,
            Space::MultiDiscrete { counts, starts, .. } => check_choices(counts, starts, len)?,
            Space::Box(space) => check_bounds(space, len).map(|()| len)?,
            _ => len,
        };
        self.features = self.features.saturating_add(features);
        if self.features > MAX_FEATURES {
            return Err(format!("it flattens to more than {MAX_FEATURES} numbers"));
        }
        let width = self.widths.get_mut(plane);
        let range = *width..*width + len;
        *width = range.end;
        self.leaves.push(Leaf {
            path: path.into(),
            space: space.clone(),
            shape,
            plane,
            range,
            features,
        });
        Ok(())
    }
}

/// Returns the total number of choices.
fn check_choices(counts: &[usize], starts: &[i64], len: usize) -> Result<usize, String> {
    if counts.len() != len || starts.len() != len {
        let counts = counts.len();
        let starts = starts.len();
        return Err(format!("{len} elements have {counts} counts and {starts} starts"));
    }
    if counts.contains(&0) {
        return Err("a discrete element needs at least one choice".into());
    }
    if let Some(start) = starts.iter().find(|start| start.unsigned_abs() > MAX_START) {
        return Err(format!("the start {start} is beyond ±{MAX_START}"));
    }
    Ok(counts.iter().fold(0, |sum, &count| sum.saturating_add(count)))
}

fn check_bounds(space: &BoxSpace, len: usize) -> Result<(), String> {
    let lows = space.low.len();
    let highs = space.high.len();
    if ![1, len].contains(&lows) || ![1, len].contains(&highs) {
        return Err(format!("{len} elements have {lows} lower and {highs} upper bounds"));
    }
    for index in 0..lows.max(highs) {
        let (low, high) = space.bounds(index);
        let whole = low.fract() == 0.0 && high.fract() == 0.0;
        let fits = match space.plane {
            Plane::Floats => low < f64::INFINITY && high > f64::NEG_INFINITY,
            Plane::Bytes => whole && low >= 0.0 && high <= 255.0,
            Plane::Ints => whole,
        };
        if !(fits && low <= high) {
            return Err(format!(
                "no {} box can run from {low} to {high} (element {index})",
                space.plane
            ));
        }
    }
    Ok(())
}
