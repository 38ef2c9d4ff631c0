//! The kinds of step, and the shape that each puts out.

use serde::{Deserialize, Serialize};
use tolman_kernels::{
    Activation, CellKind, Embedding, Function, Grid, Places, PoolKind, Products, RowNorm, Window,
};

use super::{MAX_PARAMETERS, Shape};
use crate::CustomSpec;

/// The greatest of the numbers that describe a convolution's window.
const MAX_WINDOW: usize = 1024;

/// What a step does.
///
/// It is exhaustive on purpose: whatever runs or exports a graph matches on it with no wildcard,
/// and so does not compile until it knows a new kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Op {
    /// The rows that the caller gives. A policy gives its observation's fields, side by side.
    Input(Shape),
    /// What a program's own encoder makes of the observation.
    Custom(CustomSpec),
    /// One of the observation's [fields](crate::fields).
    Field {
        /// Its place among them.
        index: usize,
        /// How its numbers are to be taken.
        shape: Shape,
    },
    /// This many learned numbers, which are the same for every row.
    Weights(usize),
    /// These numbers, for every row.
    Constant(Vec<f32>),
    /// A fully connected layer.
    Dense {
        /// Its width.
        outputs: usize,
    },
    /// A set with a learned item for each number of the input, which must be a whole one from 0.
    Embedding(Embedding),
    /// A convolution of an image or a map, or along the items of a set.
    Conv(Filters),
    /// A pooling of a map, or along the items of a set.
    Pool {
        /// What it keeps of each window.
        kind: PoolKind,
        /// Its windows.
        window: Window,
    },
    /// A non-linearity.
    Activation(Activation),
    /// Another function of each number.
    Function(Function),
    /// Shares that are in proportion to the exponentials, and add up to 1.
    Softmax,
    /// A layer norm or an RMS norm.
    Norm(RowNorm),
    /// Scales and shifts each channel. In training, a minibatch's channels are standardised first;
    /// for acting, the running statistics are folded into the scales and shifts.
    BatchNorm,
    /// In training, zeroes numbers at random and scales the others up to make good for them.
    Dropout {
        /// The share that is zeroed.
        rate: f32,
    },
    /// The sum of two inputs, number by number, in the shape of the first.
    Add,
    /// Their product, in the same way.
    Mul,
    /// The product of each matrix in one input with its like in another, as a set of their rows.
    Products(Products),
    /// Its inputs side by side.
    Concat,
    /// Some of its input's numbers, in any order.
    Gather {
        /// The shape that they make.
        shape: Shape,
        /// Which they are.
        places: Places,
    },
    /// A recurrent layer, whose state is zeros when an episode starts.
    Memory {
        /// Its equations.
        kind: CellKind,
        /// Its width.
        size: usize,
    },
}

/// The filters of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filters {
    /// How many there are.
    pub count: usize,
    /// What each reads.
    pub window: Window,
}

impl Op {
    fn arity(&self) -> Option<usize> {
        match self {
            Self::Concat => None,
            Self::Input(_) | Self::Custom(_) | Self::Field { .. } => Some(0),
            Self::Weights(_) | Self::Constant(_) => Some(0),
            Self::Add | Self::Mul | Self::Products(_) => Some(2),
            _ => Some(1),
        }
    }

    /// The shape of its result, from those of its inputs, or what it needs that they are not.
    pub(super) fn shape(&self, inputs: &[Shape]) -> Result<Shape, &'static str> {
        if let Some(arity) = self.arity() {
            needs(inputs.len() == arity, ["no input", "one input", "two inputs"][arity])?;
        }
        let x = inputs.first().copied().unwrap_or_default();
        Ok(match *self {
            Self::Input(shape) | Self::Field { shape, .. } => shape,
            Self::Custom(ref custom) => Shape::Row(custom.outputs),
            Self::Weights(width) => Shape::Row(width),
            Self::Constant(ref values) => {
                needs(values.iter().all(|value| value.is_finite()), "finite numbers")?;
                Shape::Row(values.len())
            }
            Self::Dense { outputs } => x.with_item(outputs),
            Self::Memory { size, .. } => Shape::Row(size),
            Self::Embedding(Embedding { count, width }) => {
                // Beyond that, an `f32` cannot hold every index.
                needs((1..=1 << 24).contains(&count), "from 1 to 2²⁴ rows")?;
                Shape::Set { count: x.width(), width }
            }
            Self::Conv(Filters { count, window }) => {
                needs(!matches!(x, Shape::Row(_)), "an image, a map or a set")?;
                needs(
                    is_within(window, MAX_WINDOW)
                        && window.padded(x.grid()).elements() <= 4 * MAX_PARAMETERS,
                    "a kernel, a stride and a dilation from 1 to 1024, and no more padding",
                )?;
                Shape::Map(Grid { channels: count, ..window.over(x.grid()) })
            }
            Self::Pool { window, .. } => {
                needs(matches!(x, Shape::Map(_) | Shape::Set { .. }), "a map or a set")?;
                needs(
                    is_within(window, MAX_PARAMETERS)
                        && window.dilation == [1; 2]
                        && (0..2).all(|axis| 2 * window.padding[axis] <= window.kernel[axis]),
                    "a kernel and a stride of at least 1, no dilation, and padding of at most \
                     half the kernel",
                )?;
                Shape::Map(window.over(x.grid()))
            }
            Self::Activation(_) => x,
            Self::Function(function) => {
                needs(function.is_sound(), "finite constants, with any bounds in order")?;
                x
            }
            Self::Dropout { rate } => {
                needs((0.0..1.0).contains(&rate), "a rate of at least 0 and below 1")?;
                x
            }
            Self::Norm(_) | Self::Softmax => x.with_item(x.item()),
            Self::BatchNorm => {
                needs(!matches!(x, Shape::Image(_)), "the channels last")?;
                x
            }
            Self::Add | Self::Mul => {
                needs(x.width() == inputs[1].width(), "two inputs of one width")?;
                x
            }
            Self::Products(products) => {
                let [left, right, _] = products.sizes();
                let count = x.width().checked_div(left).unwrap_or(0);
                let widths = [left, right].map(|size| count.saturating_mul(size));
                needs(widths == [x.width(), inputs[1].width()], "as many whole factors in each")?;
                Shape::Set { count: count * products.rows, width: products.columns }
            }
            Self::Concat => {
                Shape::Row(inputs.iter().map(|shape| shape.width()).fold(0, usize::saturating_add))
            }
            Self::Gather { shape, ref places } => {
                needs(
                    places.fit(x.width(), shape.width()),
                    "a place in its input for each number",
                )?;
                shape
            }
        })
    }
}

fn needs(holds: bool, what: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(what) }
}

fn is_within(Window { kernel, stride, padding, dilation }: Window, most: usize) -> bool {
    [kernel, stride, dilation].as_flattened().iter().all(|size| (1..=most).contains(size))
        && padding.iter().all(|&size| size <= most)
}
