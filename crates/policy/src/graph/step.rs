//! One step of a graph, with the parameters that it has.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tolman_kernels::{
    Cell, CellKind, Conv, Dense, NORM_EPSILON, Pool, PoolKind, Renorm, RowNorm, Window,
};

use super::{Filters, Op, Shape};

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
    /// The earlier step whose parameters it uses, if it has none of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tied: Option<usize>,
    /// The names of those of its [arrays](Self::arrays) that do not learn. A frozen bias starts at
    /// zero, which makes a layer without one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frozen: Vec<String>,
    /// For a batch norm, constants with which it renormalises in training.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renorm: Option<Renorm>,
    /// For a dense layer, whether training keeps each output's incoming weights at length 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unit_weights: bool,
    /// The shape of its first input.
    #[serde(skip)]
    pub reads: Shape,
    /// The shape of its result.
    #[serde(skip)]
    pub shape: Shape,
    /// Where its own parameters lie among the graph's.
    #[serde(skip)]
    pub parameters: Range<usize>,
    /// Where those lie that it uses: its own, or those that it is tied to.
    #[serde(skip)]
    pub weights: Range<usize>,
    /// Where its state lies in the graph's memory.
    #[serde(skip)]
    pub memory: Range<usize>,
    /// Where a batch norm's running means, and then its variances, lie among all of the graph's.
    #[serde(skip)]
    pub statistics: Range<usize>,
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
    /// Whether it keeps them, unless it is given others.
    pub is_frozen: bool,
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
    /// Standard normal draws.
    Normal,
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
    /// A step that has yet to be [added](crate::Graph::add_step) to a graph.
    pub fn new(name: &str, op: Op, inputs: &[usize]) -> Self {
        Self {
            name: name.into(),
            op,
            inputs: inputs.into(),
            tied: None,
            frozen: Vec::new(),
            renorm: None,
            unit_weights: false,
            reads: Shape::default(),
            shape: Shape::default(),
            parameters: 0..0,
            weights: 0..0,
            memory: 0..0,
            statistics: 0..0,
        }
    }

    /// What a batch norm adds to the variance.
    pub fn epsilon(&self) -> f32 {
        self.renorm.map_or(NORM_EPSILON, |renorm| renorm.eps as f32)
    }

    /// The layer of a dense step.
    #[inline]
    pub fn dense(&self) -> Dense {
        Dense { inputs: self.reads.item(), outputs: self.shape.item() }
    }

    /// The layer of a convolution.
    pub fn conv(&self, Filters { count, window }: Filters) -> Conv {
        let channels_first = matches!(self.reads, Shape::Image(_));
        Conv { input: self.reads.grid(), channels_first, filters: count, window }
    }

    /// The layer of a pooling.
    pub fn pool(&self, kind: PoolKind, window: Window) -> Pool {
        Pool { kind, input: self.reads.grid(), window }
    }

    /// The layer of a memory.
    pub fn cell(&self, kind: CellKind) -> Cell {
        Cell { kind, inputs: self.reads.width(), size: self.shape.width() }
    }

    /// How many channels it puts out at each place.
    #[inline]
    pub fn channels(&self) -> usize {
        self.shape.grid().channels
    }

    /// About how many multiplications a row takes.
    pub fn work(&self) -> usize {
        match self.op {
            Op::Products(products) => self.shape.width().saturating_mul(products.depth),
            Op::Embedding(_) => self.shape.width(),
            _ => (self.shape.width() / self.channels()).saturating_mul(self.weights.len()),
        }
    }

    /// Its own arrays of parameters, in the order in which they lie.
    pub fn arrays(&self) -> Vec<Array> {
        if self.tied.is_some() { Vec::new() } else { self.used_arrays() }
    }

    pub(super) fn used_arrays(&self) -> Vec<Array> {
        let array = |name, shape: &[usize], start| {
            let is_frozen = self.frozen.iter().any(|frozen| frozen == name);
            let is_absent = is_frozen && matches!(start, Start::Bias(_));
            let start = if is_absent { Start::Zeros } else { start };
            Array { name, shape: shape.into(), start, is_frozen }
        };
        let layer = |dense: Dense, shape: &[usize]| {
            let bias = array("bias", &[dense.outputs], Start::Bias(dense));
            vec![array("weight", shape, Start::Weights(dense)), bias]
        };
        let width = self.channels();
        let scale = array("weight", &[width], Start::Ones);
        match self.op {
            Op::Custom(ref custom) => vec![array("custom", &[custom.parameters], Start::Custom)],
            Op::Weights(_) => vec![array("weight", &[width], Start::Zeros)],
            Op::Dense { .. } => layer(self.dense(), &[self.reads.item(), width]),
            Op::Embedding(table) => vec![array("weight", &[table.count, width], Start::Normal)],
            Op::Conv(filters) => {
                let conv = self.conv(filters);
                let [rows, columns] = conv.window.kernel;
                layer(conv.dense(), &[rows, columns, conv.input.channels, width])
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
            | Op::Constant(_)
            | Op::Pool { .. }
            | Op::Activation(_)
            | Op::Function(_)
            | Op::Softmax
            | Op::Dropout { .. }
            | Op::Add
            | Op::Mul
            | Op::Products(_)
            | Op::Concat
            | Op::Gather { .. } => Vec::new(),
        }
    }
}
