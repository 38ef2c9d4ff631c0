//! A network on one field of the observation, described as data.

use serde::{Deserialize, Serialize};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Leaf, Plane, SEQUENCE_ITEMS, SEQUENCE_MASK};

use super::chain::{Chain, refusal};
use super::{Layer, Reduction};
use crate::{Embedding, Function, Graph, Grid, Op, Result, Shape};

/// Layers that turn one array of the observation into features.
///
/// An array with one axis is a row. One with two is a list of items, or of steps in time. One with
/// three is a grid. Choices are one-hot along one more axis.
///
/// ```
/// use tolman_policy::{Extractor, Layer::*, Reduction};
///
/// let mut enemies = Extractor::new("enemies", [Dense(32), Relu, Attention(4), Pool(Reduction::Max)]);
/// enemies.mask = Some("present".into());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Extractor {
    /// The array's path, such as `arm.angles`. It is empty for an observation that is one array.
    pub key: String,
    /// The axes to give its numbers, if not its own.
    pub shape: Option<Vec<usize>>,
    /// Which axis has the channels. Numbers with three axes need this, and with two it is the last.
    pub channels: Option<Channels>,
    /// The path of an array with a number for each item, which is above 0 if that is present.
    /// Absent items never count.
    pub mask: Option<String>,
    /// Which of each item's own numbers says so, in place of such an array.
    pub mask_column: Option<usize>,
    /// What the array goes through.
    pub layers: Vec<Layer>,
}

/// Which axis of an array has the channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channels {
    /// The first, as in PyTorch.
    First,
    /// The last.
    Last,
}

/// One of the [fields](crate::fields) of an observation.
struct Source<'a> {
    index: usize,
    raw: &'a Leaf,
    prepared: &'a Leaf,
    is_normalized: bool,
}

impl<'a> Source<'a> {
    fn find(observations: &'a Preparer, key: &str) -> Result<Self> {
        let layouts =
            [observations.raw_layout(), observations.frame_layout(), observations.layout()];
        let [raw, frame, prepared] = layouts.map(|layout| layout.leaves());
        let fields = || (0..raw.len()).filter(|&leaf| !raw[leaf].is_action_mask());
        let Some((index, leaf)) = fields().enumerate().find(|&(_, leaf)| raw[leaf].path == key)
        else {
            let known = Vec::from_iter(fields().map(|leaf| &raw[leaf].path));
            return Err(refusal(format!(
                "the observation has no array {key:?}, but only {known:?}"
            )));
        };
        let is_normalized = frame[leaf].plane == Plane::Floats
            && observations
                .normalizer()
                .is_some_and(|own| own.columns[frame[leaf].range.start].is_some());
        Ok(Self { index, raw: &raw[leaf], prepared: &prepared[leaf], is_normalized })
    }

    /// Normalising would turn masks and indices into other numbers, and treat like items unlike.
    fn expect_raw(&self, role: &str) -> Result<()> {
        match self.is_normalized {
            false => Ok(()),
            true => Err(refusal(format!(
                "{:?} {role}, and so must not be normalised; turn that off, and use layer_norm or batch_norm",
                self.raw.path
            ))),
        }
    }

    /// How many choices each element has, if all have as many and no frames are stacked.
    fn choices(&self) -> Option<usize> {
        let (_, count) = self.raw.choices(0)?;
        let len = self.raw.range.len();
        let is_alike = |index| self.raw.choices(index).is_some_and(|(_, own)| own == count);
        ((0..len).all(is_alike) && self.prepared.range.len() == len * count).then_some(count)
    }
}

impl Extractor {
    /// One that takes the array at `key` in its own shape.
    pub fn new(key: &str, layers: impl Into<Vec<Layer>>) -> Self {
        Self { key: key.into(), layers: layers.into(), ..Self::default() }
    }

    /// The usual one for the array at `key`, if that holds the [items](SEQUENCE_ITEMS) of a sequence:
    /// two layers on each, and then their mean and their greatest values.
    pub fn of_sequence(key: &str) -> Option<Self> {
        let pools = [Reduction::Mean, Reduction::Max].map(|pool| vec![Layer::Pool(pool)]);
        let layers = [
            Layer::Dense(64),
            Layer::Relu,
            Layer::Dense(64),
            Layer::Relu,
            Layer::Concat(pools.into()),
        ];
        Some(Self::new(key, layers).with_usual_mask()).filter(|own| own.mask.is_some())
    }

    /// If it reads the items of a sequence and names no mask, the same with that sequence's.
    #[must_use]
    pub fn with_usual_mask(mut self) -> Self {
        if self.mask.is_none() && self.mask_column.is_none() {
            self.mask =
                self.key.strip_suffix(SEQUENCE_ITEMS).map(|own| format!("{own}{SEQUENCE_MASK}"));
        }
        self
    }

    /// Whether it reads the array at `key`.
    pub fn reads(&self, key: &str) -> bool {
        self.key == key || self.mask.as_deref() == Some(key)
    }

    /// Adds its steps, and returns the last one's number.
    pub fn add_to(&self, graph: &mut Graph, name: &str, observations: &Preparer) -> Result<usize> {
        let mut chain = Chain { graph, name: name.into(), named: 0, mask: None };
        let within = |error| refusal(format!("in the extractor of {:?}, {error}", self.key));
        self.build(&mut chain, observations).map_err(within)
    }

    fn build(&self, chain: &mut Chain<'_>, observations: &Preparer) -> Result<usize> {
        let source = Source::find(observations, &self.key)?;
        let (axes, channels) = self.axes(&source)?;
        let (mut x, layers) = match self.layers.split_first() {
            Some((&Layer::Embedding(width), rest)) => (embed(chain, &source, &axes, width)?, rest),
            _ => {
                let shape = shape_of(&axes, channels)?;
                (chain.step(Op::Field { index: source.index, shape }, &[])?, &self.layers[..])
            }
        };
        if self.mask.is_some() || self.mask_column.is_some() {
            source.expect_raw("has absent items")?;
            x = chain.channels_last(x)?;
            let entries = self.entries(chain, observations, x)?;
            chain.mask = Some(chain.step(Op::Function(Function::Above(0.0)), &[entries])?);
            x = chain.hide_absent(x)?;
        }
        chain.layers(layers, x)
    }

    fn axes(&self, source: &Source<'_>) -> Result<(Vec<usize>, Option<Channels>)> {
        let len = source.prepared.range.len();
        match (&self.shape, source.choices()) {
            (Some(shape), _) if shape.iter().copied().fold(1, usize::saturating_mul) != len => {
                Err(refusal(format!("the shape {shape:?} does not have the array's {len} numbers")))
            }
            (None, _) if source.prepared.plane == Plane::Bytes => {
                Ok((source.prepared.shape.clone(), Some(Channels::First)))
            }
            (Some(shape), _) => Ok((shape.clone(), self.channels)),
            (None, Some(count)) => {
                Ok(([&source.raw.shape[..], &[count]].concat(), Some(Channels::Last)))
            }
            (None, None) => Ok((source.prepared.shape.clone(), self.channels)),
        }
    }

    /// The step with the number that says of each item of `x` whether it is present.
    fn entries(&self, chain: &mut Chain<'_>, observations: &Preparer, x: usize) -> Result<usize> {
        let width = chain.shape(x).grid().channels;
        let count = chain.shape(x).width() / width;
        let is_embedded = matches!(self.layers.first(), Some(Layer::Embedding(_)));
        match (&self.mask, self.mask_column) {
            (Some(key), None) => {
                let mask = Source::find(observations, key)?;
                mask.expect_raw("is a mask")?;
                if mask.raw.range.len() != count || mask.raw.choices(0).is_some() {
                    return Err(refusal(format!(
                        "the mask must be a MultiBinary or a Box with an entry for each of {count} items, not {}",
                        mask.raw.space
                    )));
                }
                let len = mask.prepared.range.len();
                let all =
                    chain.step(Op::Field { index: mask.index, shape: Shape::Row(len) }, &[])?;
                // Of stacked frames, the latest counts.
                let line = mask.raw.shape.last().map_or(1, |&size| size);
                let stacked = line * len / count;
                chain.gather(
                    Shape::Row(count),
                    stacked - line,
                    &[(count / line, stacked), (line, 1)],
                    all,
                )
            }
            (None, Some(column)) if column < width && !is_embedded => {
                chain.gather(Shape::Row(count), column, &[(count, width)], x)
            }
            (None, _) => Err(refusal(format!(
                "mask_column must be below the items' width of {width}, and cannot follow an embedding"
            ))),
            (Some(_), Some(_)) => Err(refusal("give a mask or a mask_column, not both")),
        }
    }
}

fn shape_of(axes: &[usize], channels: Option<Channels>) -> Result<Shape> {
    Ok(match (axes, channels) {
        (&[width], _) => Shape::Row(width),
        (&[channels, length], Some(Channels::First)) => Shape::image([channels, 1, length]),
        (&[count, width], _) => Shape::Set { count, width },
        (&[channels, height, width], Some(Channels::First)) => {
            Shape::image([channels, height, width])
        }
        (&[height, width, channels], Some(Channels::Last)) => {
            Shape::Map(Grid { height, width, channels })
        }
        (&[_, _, _], None) => {
            return Err(refusal(format!(
                "the shape {axes:?} needs channels = \"first\" or \"last\""
            )));
        }
        _ => return Err(refusal(format!("the shape {axes:?} must have from one to three axes"))),
    })
}

/// Gives each element of an array `width` learned numbers, along one more axis.
fn embed(
    chain: &mut Chain<'_>,
    source: &Source<'_>,
    axes: &[usize],
    width: usize,
) -> Result<usize> {
    let Source { index, raw, prepared, .. } = *source;
    let len = prepared.range.len();
    if let Some(count) = source.choices().filter(|&count| axes.last() == Some(&count)) {
        // A one-hot row picks a row of a dense layer's weights.
        let shape = Shape::Set { count: len / count, width: count };
        let one_hot = chain.step(Op::Field { index, shape }, &[])?;
        let items = chain.learned(Op::Dense { outputs: width }, one_hot)?;
        let axes = [&axes[..axes.len() - 1], &[width]].concat();
        return chain.reshape(shape_of(&axes, Some(Channels::Last))?, items);
    }
    source.expect_raw("holds indices")?;
    let bounds = (0..raw.range.len()).map(|element| raw.bounds(element));
    let (low, high) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("it has elements");
    if raw.choices(0).is_some() || raw.is_image() || !raw.is_bounded() || low.fract() != 0.0 {
        return Err(refusal(format!(
            "an embedding needs a Box of whole numbers with finite bounds, or choices that are \
             equally many and not stacked, but the array is {}",
            raw.space
        )));
    }
    // Stacked frames begin as zeros.
    let (low, high) =
        if len > raw.range.len() { (low.min(0.0), high.max(0.0)) } else { (low, high) };
    let mut indices = chain.step(Op::Field { index, shape: Shape::Row(len) }, &[])?;
    if low != 0.0 {
        let from_zero = Function::Affine { scale: 1.0, shift: -low as f32 };
        indices = chain.step(Op::Function(from_zero), &[indices])?;
    }
    let count = ((high - low) as usize).saturating_add(1);
    let items = chain.learned(Op::Embedding(Embedding { count, width }), indices)?;
    chain.reshape(shape_of(&[axes, &[width]].concat(), Some(Channels::Last))?, items)
}
