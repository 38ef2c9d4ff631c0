//! The second stage: from the prepared fields to the logits, means or action values of a [`Network`].

use tolman_kernels::{Conv, Dense, Grid, PoolKind, RowNorm, Window};
use tolman_policy::{Head, Network, Op, Shape, Step, Support};
use tolman_spaces::Plane;

use crate::functions::{activate, apply};
use crate::graph::{Attribute, Columns, Graph, Port, Tensor};
use crate::{Error, memory};

/// What a run of some steps gives.
pub struct Results {
    pub output: Tensor,
    /// The input of the last dense layer, if there is one.
    pub latent: Option<(Tensor, Shape)>,
    /// Any next memory, with its port.
    pub next_memory: Option<(Port, Tensor)>,
}

/// Runs the steps on the observation's `fields`, which are absent where they are not read, and for a
/// critic on the `action`. Any memory comes in through an input of the given name.
pub fn forward(
    graph: &mut Graph,
    (steps, weights): (&tolman_policy::Graph, &[f32]),
    fields: &[Option<Tensor>],
    action: Option<Tensor>,
    memory: &str,
) -> Result<Results, Error> {
    let port = |name: &str| Port::floats(name, steps.memory_width());
    let has_memory = steps.memory_width() > 0;
    let mut before = has_memory.then(|| Columns::of(graph.input(&port(memory))));
    let steps = steps.steps();
    let any_field = || {
        let field = fields.iter().flatten().next().copied();
        field.ok_or_else(|| Error::Unsupported("a network that reads nothing".into()))
    };
    // Grids have their own axes here, with the channels first. All else is rows.
    let mut values = Vec::<Tensor>::new();
    let mut after = Vec::new();
    let mut latent = None;
    for step @ Step { op, inputs, shape, .. } in steps {
        let parameters = &weights[step.weights.clone()];
        let given: Vec<_> = inputs.iter().map(|&input| values[input]).collect();
        let shaped = |graph: &mut Graph, which: usize, wanted: Shape| {
            let own = steps[inputs[which]].shape;
            if own == wanted {
                return given[which];
            }
            let row = as_row(graph, given[which], own);
            from_row(graph, row, wanted)
        };
        let row = |graph: &mut Graph, which: usize| shaped(graph, which, Shape::Row(0));
        let grid = |graph: &mut Graph| match step.reads {
            Shape::Set { .. } => shaped(graph, 0, Shape::Map(step.reads.grid())),
            _ => given[0],
        };
        // Gives `work` a row for each `width` numbers of the input.
        let by_item = |graph: &mut Graph, width, work: &dyn Fn(&mut Graph, Tensor) -> Tensor| {
            let x = row(graph, 0);
            if width == step.reads.width() && matches!(shape, Shape::Row(_)) {
                return work(graph, x);
            }
            let items = graph.reshape(x, &[width]);
            let items = work(graph, items);
            let y = graph.reshape(items, &[shape.width()]);
            from_row(graph, y, *shape)
        };
        values.push(match *op {
            Op::Input(_) => {
                let all = graph.concat(&Vec::from_iter(fields.iter().flatten().copied()), 1);
                from_row(graph, all, *shape)
            }
            Op::Custom(ref custom) => {
                return Err(Error::Unsupported(format!("the custom encoder {:?}", custom.name)));
            }
            Op::Field { index, .. } => {
                let field = fields.get(index).copied().unwrap_or(action);
                from_row(graph, field.expect("it is read"), *shape)
            }
            Op::Weights(_) => for_each_row(graph, parameters, any_field()?),
            Op::Constant(ref values) => for_each_row(graph, values, any_field()?),
            Op::Dense { .. } => {
                latent = Some((given[0], step.reads));
                by_item(graph, step.reads.item(), &|graph, x| {
                    dense(graph, x, step.dense(), parameters)
                })
            }
            Op::Embedding(table) => by_item(graph, 1, &|graph, x| {
                let rows = graph.cast(x, Plane::Ints);
                let table = graph.constant(&[table.count, table.width], parameters);
                graph.op("Gather", &[table, rows])
            }),
            Op::Conv(filters) => {
                let x = grid(graph);
                convolve(graph, x, step.conv(filters), parameters)
            }
            Op::Pool { kind, window } => {
                let x = grid(graph);
                match kind {
                    PoolKind::Max => slide(graph, "MaxPool", &[x], window, None),
                    PoolKind::Mean => {
                        let with_zeros = ("count_include_pad", Attribute::Int(1));
                        slide(graph, "AveragePool", &[x], window, Some(with_zeros))
                    }
                }
            }
            Op::Activation(activation) => activate(graph, given[0], activation),
            Op::Function(function) => apply(graph, given[0], function),
            Op::Softmax => by_item(graph, step.channels(), &|graph, x| graph.op("Softmax", &[x])),
            Op::Norm(kind) => by_item(graph, step.channels(), &|graph, x| {
                let x = standardize(graph, x, kind);
                scale_and_shift(graph, x, parameters.split_at(step.channels()))
            }),
            Op::BatchNorm => by_item(graph, step.channels(), &|graph, x| {
                scale_and_shift(graph, x, parameters.split_at(step.channels()))
            }),
            Op::Dropout { .. } => given[0],
            Op::Add | Op::Mul => {
                let other = shaped(graph, 1, *shape);
                graph.op(if *op == Op::Add { "Add" } else { "Mul" }, &[given[0], other])
            }
            Op::Products(sizes) => {
                let [a, b] = [0, 1].map(|which| row(graph, which));
                let a = graph.reshape(a, &[sizes.rows, sizes.depth]);
                let b = graph.reshape(b, &[sizes.depth, sizes.columns]);
                let products = graph.op("MatMul", &[a, b]);
                graph.reshape(products, &[shape.width()])
            }
            Op::Concat => {
                let rows: Vec<_> = (0..given.len()).map(|which| row(graph, which)).collect();
                graph.concat(&rows, 1)
            }
            Op::Gather { ref places, .. } => {
                let [starts, offsets] =
                    places.lines().map(|all| Vec::from_iter(all.iter().map(|&at| at as i64)));
                let terms = [graph.constant(&[starts.len(), 1], &starts), graph.vector(&offsets)];
                let places = graph.op("Add", &terms);
                let x = row(graph, 0);
                let lines = graph.op_with("Gather", &[x, places], &[("axis", Attribute::Int(1))]);
                let y = graph.reshape(lines, &[shape.width()]);
                from_row(graph, y, *shape)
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
    Ok(Results {
        output: as_row(graph, values[steps.len() - 1], steps[steps.len() - 1].shape),
        latent,
        next_memory: has_memory.then(|| (port(&format!("next_{memory}")), graph.concat(&after, 1))),
    })
}

/// The same numbers for each row of the matrix `like`.
pub fn for_each_row(graph: &mut Graph, values: &[f32], like: Tensor) -> Tensor {
    let column = graph.slice(like, 1, 0..1);
    let zeros = graph.by_column("Mul", column, &[0f32]);
    let values = graph.vector(values);
    graph.op("Add", &[zeros, values])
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

pub fn as_row(graph: &mut Graph, mut x: Tensor, shape: Shape) -> Tensor {
    match shape {
        Shape::Row(_) | Shape::Set { .. } => return x,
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
        Shape::Row(_) | Shape::Set { .. } => x,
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
    let Conv { input, filters, window, .. } = conv;
    let [rows, columns] = window.kernel;
    let (weights, bias) = parameters.split_at(conv.dense().inputs * filters);
    // Ours are by place, channel and filter. ONNX wants the reverse.
    let mut by_filter = Vec::with_capacity(weights.len());
    for filter in 0..filters {
        for channel in 0..input.channels {
            let places = weights.chunks_exact(input.channels * filters);
            by_filter.extend(places.map(|place| place[channel * filters + filter]));
        }
    }
    let weights = graph.constant(&[filters, input.channels, rows, columns], &by_filter);
    let bias = graph.vector(bias);
    let dilations = window.dilation.map(|size| size as i64);
    slide(
        graph,
        "Conv",
        &[x, weights, bias],
        window,
        Some(("dilations", Attribute::Ints(&dilations))),
    )
}

/// Applies an operator on windows, with any attribute of its own.
fn slide(
    graph: &mut Graph,
    op: &str,
    inputs: &[Tensor],
    Window { kernel, stride, padding, .. }: Window,
    own: Option<(&str, Attribute<'_>)>,
) -> Tensor {
    let [kernel, stride, padding] =
        [kernel, stride, padding].map(|pair| pair.map(|size| size as i64));
    let pads = padding.repeat(2);
    let mut attributes = vec![
        ("kernel_shape", Attribute::Ints(&kernel)),
        ("strides", Attribute::Ints(&stride)),
        ("pads", Attribute::Ints(&pads)),
    ];
    attributes.extend(own);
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

/// The expected return of each choice, from its logits over the support.
fn expectations(graph: &mut Graph, logits: Tensor, support: Support, choices: usize) -> Tensor {
    let logits = graph.reshape(logits, &[choices, support.atoms]);
    let chances = graph.op_with("Softmax", &[logits], &[("axis", Attribute::Int(2))]);
    let returns = graph.constant(&[support.atoms, 1], &support.returns().collect::<Vec<_>>());
    let values = graph.op("MatMul", &[chances, returns]);
    graph.reshape(values, &[choices])
}
