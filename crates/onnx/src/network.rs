//! The second stage: from the prepared fields to the logits, means or action values of a [`Network`].

use tolman_kernels::{Activation, Conv, Dense, Grid, MaxPool, RowNorm};
use tolman_policy::{Head, Network, Op, Shape, Step, Support};

use crate::graph::{Attribute, Columns, Graph, Port, Tensor};
use crate::{Error, memory};

/// Runs the steps on the observation's `fields`, which are absent where they are not read.
/// Returns the output, and any next memory with its port.
pub fn forward(
    graph: &mut Graph,
    network: &Network,
    fields: &[Option<Tensor>],
) -> Result<(Tensor, Option<(Port, Tensor)>), Error> {
    let steps = network.spec().graph.steps();
    let port = |name| Port::floats(name, network.spec().memory_width());
    let has_memory = network.spec().memory_width() > 0;
    let mut before = has_memory.then(|| Columns::of(graph.input(&port("memory"))));
    // Grids have their own axes here, with the channels first.
    let mut values = Vec::<Tensor>::new();
    let mut after = Vec::new();
    for step @ Step { op, inputs, shape, .. } in steps {
        let parameters = &network.weights()[step.parameters.clone()];
        let given: Vec<_> = inputs.iter().map(|&input| values[input]).collect();
        let row = |graph: &mut Graph, which: usize| {
            as_row(graph, given[which], steps[inputs[which]].shape)
        };
        values.push(match *op {
            Op::Input(_) => {
                let all = graph.concat(&Vec::from_iter(fields.iter().flatten().copied()), 1);
                from_row(graph, all, *shape)
            }
            Op::Custom(ref custom) => {
                return Err(Error::Unsupported(format!("the custom encoder {:?}", custom.name)));
            }
            Op::Field { index, .. } => from_row(graph, fields[index].expect("it is read"), *shape),
            Op::Dense { .. } => {
                let x = row(graph, 0);
                dense(graph, x, step.dense(), parameters)
            }
            Op::Conv(filters) => convolve(graph, given[0], step.conv(filters), parameters),
            Op::MaxPool => slide(
                graph,
                "MaxPool",
                &given,
                [MaxPool::KERNEL, MaxPool::STRIDE, MaxPool::PADDING],
            ),
            Op::Activation(activation) => activate(graph, given[0], activation),
            Op::Norm(kind) => {
                let x = row(graph, 0);
                let x = standardize(graph, x, kind);
                scale_and_shift(graph, x, parameters.split_at(shape.width()))
            }
            Op::BatchNorm => {
                let x = row(graph, 0);
                scale_and_shift(graph, x, parameters.split_at(shape.width()))
            }
            Op::Dropout { .. } => given[0],
            Op::Add => graph.op("Add", &given),
            Op::Concat => {
                let rows: Vec<_> = (0..given.len()).map(|which| row(graph, which)).collect();
                graph.concat(&rows, 1)
            }
            Op::Memory { kind, .. } => {
                let x = row(graph, 0);
                let before = before.as_mut().expect("it has memory");
                let state = memory::step(graph, step.cell(kind), parameters, x, before);
                after.extend(&state);
                state[0]
            }
        });
    }
    let output = as_row(graph, values[steps.len() - 1], steps[steps.len() - 1].shape);
    Ok((output, has_memory.then(|| (port("next_memory"), graph.concat(&after, 1)))))
}

/// Each row of the result begins with the distribution's parameters.
pub fn head(graph: &mut Graph, network: &Network, x: Tensor) -> Result<Tensor, Error> {
    Ok(match network.spec().head {
        Head::Sde { clip_mean: Some(limit), .. } => graph.clamp(x, &[-limit], &[limit]),
        Head::Values { support: Some(support), .. } => {
            expectations(graph, x, support, network.distribution().head_width())
        }
        Head::Independent { .. }
        | Head::Sde { clip_mean: None, .. }
        | Head::MeanAndStd
        | Head::Deterministic
        | Head::Mode { .. }
        | Head::Values { support: None, .. } => x,
        head => return Err(Error::Unsupported(format!("the head {head:?}"))),
    })
}

fn as_row(graph: &mut Graph, mut x: Tensor, shape: Shape) -> Tensor {
    match shape {
        Shape::Row(_) => return x,
        Shape::Image(_) => {}
        Shape::Map(_) => {
            x = graph.op_with("Transpose", &[x], &[("perm", Attribute::Ints(&[0, 2, 3, 1]))])
        }
    }
    graph.reshape(x, &[shape.width()])
}

fn from_row(graph: &mut Graph, x: Tensor, shape: Shape) -> Tensor {
    let Grid { height, width, channels } = shape.grid();
    match shape {
        Shape::Row(_) => x,
        Shape::Image(_) => graph.reshape(x, &[channels, height, width]),
        Shape::Map(_) => {
            let x = graph.reshape(x, &[height, width, channels]);
            graph.op_with("Transpose", &[x], &[("perm", Attribute::Ints(&[0, 3, 1, 2]))])
        }
    }
}

/// Applies one layer's weights and bias.
pub fn dense(graph: &mut Graph, x: Tensor, dense: Dense, parameters: &[f32]) -> Tensor {
    let (weights, bias) = parameters.split_at(dense.inputs * dense.outputs);
    let weights = graph.constant(&[dense.inputs, dense.outputs], weights);
    let bias = graph.vector(bias);
    graph.op("Gemm", &[x, weights, bias])
}

fn convolve(graph: &mut Graph, x: Tensor, conv: Conv, parameters: &[f32]) -> Tensor {
    let Conv { input, filters, kernel, stride, padding, .. } = conv;
    let (weights, bias) = parameters.split_at(conv.dense().inputs * filters);
    // Ours are by place, channel and filter. ONNX wants the reverse.
    let mut by_filter = Vec::with_capacity(weights.len());
    for filter in 0..filters {
        for channel in 0..input.channels {
            let places = weights.chunks_exact(input.channels * filters);
            by_filter.extend(places.map(|place| place[channel * filters + filter]));
        }
    }
    let weights = graph.constant(&[filters, input.channels, kernel, kernel], &by_filter);
    let bias = graph.vector(bias);
    slide(graph, "Conv", &[x, weights, bias], [kernel, stride, padding])
}

/// Applies an operator on square windows of this side, stride and padding.
fn slide(graph: &mut Graph, op: &str, inputs: &[Tensor], window: [usize; 3]) -> Tensor {
    let [side, stride, padding] = window.map(|size| size as i64);
    let attributes = [
        ("kernel_shape", Attribute::Ints(&[side; 2])),
        ("strides", Attribute::Ints(&[stride; 2])),
        ("pads", Attribute::Ints(&[padding; 4])),
    ];
    graph.op_with(op, inputs, &attributes)
}

/// Spelt out, since `LayerNormalization` needs opset 17.
fn standardize(graph: &mut Graph, mut x: Tensor, kind: RowNorm) -> Tensor {
    let along_rows = [("axes", Attribute::Ints(&[1]))];
    match kind {
        RowNorm::Layer => {
            let mean = graph.op_with("ReduceMean", &[x], &along_rows);
            x = graph.op("Sub", &[x, mean]);
        }
        RowNorm::Rms => {}
    }
    let squares = graph.op("Mul", &[x, x]);
    let variance = graph.op_with("ReduceMean", &[squares], &along_rows);
    let variance = graph.by_column("Add", variance, &[kind.epsilon()]);
    let spread = graph.op("Sqrt", &[variance]);
    graph.op("Div", &[x, spread])
}

fn scale_and_shift(graph: &mut Graph, x: Tensor, (scale, shift): (&[f32], &[f32])) -> Tensor {
    let scaled = graph.by_column("Mul", x, scale);
    if shift.is_empty() { scaled } else { graph.by_column("Add", scaled, shift) }
}

fn activate(graph: &mut Graph, x: Tensor, activation: Activation) -> Tensor {
    match activation {
        Activation::Tanh => graph.op("Tanh", &[x]),
        Activation::Relu => graph.op("Relu", &[x]),
        Activation::LeakyRelu => {
            graph.op_with("LeakyRelu", &[x], &[("alpha", Attribute::Float(Activation::LEAK))])
        }
        Activation::Elu => graph.op("Elu", &[x]),
        Activation::Silu => {
            let gate = graph.op("Sigmoid", &[x]);
            graph.op("Mul", &[x, gate])
        }
        Activation::Gelu => {
            let scaled = graph.by_column("Mul", x, &[std::f32::consts::FRAC_1_SQRT_2]);
            let erf = graph.op("Erf", &[scaled]);
            let twice = graph.by_column("Add", erf, &[1f32]);
            let gate = graph.by_column("Mul", twice, &[0.5f32]);
            graph.op("Mul", &[x, gate])
        }
        Activation::Mish => {
            let soft = graph.op("Softplus", &[x]);
            let gate = graph.op("Tanh", &[soft]);
            graph.op("Mul", &[x, gate])
        }
    }
}

/// The expected return of each choice, from its logits over the support.
fn expectations(graph: &mut Graph, logits: Tensor, support: Support, choices: usize) -> Tensor {
    let logits = graph.reshape(logits, &[choices, support.atoms]);
    let chances = graph.op_with("Softmax", &[logits], &[("axis", Attribute::Int(2))]);
    let returns = graph.constant(&[support.atoms, 1], &support.returns().collect::<Vec<_>>());
    let values = graph.op("MatMul", &[chances, returns]);
    graph.reshape(values, &[choices])
}
