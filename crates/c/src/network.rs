//! The second stage: the steps of a [`Network`]'s graph.

use tolman_kernels::{Cell, CellKind, Dense, Grid, PoolKind, Products, RowNorm, Window};
use tolman_policy::{Network, Op, Step};

use crate::Error;
use crate::code::{Code, Span, require};
use crate::functions::{activate, apply};
use crate::observations::Observation;
use crate::tables::{Type, float};
use crate::text::comment;

/// The state of all recurrent layers. The one `after` a step counts only once acting has worked.
pub struct Memory {
    pub before: Span,
    pub after: Span,
}

/// Runs the graph. Its output and any memory stay in the scratch array.
pub fn forward(
    code: &mut Code,
    network: &Network,
    observation: &Observation<'_>,
) -> Result<(Span, Option<Memory>), Error> {
    let graph = &network.spec().graph;
    let width = graph.memory_width();
    let memory = (width > 0).then(|| Memory {
        before: code.carry("memory", Type::Float, width),
        after: code.scratch.take(width),
    });
    let mut last_reader = Vec::from_iter(0..graph.steps().len());
    for (number, step) in graph.steps().iter().enumerate() {
        step.inputs.iter().for_each(|&input| last_reader[input] = number);
    }

    let mut results = Vec::<Span>::new();
    for (number, step) in graph.steps().iter().enumerate() {
        let x: Vec<_> = step.inputs.iter().map(|&input| results[input].clone()).collect();
        let y = match is_elementwise(&step.op) && last_reader[step.inputs[0]] == number {
            true => x[0].clone(),
            false => code.scratch.take(step.shape.width()),
        };
        if !step.name.is_empty() {
            code.line(format!("/* Layer {} */", comment(&step.name)));
        }
        let weights = &network.weights()[step.weights.clone()];
        run(code, step, weights, (&x, &y), observation, memory.as_ref())?;
        for (&input, x) in step.inputs.iter().zip(&x) {
            if last_reader[input] == number && *x != y {
                code.scratch.release(x);
            }
        }
        results.push(y);
    }
    Ok((results.pop().expect("a network has a layer"), memory))
}

/// Whether a step's result may overwrite its first input.
fn is_elementwise(op: &Op) -> bool {
    use Op::{Activation, Add, BatchNorm, Dropout, Function, Mul};
    matches!(op, Activation(_) | Function(_) | BatchNorm | Dropout { .. } | Add | Mul)
}

/// Computes one step's result `y` from its inputs `x`.
fn run(
    code: &mut Code,
    step: &Step,
    weights: &[f32],
    (x, y): (&[Span], &Span),
    observation: &Observation<'_>,
    memory: Option<&Memory>,
) -> Result<(), Error> {
    let width = step.channels();
    let items = y.len / width;
    match step.op {
        Op::Input(_) | Op::Field { .. } => observation.load(code, &step.op, y),
        Op::Custom(ref custom) => {
            return Err(Error::Unsupported(format!("the custom encoder {:?}", custom.name)));
        }
        Op::Weights(_) => constant(code, weights, y),
        Op::Constant(ref values) => constant(code, values, y),
        Op::Dense { .. } => dense(code, step.dense(), weights, &x[0], y),
        Op::Embedding(table) => {
            let (w, rows) = (code.tables.floats(weights), table.count);
            let call = format!("$_embed({w}, {}, {y}, {items}, {rows}, {width})", x[0]);
            code.line(require(call, "BAD_OBSERVATION"));
        }
        Op::Conv(filters) => {
            let (w, sizes) = (code.tables.floats(weights), sizes(code, step, filters.window));
            let is_first = u8::from(step.conv(filters).channels_first);
            code.line(format!("$_convolve({w}, {}, {y}, {sizes}, {is_first});", x[0]));
        }
        Op::Pool { kind, window } => {
            let sizes = sizes(code, step, window);
            let is_mean = match kind {
                PoolKind::Max => 0,
                PoolKind::Mean => 1,
            };
            code.line(format!("$_pool({}, {y}, {sizes}, {is_mean});", x[0]));
        }
        Op::Activation(activation) => code.fill(y, activate(&x[0].at("i"), activation)),
        Op::Function(function) => code.fill(y, apply(&x[0].at("i"), function)),
        Op::Softmax => code.line(format!("$_softmax({}, {y}, {items}, {width});", x[0])),
        Op::Norm(kind) => {
            let (w, epsilon) = (code.tables.floats(weights), float(kind.epsilon()));
            let centers = match kind {
                RowNorm::Layer => 1,
                RowNorm::Rms => 0,
            };
            code.line(format!(
                "$_norm({w}, {}, {y}, {items}, {width}, {epsilon}, {centers});",
                x[0]
            ));
        }
        Op::BatchNorm => {
            let (w, channel) = (code.tables.floats(weights), format!("i % {width}"));
            let [scale, shift] = [0, width].map(|start| w.part(start, width).at(&channel));
            code.fill(y, format_args!("{} * {scale} + {shift}", x[0].at("i")));
        }
        Op::Dropout { .. } => code.copy(&x[0], y),
        Op::Add => code.fill(y, format_args!("{} + {}", x[0].at("i"), x[1].at("i"))),
        Op::Mul => code.fill(y, format_args!("{} * {}", x[0].at("i"), x[1].at("i"))),
        Op::Products(Products { rows, depth, columns }) => {
            let (a, b) = (&x[0], &x[1]);
            code.line(format!("$_products({a}, {b}, {y}, {items}, {rows}, {depth}, {columns});"));
        }
        Op::Concat => {
            let mut rest = y.clone();
            x.iter().for_each(|x| code.copy(x, &rest.take(x.len)));
        }
        Op::Gather { ref places, .. } => {
            let [starts, offsets] = places.lines().map(|all| code.tables.sizes(all));
            let [start, offset] = [("/", &starts), ("%", &offsets)]
                .map(|(operator, table)| table.at(&format!("i {operator} {}", offsets.len)));
            code.fill(y, x[0].at(&format!("{start} + {offset}")));
        }
        Op::Memory { kind, .. } => {
            let Memory { before, after } = memory.expect("the graph has memory");
            let own = |all: &Span| all.part(step.memory.start, step.memory.len());
            recur(code, step.cell(kind), weights, &x[0], [&own(before), &own(after)]);
            code.copy(&own(after), y);
        }
    }
    Ok(())
}

fn constant(code: &mut Code, values: &[f32], y: &Span) {
    let table = code.tables.floats(values);
    code.copy(&table, y);
}

fn dense(code: &mut Code, Dense { inputs, outputs }: Dense, weights: &[f32], x: &Span, y: &Span) {
    let (w, items) = (code.tables.floats(weights), y.len / outputs);
    code.line(format!("$_dense({w}, {x}, {y}, {items}, {inputs}, {outputs});"));
}

/// The three arguments that describe a convolution or a pooling: its grids and its window.
fn sizes(code: &mut Code, step: &Step, window: Window) -> String {
    let [from, to] = [step.reads.grid(), step.shape.grid()]
        .map(|Grid { height, width, channels }| code.tables.sizes(&[height, width, channels]));
    let Window { kernel, stride, padding, dilation } = window;
    let window = code.tables.sizes([kernel, stride, padding, dilation].as_flattened());
    format!("{from}, {to}, {window}")
}

/// One step of a recurrent layer, whose state begins with its output.
fn recur(code: &mut Code, cell: Cell, weights: &[f32], x: &Span, [before, after]: [&Span; 2]) {
    let (of_input, of_hidden) = weights.split_at(cell.input_layer().parameters());
    let [seen, recalled] = [(); 2].map(|()| code.scratch.take(cell.input_layer().outputs));
    dense(code, cell.input_layer(), of_input, x, &seen);
    dense(code, cell.hidden_layer(), of_hidden, before, &recalled);
    let gates = match cell.kind {
        CellKind::Lstm => "$_lstm",
        CellKind::Gru => "$_gru",
    };
    code.line(format!("{gates}({seen}, {recalled}, {before}, {after}, {});", cell.size));
    code.scratch.release(&seen);
    code.scratch.release(&recalled);
}
