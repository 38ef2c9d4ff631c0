//! The layers that an [`Extractor`](super::Extractor) lists.

use serde::{Deserialize, Serialize};

/// One layer of an [`Extractor`](super::Extractor). In a run file it is a name such as `"relu"`, or
/// a table with one key such as `{ dense = 64 }`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Layer {
    /// A convolution of a grid, or along a list.
    Conv(ConvLayer),
    /// The greatest value of each channel in each window.
    MaxPool(PoolLayer),
    /// The mean of each channel in each window.
    MeanPool(PoolLayer),
    /// A fully connected layer of this width. It takes each item of a list by itself, and anything
    /// else as a whole.
    Dense(usize),
    /// This many learned numbers in place of each choice or whole number. It must come first.
    Embedding(usize),
    /// Self-attention with this many heads, among the items of a list or the places of a grid.
    Attention(usize),
    /// One row for all items or places.
    Pool(Reduction),
    /// Adds what these layers make of the input to that input.
    Residual(Vec<Layer>),
    /// What each of these chains of layers makes of the input, side by side in one row.
    Concat(Vec<Vec<Layer>>),
    /// The channels from the first number up to the second, which is left out.
    Slice([usize; 2]),
    /// All numbers as one row.
    Flatten,
    /// Brings each item of a list, or anything else as a whole, to mean 0 and variance 1.
    LayerNorm,
    /// Normalises each channel of a minibatch.
    BatchNorm,
    /// In training, zeroes this share of the numbers.
    Dropout(f64),
    /// [`Activation::Relu`](crate::Activation::Relu).
    Relu,
    /// [`Activation::LeakyRelu`](crate::Activation::LeakyRelu).
    LeakyRelu,
    /// [`Activation::Elu`](crate::Activation::Elu).
    Elu,
    /// [`Activation::Silu`](crate::Activation::Silu).
    Silu,
    /// [`Activation::Gelu`](crate::Activation::Gelu).
    Gelu,
    /// [`Activation::Mish`](crate::Activation::Mish).
    Mish,
    /// [`Activation::Tanh`](crate::Activation::Tanh).
    Tanh,
    /// [`Activation::Sigmoid`](crate::Activation::Sigmoid).
    Sigmoid,
}

impl Layer {
    /// A convolution with a stride of 1, padded so that an odd kernel keeps the size.
    pub fn conv(filters: usize, kernel: usize) -> Self {
        Self::Conv(ConvLayer {
            padding: Some((kernel / 2).into()),
            ..ConvLayer::new(filters, kernel)
        })
    }
}

/// How a [`Layer::Pool`] combines the items that are present. With none, it gives zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    Mean,
    /// The greatest value of each channel.
    Max,
    /// Their sum.
    Sum,
}

/// The settings of a [`Layer::Conv`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ConvLayer {
    /// How many channels it puts out.
    pub filters: usize,
    /// How many places each filter reads.
    pub kernel: Sides,
    /// The distance between windows; 1 without it.
    pub stride: Option<Sides>,
    /// The zeros around the input; none without it.
    pub padding: Option<Sides>,
    /// The distance between the places that a filter reads; 1 without it.
    pub dilation: Option<Sides>,
}

impl ConvLayer {
    /// One with a stride of 1 and no padding.
    pub fn new(filters: usize, kernel: impl Into<Sides>) -> Self {
        Self { filters, kernel: kernel.into(), stride: None, padding: None, dilation: None }
    }
}

/// The settings of a [`Layer::MaxPool`] or a [`Layer::MeanPool`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PoolLayer {
    /// The size of a window.
    pub kernel: Sides,
    /// The distance between windows; the kernel without it.
    pub stride: Option<Sides>,
    /// How far windows reach past the edges; not at all without it.
    pub padding: Option<Sides>,
}

impl PoolLayer {
    /// One whose windows lie side by side.
    pub fn new(kernel: impl Into<Sides>) -> Self {
        Self { kernel: kernel.into(), stride: None, padding: None }
    }
}

/// A size along the axes of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "it must be a whole number, or a list of two for rows and columns")]
pub enum Sides {
    /// The same for rows and columns. On a list, or a grid of one row, it holds for columns alone.
    All(usize),
    /// For rows, and for columns.
    Each([usize; 2]),
}

impl From<usize> for Sides {
    fn from(size: usize) -> Self {
        Self::All(size)
    }
}

impl From<[usize; 2]> for Sides {
    fn from(sizes: [usize; 2]) -> Self {
        Self::Each(sizes)
    }
}
