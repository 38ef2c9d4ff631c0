//! One step of a recurrent layer.
//!
//! The gates are spelt out, since small runtimes often lack `LSTM` and `GRU`, or a form of them.

use tolman_kernels::{Cell, CellKind};

use crate::graph::{Columns, Graph, Tensor};
use crate::network::dense;

/// Takes its state from `before`, and returns the parts of the next. The first is its output.
pub fn step(
    graph: &mut Graph,
    cell: Cell,
    parameters: &[f32],
    x: Tensor,
    before: &mut Columns,
) -> Vec<Tensor> {
    let (of_input, of_hidden) = parameters.split_at(cell.input_layer().parameters());
    let earlier = before.take(graph, cell.size);
    let seen = dense(graph, x, cell.input_layer(), of_input);
    let recalled = dense(graph, earlier, cell.hidden_layer(), of_hidden);
    match cell.kind {
        CellKind::Lstm => {
            let kept = before.take(graph, cell.size);
            lstm(graph, [seen, recalled], kept, cell.size).to_vec()
        }
        CellKind::Gru => vec![gru(graph, [seen, recalled], earlier, cell.size)],
    }
}

/// The new output and the new cell.
fn lstm(graph: &mut Graph, layers: [Tensor; 2], cell: Tensor, size: usize) -> [Tensor; 2] {
    let mut gates = Columns::of(graph.op("Add", &layers));
    let [input, forget, new, output] = ["Sigmoid", "Sigmoid", "Tanh", "Sigmoid"].map(|op| {
        let gate = gates.take(graph, size);
        graph.op(op, &[gate])
    });
    let kept = graph.op("Mul", &[forget, cell]);
    let added = graph.op("Mul", &[input, new]);
    let cell = graph.op("Add", &[kept, added]);
    let squashed = graph.op("Tanh", &[cell]);
    [graph.op("Mul", &[output, squashed]), cell]
}

/// The new output.
fn gru(graph: &mut Graph, layers: [Tensor; 2], earlier: Tensor, size: usize) -> Tensor {
    let [mut seen, mut recalled] = layers.map(Columns::of);
    let [reset, update, [seen, recalled]] =
        [(); 3].map(|()| [seen.take(graph, size), recalled.take(graph, size)]);
    let [reset, update] = [reset, update].map(|parts| {
        let gate = graph.op("Add", &parts);
        graph.op("Sigmoid", &[gate])
    });
    let recalled = graph.op("Mul", &[reset, recalled]);
    let new = graph.op("Add", &[seen, recalled]);
    let new = graph.op("Tanh", &[new]);
    let difference = graph.op("Sub", &[earlier, new]);
    let kept = graph.op("Mul", &[update, difference]);
    graph.op("Add", &[new, kept])
}
