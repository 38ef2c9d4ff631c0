use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Plane;

/// The set of observations or actions that an environment allows.
///
/// Building one never fails; [`Layout::new`](crate::Layout::new) checks it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Space {
    /// An array of numbers, each between its own bounds.
    Box(BoxSpace),
    /// One of the `n` integers from `start`.
    Discrete {
        /// How many choices there are.
        n: usize,
        /// The first choice.
        start: i64,
    },
    /// An array of discrete choices.
    MultiDiscrete {
        /// The array's shape.
        shape: Vec<usize>,
        /// How many choices each element has, in row-major order.
        counts: Vec<usize>,
        /// Each element's first choice.
        starts: Vec<i64>,
    },
    /// An array of zeros and ones.
    MultiBinary {
        /// The array's shape.
        shape: Vec<usize>,
    },
    /// Named fields. They are kept sorted, so the order they were given in never matters.
    Dict(BTreeMap<String, Space>),
    /// Fields by position. Their keys are `"0"`, `"1"` and so on.
    Tuple(Vec<Space>),
}

/// The shape, element type and bounds of a [`Space::Box`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoxSpace {
    pub(crate) plane: Plane,
    pub(crate) shape: Vec<usize>,
    // One bound per element, or a single one that they share.
    pub(crate) low: Vec<f64>,
    pub(crate) high: Vec<f64>,
    /// The low and high bounds of a box of `f64`, if rounding them to `f32` changed any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unrounded: Option<Box<[Vec<f64>; 2]>>,
}

// Boxes that hold the same `f32` values are equal.
impl PartialEq for BoxSpace {
    fn eq(&self, other: &Self) -> bool {
        (self.plane, &self.shape, &self.low, &self.high)
            == (other.plane, &other.shape, &other.low, &other.high)
    }
}

impl BoxSpace {
    /// The lower and upper bound of the element at a row-major index.
    #[inline]
    pub fn bounds(&self, index: usize) -> (f64, f64) {
        let pick = |bounds: &[f64]| bounds[if bounds.len() == 1 { 0 } else { index }];
        (pick(&self.low), pick(&self.high))
    }

    /// The same as they were given to [`Space::box_of_f64`], if any bound had to be rounded.
    pub fn unrounded_bounds(&self, index: usize) -> Option<(f64, f64)> {
        let [low, high] = self.unrounded.as_deref()?;
        Some((*low.get(index)?, *high.get(index)?))
    }
}

impl Space {
    /// A box of any element type. `low` and `high` hold one bound per element, in row-major
    /// order, or one for all. Bounds of `f32` boxes may be infinite, and are rounded to `f32`.
    pub fn new_box(plane: Plane, shape: &[usize], low: &[f64], high: &[f64]) -> Self {
        // Equal spaces must compare equal however their bounds were spelt.
        let canonical = |bounds: &[f64]| {
            let round = |&x: &f64| if plane == Plane::Floats { f64::from(x as f32) } else { x };
            let mut bounds: Vec<f64> = bounds.iter().map(round).collect();
            if element_count(shape) == Some(bounds.len()) && bounds.iter().all(|&x| x == bounds[0])
            {
                bounds.truncate(1);
            }
            bounds
        };
        let low = canonical(low);
        let high = canonical(high);
        Self::Box(BoxSpace { plane, shape: shape.to_vec(), low, high, unrounded: None })
    }

    /// A box of `f32` that stands for one of `f64`, with a bound for each element. It remembers
    /// those, because the nearest `f32` to a bound may lie outside it.
    pub fn box_of_f64(shape: &[usize], low: &[f64], high: &[f64]) -> Self {
        let mut space = Self::new_box(Plane::Floats, shape, low, high);
        let is_rounded = |&bound: &f64| f64::from(bound as f32) != bound;
        if let (Self::Box(space), true) = (&mut space, low.iter().chain(high).any(is_rounded)) {
            space.unrounded = Some(Box::new([low.into(), high.into()]));
        }
        space
    }

    /// A vector of `f32`, each element with its own bounds.
    pub fn vector(low: &[f32], high: &[f32]) -> Self {
        let widen = |bounds: &[f32]| bounds.iter().map(|&x| f64::from(x)).collect::<Vec<_>>();
        Self::new_box(Plane::Floats, &[low.len()], &widen(low), &widen(high))
    }

    /// An array of `f32` whose elements share their bounds.
    pub fn uniform_box(shape: &[usize], low: f32, high: f32) -> Self {
        Self::new_box(Plane::Floats, shape, &[low.into()], &[high.into()])
    }

    /// An array of `f32` without bounds.
    pub fn unbounded(shape: &[usize]) -> Self {
        Self::uniform_box(shape, f32::NEG_INFINITY, f32::INFINITY)
    }

    /// An array of `u8` from 0 to 255. With three axes it is an image.
    pub fn bytes(shape: &[usize]) -> Self {
        Self::new_box(Plane::Bytes, shape, &[0.0], &[255.0])
    }

    /// An array of integers from `low` to `high`, both included.
    pub fn integers(shape: &[usize], low: i64, high: i64) -> Self {
        Self::new_box(Plane::Ints, shape, &[low as f64], &[high as f64])
    }

    /// The integers `0..n`.
    pub fn discrete(n: usize) -> Self {
        Self::Discrete { n, start: 0 }
    }

    /// The `n` integers from `start`.
    pub fn discrete_from(start: i64, n: usize) -> Self {
        Self::Discrete { n, start }
    }

    /// A vector whose element `i` is in `0..counts[i]`.
    pub fn multi_discrete(counts: &[usize]) -> Self {
        let shape = vec![counts.len()];
        let starts = vec![0; counts.len()];
        Self::MultiDiscrete { shape, counts: counts.to_vec(), starts }
    }

    /// An array of zeros and ones.
    pub fn multi_binary(shape: &[usize]) -> Self {
        Self::MultiBinary { shape: shape.to_vec() }
    }

    /// Named fields. Of two with one name, the later stays.
    pub fn dict<K: Into<String>>(fields: impl IntoIterator<Item = (K, Space)>) -> Self {
        Self::Dict(fields.into_iter().map(|(key, space)| (key.into(), space)).collect())
    }

    /// Fields by position.
    pub fn tuple(fields: impl IntoIterator<Item = Space>) -> Self {
        Self::Tuple(fields.into_iter().collect())
    }
}

/// The number of elements in an array of this shape, unless that overflows.
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Box(BoxSpace { plane, shape, low, high, .. }) => {
                write!(f, "Box({}, {}, {shape:?}, {plane})", bounds_text(low), bounds_text(high))
            }
            Self::Discrete { n, start: 0 } => write!(f, "Discrete({n})"),
            Self::Discrete { n, start } => write!(f, "Discrete({n}, start={start})"),
            Self::MultiDiscrete { shape, counts, starts } => {
                write!(f, "MultiDiscrete({counts:?}")?;
                if shape.len() != 1 {
                    write!(f, ", shape={shape:?}")?;
                }
                if starts.iter().any(|&start| start != 0) {
                    write!(f, ", start={starts:?}")?;
                }
                f.write_str(")")
            }
            Self::MultiBinary { shape } => write!(f, "MultiBinary({shape:?})"),
            Self::Dict(fields) => {
                let fields: Vec<_> = fields.iter().map(|(k, v)| format!("{k:?}: {v}")).collect();
                write!(f, "Dict({})", fields.join(", "))
            }
            Self::Tuple(fields) => {
                let fields: Vec<_> = fields.iter().map(Self::to_string).collect();
                write!(f, "Tuple({})", fields.join(", "))
            }
        }
    }
}

fn bounds_text(bounds: &[f64]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<_> = bounds.iter().take(SHOWN).map(|&x| format!("{:?}", x as f32)).collect();
    match bounds.len() {
        1 => shown.concat(),
        count => format!("[{}{}]", shown.join(", "), if count > SHOWN { ", …" } else { "" }),
    }
}
