use std::collections::{BTreeMap, btree_map};

use burn::tensor::module::{avg_pool2d, conv2d, max_pool2d};
use burn::tensor::ops::{AvgPoolOptions, ConvOptions, MaxPoolOptions};
use burn::tensor::{Tensor, activation};
use tolman_kernels::{Cell, CellKind, Dense, Grid, PoolKind, RowNorm, Window};
use tolman_policy::{Graph, Op, Shape, Step};

use super::batch_norm::standardize;
use super::functions::{activate, apply, embed, products};
use super::split::split;
use crate::host::indices;
use crate::ops::{Ran, Weights};
use crate::{Input, Pixels, matrix, select_rows};

/// Each array of some flat parameters, under where it begins among them.
fn arrays(graph: &Graph, flat: Tensor<1>) -> BTreeMap<usize, Tensor<1>> {
    let all = graph.steps().iter().flat_map(Step::arrays);
    let lengths: Vec<_> = all.map(|array| array.elements()).collect();
    let frozen = graph.frozen();
    let mut end = 0;
    let place = |array: Tensor<1>| {
        let own = end..end + array.dims()[0];
        end = own.end;
        (own.start, if frozen.contains(&own) { array.without_autodiff() } else { array })
    };
    split(flat, &lengths).into_iter().map(place).collect()
}

/// Hands out a step's arrays.
struct Arrays<'a>(btree_map::Range<'a, usize, Tensor<1>>);

impl Arrays<'_> {
    fn take<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        self.0.next().expect("the step has that array").1.clone().reshape(shape)
    }

    fn dense(
        &mut self,
        Dense { inputs, outputs }: Dense,
    ) -> impl Fn(Tensor<2>) -> Tensor<2> + use<> {
        let weights = self.take([inputs, outputs]);
        let bias = self.take([1, outputs]);
        move |x| x.matmul(weights.clone()) + bias.clone()
    }
}

/// See [`ops::network`](crate::ops::network).
pub fn network(graph: &Graph, weights: Vec<Weights>, input: Input<'_>, remembers: bool) -> Ran {
    let each = weights.into_iter().map(|weights| run(graph, weights, &input, remembers));
    let both = |first: Ran, second: Ran| Ran {
        output: super::side_by_side(first.output, second.output),
        moments: [first.moments, second.moments].concat(),
        memory: first.memory,
    };
    each.reduce(both).expect("there are weights")
}

fn run(
    graph: &Graph,
    Weights { values, masks, running }: Weights,
    input: &Input<'_>,
    remembers: bool,
) -> Ran {
    let mut results = Vec::<Tensor<2>>::new();
    let mut moments = Vec::new();
    let mut memory = Vec::new();
    let all = arrays(graph, values);
    let rows = input.len();
    let device = input.device();
    for (number, step) in graph.steps().iter().enumerate() {
        let mut arrays = Arrays(all.range(step.weights.clone()));
        let width = step.shape.width();
        let given = |which: usize| results[step.inputs[which]].clone();
        // Steps that take each item, or each channel, by itself get a row for each.
        let items = |width| given(0).reshape([rows * step.reads.width() / width, width]);
        let x = || match step.op {
            Op::Dense { .. } => items(step.reads.item()),
            Op::Norm(_) | Op::BatchNorm | Op::Softmax => items(step.channels()),
            _ => given(0),
        };
        let row = [1, step.channels()];
        let result = match step.op {
            Op::Input(_) | Op::Custom(_) => input.rows.clone().expect("the rows are given"),
            Op::Field { index, .. } => input.observations().field(index),
            Op::Weights(_) => arrays.take(row).expand([rows, width]),
            Op::Constant(ref values) => {
                matrix(values.clone(), width, &device).expand([rows, width])
            }
            Op::Dense { .. } => arrays.dense(step.dense())(x()),
            Op::Embedding(table) => embed(arrays.take([table.count, table.width]), x()),
            Op::Conv(filters) => {
                let conv = step.conv(filters);
                let Window { kernel, stride, padding, dilation } = conv.window;
                let shape = [kernel[0], kernel[1], conv.input.channels, conv.filters];
                let weights = arrays.take(shape).permute([3, 2, 0, 1]);
                let bias = arrays.take([conv.filters]);
                let options = ConvOptions::new(stride, padding, dilation, 1);
                on_grid(x(), step.reads, |x| conv2d(x, weights, Some(bias), options))
            }
            Op::Pool { kind, window } => on_grid(x(), step.reads, |x| pool(kind, window, x)),
            Op::Activation(function) => activate(function, x()),
            Op::Function(function) => apply(function, x()),
            Op::Softmax => activation::softmax(x(), 1),
            Op::Norm(kind) => {
                let standard =
                    |x: Tensor<2>| x.clone() / (x.square().mean_dim(1) + kind.epsilon()).sqrt();
                match kind {
                    RowNorm::Layer => {
                        standard(x() - x().mean_dim(1)) * arrays.take(row) + arrays.take(row)
                    }
                    RowNorm::Rms => standard(x()) * arrays.take(row),
                }
            }
            Op::BatchNorm => {
                let mut x = x();
                if let Some(running) = &running {
                    let own;
                    (x, own) = standardize(x, step, running);
                    moments.extend(own.map(|one| one.flatten(0, 1)));
                }
                x * arrays.take(row) + arrays.take(row)
            }
            Op::Dropout { .. } => {
                let mask = |masks: &Vec<Vec<f32>>| matrix(masks[number].clone(), width, &device);
                masks.iter().map(mask).fold(x(), Tensor::mul)
            }
            Op::Add => x() + given(1),
            Op::Mul => x() * given(1),
            Op::Products(sizes) => products(sizes, x(), given(1)),
            Op::Concat => Tensor::cat((0..step.inputs.len()).map(given).collect(), 1),
            Op::Gather { ref places, .. } => {
                x().select(1, indices(&Vec::from_iter(places.iter()), &device))
            }
            Op::Memory { kind, .. } => {
                let (packing, first) = input.sequences.clone().expect("the rows are in sequences");
                let first = first.narrow(1, step.memory.start, step.memory.len());
                let (outputs, states) =
                    recur(step.cell(kind), arrays, x(), &first, &packing.counts);
                memory.extend(remembers.then(|| select_rows(states, &packing.ends)));
                outputs
            }
        };
        results.push(result.reshape([rows, width]));
    }
    Ran {
        output: results.pop().expect("a graph has a step"),
        moments: Vec::from_iter((!moments.is_empty()).then(|| Tensor::cat(moments, 0))),
        memory: (!memory.is_empty()).then(|| Tensor::cat(memory, 1)),
    }
}

/// Applies one of burn's operations on images, which have the channels first, to rows.
fn on_grid(
    x: Tensor<2>,
    shape: Shape,
    operation: impl FnOnce(Tensor<4>) -> Tensor<4>,
) -> Tensor<2> {
    let rows = x.dims()[0];
    let Grid { height, width, channels } = shape.grid();
    let x = match shape {
        Shape::Image(_) => x.reshape([rows, channels, height, width]),
        Shape::Row(_) | Shape::Set { .. } | Shape::Map(_) => {
            x.reshape([rows, height, width, channels]).permute([0, 3, 1, 2])
        }
    };
    operation(x).permute([0, 2, 3, 1]).flatten(1, 3)
}

fn pool(kind: PoolKind, Window { kernel, stride, padding, .. }: Window, x: Tensor<4>) -> Tensor<4> {
    match kind {
        PoolKind::Max => {
            max_pool2d(x, MaxPoolOptions::new(kernel).with_stride(stride).with_padding(padding))
        }
        PoolKind::Mean => {
            avg_pool2d(x, AvgPoolOptions::new(kernel).with_stride(stride).with_padding(padding))
        }
    }
}

/// See [`ops::unpack`](crate::ops::unpack).
pub fn unpack(pixels: &Pixels) -> Tensor<2> {
    let byte = |place: i32| {
        let shift = 8 * if cfg!(target_endian = "little") { place } else { 3 - place };
        pixels.packed.clone().bitwise_right_shift_scalar(shift).bitwise_and_scalar(255).float()
    };
    let bytes = Tensor::stack::<3>((0..4).map(byte).collect(), 2);
    bytes.flatten::<2>(1, 2).narrow(1, 0, pixels.len()) / pixels.divisor()
}

/// Each row's output, and as constants the `first` states followed by those after each row.
fn recur(
    cell: Cell,
    mut arrays: Arrays<'_>,
    input: Tensor<2>,
    first: &Tensor<2>,
    counts: &[usize],
) -> (Tensor<2>, Tensor<2>) {
    let from_input = arrays.dense(cell.input_layer())(input);
    let hidden = arrays.dense(cell.hidden_layer());
    let part = |all: &Tensor<2>, index: usize| all.clone().narrow(1, index * cell.size, cell.size);
    let mut states = vec![first.clone()];
    for (step, (seen, &count)) in split(from_input, counts).into_iter().zip(counts).enumerate() {
        let before = states[step].clone().narrow(0, 0, count);
        let recalled = hidden(part(&before, 0));
        let sums = seen.clone() + recalled.clone();
        let gate = |index| activation::sigmoid(part(&sums, index));
        states.push(match cell.kind {
            CellKind::Lstm => {
                let kept = gate(1) * part(&before, 1) + gate(0) * part(&sums, 2).tanh();
                Tensor::cat(vec![gate(3) * kept.clone().tanh(), kept], 1)
            }
            CellKind::Gru => {
                let new = (part(&seen, 2) + gate(0) * part(&recalled, 2)).tanh();
                gate(1) * (before - new.clone()) + new
            }
        });
    }
    let states = Tensor::cat(states, 0);
    let outputs = part(&states, 0).narrow(0, first.dims()[0], counts.iter().sum());
    (outputs, states.without_autodiff())
}
