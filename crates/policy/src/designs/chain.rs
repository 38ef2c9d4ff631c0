//! Turns [`Layer`]s into the steps of a graph.

use super::{ConvLayer, Layer, PoolLayer, Reduction, Sides};
use crate::{
    Activation, Error, Filters, Function, Graph, Op, Places, PoolKind, Products, Result, RowNorm,
    Shape, Window,
};

/// Added to what an absent item has, where that must lose to any other.
const NEVER: f32 = -1e30;
/// The most numbers of a rearrangement, whose places are listed before the graph checks its size.
const MAX_GATHERED: usize = 1 << 24;

/// Adds layers to a graph. Its methods take the number of the step to read, and return their last.
pub(super) struct Chain<'a> {
    pub graph: &'a mut Graph,
    /// What the names of its layers begin with.
    pub name: String,
    /// How many of them have weights so far.
    pub named: usize,
    /// The step that has a 1 for each item that is present, and else a 0.
    pub mask: Option<usize>,
}

impl Chain<'_> {
    pub fn layers(&mut self, layers: &[Layer], x: usize) -> Result<usize> {
        layers.iter().try_fold(x, |x, layer| self.layer(layer, x))
    }

    fn layer(&mut self, layer: &Layer, x: usize) -> Result<usize> {
        let mut activate = |activation| self.step(Op::Activation(activation), &[x]);
        match *layer {
            Layer::Relu => activate(Activation::Relu),
            Layer::LeakyRelu => activate(Activation::LeakyRelu),
            Layer::Elu => activate(Activation::Elu),
            Layer::Silu => activate(Activation::Silu),
            Layer::Gelu => activate(Activation::Gelu),
            Layer::Mish => activate(Activation::Mish),
            Layer::Tanh => activate(Activation::Tanh),
            Layer::Sigmoid => activate(Activation::Sigmoid),
            Layer::Conv(ConvLayer { filters, kernel, stride, padding, dilation }) => {
                let window = self.window(x, kernel, [stride, padding, dilation])?;
                self.learned(Op::Conv(Filters { count: filters, window }), x)
            }
            Layer::MaxPool(sizes) => self.slide(PoolKind::Max, sizes, x),
            Layer::MeanPool(sizes) => self.slide(PoolKind::Mean, sizes, x),
            Layer::Dense(outputs) => self.learned(Op::Dense { outputs }, x),
            Layer::Embedding(_) => Err(refusal("an embedding must be the first layer")),
            Layer::Attention(heads) => self.attend(heads, x),
            Layer::Pool(reduction) => self.reduce(reduction, x),
            Layer::Residual(ref layers) => {
                let x = self.channels_last(x)?;
                let branch = self.layers(layers, x)?;
                let [given, made] = [x, branch].map(|step| self.shape(step));
                if given.width() != made.width() {
                    return Err(refusal(format!(
                        "a residual block must keep the size, but makes {made} of {given}"
                    )));
                }
                self.step(Op::Add, &[x, branch])
            }
            Layer::Concat(ref chains) => {
                let parts = chains.iter().map(|layers| self.layers(layers, x));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                self.step(Op::Concat, &parts)
            }
            Layer::Slice([first, end]) => self.slice(first, end, x),
            Layer::Flatten => self.step(Op::Concat, &[x]),
            Layer::LayerNorm => {
                let x = self.channels_last(x)?;
                let normal = self.learned(Op::Norm(RowNorm::Layer), x)?;
                self.reshape(self.shape(x), normal)
            }
            Layer::BatchNorm => {
                let x = self.channels_last(x)?;
                self.learned(Op::BatchNorm, x)
            }
            Layer::Dropout(rate) => self.step(Op::Dropout { rate: rate as f32 }, &[x]),
        }
    }

    pub fn shape(&self, step: usize) -> Shape {
        self.graph.steps()[step].shape
    }

    pub fn step(&mut self, op: Op, inputs: &[usize]) -> Result<usize> {
        self.graph.add("", op, inputs)
    }

    pub fn learned(&mut self, op: Op, x: usize) -> Result<usize> {
        self.named += 1;
        self.graph.add(&format!("{}.{}", self.name, self.named - 1), op, &[x])
    }

    fn affine(&mut self, scale: f32, shift: f32, x: usize) -> Result<usize> {
        self.step(Op::Function(Function::Affine { scale, shift }), &[x])
    }

    /// The numbers of `x` from `first` on, along axes of these sizes and strides.
    pub fn gather(
        &mut self,
        shape: Shape,
        first: usize,
        axes: &[(usize, usize)],
        x: usize,
    ) -> Result<usize> {
        if shape.width() > MAX_GATHERED {
            return Err(refusal(format!("{shape} has more than {MAX_GATHERED} numbers")));
        }
        self.step(Op::Gather { shape, places: Places::strided(first, axes) }, &[x])
    }

    pub fn reshape(&mut self, shape: Shape, x: usize) -> Result<usize> {
        if self.shape(x) == shape { Ok(x) } else { self.gather(shape, 0, &[(shape.width(), 1)], x) }
    }

    pub fn channels_last(&mut self, x: usize) -> Result<usize> {
        let Shape::Image(grid) = self.shape(x) else { return Ok(x) };
        let places = grid.height * grid.width;
        self.gather(Shape::Map(grid), 0, &[(places, 1), (grid.channels, places)], x)
    }

    /// `x` as a list with an item for each place, with their count and width.
    fn items(&mut self, x: usize) -> Result<(usize, usize, usize)> {
        if let row @ Shape::Row(_) = self.shape(x) {
            return Err(refusal(format!("attention and pool need a list or a grid, not {row}")));
        }
        let x = self.channels_last(x)?;
        let width = self.shape(x).grid().channels;
        let count = self.shape(x).width() / width;
        Ok((self.reshape(Shape::Set { count, width }, x)?, count, width))
    }

    fn slice(&mut self, first: usize, end: usize, x: usize) -> Result<usize> {
        let x = self.channels_last(x)?;
        let shape = self.shape(x);
        let channels = shape.grid().channels;
        if first >= end || end > channels {
            return Err(refusal(format!(
                "the slice [{first}, {end}] takes none of {channels} channels, or goes past them"
            )));
        }
        let axes = [(shape.width() / channels, channels), (end - first, 1)];
        self.gather(shape.with_channels(end - first), first, &axes, x)
    }

    /// From a kernel and any stride, padding and dilation.
    fn window(&self, x: usize, kernel: Sides, others: [Option<Sides>; 3]) -> Result<Window> {
        let shape = self.shape(x);
        if let Shape::Row(_) = shape {
            return Err(refusal(format!(
                "a convolution or a pooling needs a grid or a list, not {shape}; give a `shape`"
            )));
        }
        let pair = |sides: Option<Sides>, neutral| match sides.unwrap_or(Sides::All(neutral)) {
            Sides::All(size) if shape.grid().height == 1 => [neutral, size],
            Sides::All(size) => [size; 2],
            Sides::Each(sizes) => sizes,
        };
        let [stride, padding, dilation] = others;
        Ok(Window {
            kernel: pair(Some(kernel), 1),
            stride: pair(stride, 1),
            padding: pair(padding, 0),
            dilation: pair(dilation, 1),
        })
    }

    fn slide(&mut self, kind: PoolKind, sizes: PoolLayer, x: usize) -> Result<usize> {
        let PoolLayer { kernel, stride, padding } = sizes;
        let window = self.window(x, kernel, [stride.or(Some(kernel)), padding, None])?;
        let x = self.channels_last(x)?;
        self.step(Op::Pool { kind, window }, &[x])
    }

    /// The mask, if there is one, for `count` items.
    fn mask_of(&self, count: usize) -> Result<Option<usize>> {
        match self.mask.map(|mask| self.shape(mask).width()) {
            Some(entries) if entries != count => {
                Err(refusal(format!("the mask has {entries} entries, but there are {count} items")))
            }
            _ => Ok(self.mask),
        }
    }

    /// Joins each item's entry of `entries` to each of its numbers, by `op`.
    fn by_item(&mut self, op: Op, x: usize, entries: usize) -> Result<usize> {
        let shape = self.shape(x);
        let width = shape.grid().channels;
        let spread = self.gather(shape, 0, &[(shape.width() / width, 1), (width, 0)], entries)?;
        self.step(op, &[x, spread])
    }

    /// `x` with zeros for the items that are absent.
    pub fn hide_absent(&mut self, x: usize) -> Result<usize> {
        let shape = self.shape(x);
        let mask = self.mask_of(shape.width() / shape.grid().channels)?;
        mask.map_or(Ok(x), |mask| self.by_item(Op::Mul, x, mask))
    }

    fn attend(&mut self, heads: usize, x: usize) -> Result<usize> {
        let (x, count, width) = self.items(x)?;
        if !width.is_multiple_of(heads) {
            return Err(refusal(format!(
                "attention's {heads} heads must divide the items' width, which is {width}"
            )));
        }
        let depth = width / heads;
        let all = self.learned(Op::Dense { outputs: 3 * width }, x)?;
        let (head, item, channel) = ((heads, depth), (count, 3 * width), (depth, 1));
        let row = Shape::Row(count * width);
        let queries = self.gather(row, 0, &[head, item, channel], all)?;
        let keys = self.gather(row, width, &[head, channel, item], all)?;
        let values = self.gather(row, 2 * width, &[head, item, channel], all)?;

        let likeness = Products { rows: count, depth, columns: count };
        let scores = self.step(Op::Products(likeness), &[queries, keys])?;
        let mut scores = self.affine((depth as f32).sqrt().recip(), 0.0, scores)?;
        if let Some(mask) = self.mask_of(count)? {
            let penalties = self.affine(-NEVER, NEVER, mask)?;
            let spread =
                self.gather(self.shape(scores), 0, &[(heads * count, 0), (count, 1)], penalties)?;
            scores = self.step(Op::Add, &[scores, spread])?;
        }
        let shares = self.step(Op::Softmax, &[scores])?;
        let mixing = Products { rows: count, depth: count, columns: depth };
        let mixed = self.step(Op::Products(mixing), &[shares, values])?;
        let by_item = [(count, depth), (heads, count * depth), channel];
        let joined = self.gather(self.shape(x), 0, &by_item, mixed)?;
        self.learned(Op::Dense { outputs: width }, joined)
    }

    fn reduce(&mut self, reduction: Reduction, x: usize) -> Result<usize> {
        let (x, count, width) = self.items(x)?;
        let mask = self.mask_of(count)?;
        let over_items = |chain: &mut Self, kind, x| {
            chain.step(Op::Pool { kind, window: Window::covering(chain.shape(x).grid()) }, &[x])
        };
        let of_mask = |chain: &mut Self, kind, mask| {
            let column = chain.reshape(Shape::Set { count, width: 1 }, mask)?;
            over_items(chain, kind, column)
        };
        let pooled = match (reduction, mask) {
            (Reduction::Max, None) => over_items(self, PoolKind::Max, x)?,
            (Reduction::Mean, None) => over_items(self, PoolKind::Mean, x)?,
            (Reduction::Max, Some(mask)) => {
                let penalties = self.affine(-NEVER, NEVER, mask)?;
                let present = self.by_item(Op::Add, x, penalties)?;
                let greatest = over_items(self, PoolKind::Max, present)?;
                let any = of_mask(self, PoolKind::Max, mask)?;
                self.by_item(Op::Mul, greatest, any)?
            }
            (Reduction::Mean, Some(mask)) => {
                let present = self.hide_absent(x)?;
                let mean = over_items(self, PoolKind::Mean, present)?;
                let share = of_mask(self, PoolKind::Mean, mask)?;
                let one_at_least = Function::Clamp { low: (count as f32).recip(), high: 1.0 };
                let share = self.step(Op::Function(one_at_least), &[share])?;
                let factor = self.step(Op::Function(Function::Power(-1.0)), &[share])?;
                self.by_item(Op::Mul, mean, factor)?
            }
            (Reduction::Sum, _) => {
                let present = self.hide_absent(x)?;
                let mean = over_items(self, PoolKind::Mean, present)?;
                self.affine(count as f32, 0.0, mean)?
            }
        };
        self.reshape(Shape::Row(width), pooled)
    }
}

pub(super) fn refusal(reason: impl Into<String>) -> Error {
    Error::Setting(reason.into())
}
