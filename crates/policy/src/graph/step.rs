//! The kinds of step, with the shape and the parameters that each has.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tolman_kernels::{Activation, Cell, CellKind, Conv, Dense, Grid, MaxPool, RowNorm};

use crate::CustomSpec;

/// The longest side of a kernel, and the longest stride.
const MAX_WINDOW: usize = 64;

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
        /// A row of its numbers, or an image.
        shape: Shape,
    },
    /// A fully connected layer.
    Dense {
        /// Its width.
        outputs: usize,
    },
    /// A convolution of an image or a map.
    Conv(Filters),
    /// The greatest value in each 3×3 window of a map, with a stride of 2 and a padding of 1.
    MaxPool,
    /// A non-linearity.
    Activation(Activation),
    /// A layer norm or an RMS norm.
    Norm(RowNorm),
    /// Scales and shifts each column. In training, a minibatch's columns are standardised first;
    /// for acting, the running statistics are folded into the scales and shifts.
    BatchNorm,
    /// In training, zeroes numbers at random and scales the others up to make good for them.
    Dropout {
        /// The share that is zeroed.
        rate: f32,
    },
    /// The sum of two values of one shape.
    Add,
    /// Its inputs side by side.
    Concat,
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
    /// How many there are. Training needs a multiple of 16.
    pub count: usize,
    /// The side of each.
    pub kernel: usize,
    /// The distance between the places that they read.
    pub stride: usize,
    /// The zeros around the input, on each side.
    pub padding: usize,
}

/// What a step puts out for each row. A step that needs no grid takes the numbers in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// This many numbers.
    Row(usize),
    /// A grid with the channels first.
    Image(Grid),
    /// A grid with the channels last.
    Map(Grid),
}

impl Default for Shape {
    fn default() -> Self {
        Self::Row(0)
    }
}

impl Shape {
    /// An image of these channels, height and width.
    pub fn image([channels, height, width]: [usize; 3]) -> Self {
        Self::Image(Grid { height, width, channels })
    }

    /// How many numbers it has.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Row(width) => width,
            Self::Image(grid) | Self::Map(grid) => grid.elements(),
        }
    }

    /// Its grid. A row is one place with many channels.
    #[inline]
    pub fn grid(self) -> Grid {
        match self {
            Self::Row(channels) => Grid { height: 1, width: 1, channels },
            Self::Image(grid) | Self::Map(grid) => grid,
        }
    }
}

/// One step of a [`Graph`](crate::Graph).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Step {
    /// What the names of its arrays begin with, such as `memory.0`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// What it does.
    pub op: Op,
    /// The numbers of the earlier steps whose results it reads.
    pub inputs: Vec<usize>,
    /// The shape of the first of those.
    #[serde(skip)]
    pub reads: Shape,
    /// The shape of its result.
    #[serde(skip)]
    pub shape: Shape,
    /// Where its parameters lie among the graph's.
    #[serde(skip)]
    pub parameters: Range<usize>,
    /// Where its state lies in the graph's memory.
    #[serde(skip)]
    pub memory: Range<usize>,
}

/// One array of a step's parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Array {
    /// Its name within the step, such as `weight`.
    pub name: &'static str,
    /// Its axes. A layer's weights have a row for each input.
    pub shape: Vec<usize>,
    /// What its first values are.
    pub start: Start,
}

/// What an array holds before any learning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The random weights of this layer.
    Weights(Dense),
    /// Its biases.
    Bias(Dense),
    /// Uniform draws within one over the root of this.
    Uniform(usize),
    /// Ones.
    Ones,
    /// Zeros.
    Zeros,
    /// Whatever a custom encoder draws.
    Custom,
}

impl Array {
    /// How many numbers it has, or `usize::MAX` if that is more.
    pub fn elements(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }
}

impl Step {
    /// The layer of a dense step.
    #[inline]
    pub fn dense(&self) -> Dense {
        Dense { inputs: self.reads.width(), outputs: self.shape.width() }
    }

    /// The layer of a convolution.
    pub fn conv(&self, Filters { count, kernel, stride, padding }: Filters) -> Conv {
        let input = self.reads.grid();
        let channels_first = matches!(self.reads, Shape::Image(_));
        Conv { input, channels_first, filters: count, kernel, stride, padding }
    }

    /// The layer of a pooling.
    pub fn pool(&self) -> MaxPool {
        MaxPool { input: self.reads.grid() }
    }

    /// The layer of a memory.
    pub fn cell(&self, kind: CellKind) -> Cell {
        Cell { kind, inputs: self.reads.width(), size: self.shape.width() }
    }

    /// The shape of its result, from those of its inputs, or what it needs that they are not.
    pub(super) fn shape_from(&self, inputs: &[Shape]) -> Result<Shape, &'static str> {
        Ok(match (&self.op, inputs) {
            (&(Op::Input(shape) | Op::Field { shape, .. }), []) => shape,
            (Op::Custom(custom), []) => Shape::Row(custom.outputs),
            (Op::Input(_) | Op::Field { .. } | Op::Custom(_), _) => return Err("no input"),
            (&(Op::Dense { outputs } | Op::Memory { size: outputs, .. }), [_]) => {
                Shape::Row(outputs)
            }
            (&Op::Conv(filters), [Shape::Image(_) | Shape::Map(_)]) => {
                let Filters { kernel, stride, padding, .. } = filters;
                if padding >= kernel || stride == 0 || kernel.max(stride) > MAX_WINDOW {
                    return Err(
                        "a kernel and a stride from 1 to 64, and less padding than that kernel",
                    );
                }
                Shape::Map(self.conv(filters).output())
            }
            (Op::Conv(_), _) => return Err("an image or a map"),
            (Op::MaxPool, [Shape::Map(_)]) => Shape::Map(self.pool().output()),
            (Op::MaxPool, _) => return Err("a map"),
            (Op::Dropout { rate }, _) if !(0.0..1.0).contains(rate) => {
                return Err("a rate of at least 0 and below 1");
            }
            (Op::Activation(_) | Op::Dropout { .. }, &[shape]) => shape,
            (Op::Norm(_) | Op::BatchNorm, [shape]) => Shape::Row(shape.width()),
            (
                Op::Dense { .. }
                | Op::Memory { .. }
                | Op::Activation(_)
                | Op::Dropout { .. }
                | Op::Norm(_)
                | Op::BatchNorm,
                _,
            ) => return Err("one input"),
            (Op::Add, &[shape, other]) if shape == other => shape,
            (Op::Add, _) => return Err("two inputs of one shape"),
            (Op::Concat, _) => {
                Shape::Row(inputs.iter().map(|shape| shape.width()).fold(0, usize::saturating_add))
            }
        })
    }

    /// Its arrays of parameters, in the order in which they lie.
    pub fn arrays(&self) -> Vec<Array> {
        let array = |name, shape: &[usize], start| Array { name, shape: shape.into(), start };
        let layer = |dense: Dense, shape: &[usize]| {
            let bias = array("bias", &[dense.outputs], Start::Bias(dense));
            vec![array("weight", shape, Start::Weights(dense)), bias]
        };
        let width = self.shape.width();
        let scale = array("weight", &[width], Start::Ones);
        match self.op {
            Op::Custom(ref custom) => vec![array("custom", &[custom.parameters], Start::Custom)],
            Op::Dense { .. } => layer(self.dense(), &[self.reads.width(), width]),
            Op::Conv(filters) => {
                let conv = self.conv(filters);
                layer(conv.dense(), &[conv.kernel, conv.kernel, conv.input.channels, conv.filters])
            }
            Op::Norm(RowNorm::Rms) => vec![scale],
            Op::Norm(RowNorm::Layer) | Op::BatchNorm => {
                vec![scale, array("bias", &[width], Start::Zeros)]
            }
            Op::Memory { kind, size } => {
                let Dense { inputs, outputs } = self.cell(kind).input_layer();
                let start = Start::Uniform(size);
                vec![
                    array("input.weight", &[inputs, outputs], start),
                    array("input.bias", &[outputs], start),
                    array("hidden.weight", &[size, outputs], start),
                    array("hidden.bias", &[outputs], start),
                ]
            }
            Op::Input(_)
            | Op::Field { .. }
            | Op::MaxPool
            | Op::Activation(_)
            | Op::Dropout { .. }
            | Op::Add
            | Op::Concat => Vec::new(),
        }
    }
}
