mod change;

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Dense;
use crate::product::{Left, Onto, Then, multiply_large};
use crate::vector::{add, sigmoid, sized, tanh, with_simd, zip_lanes};

/// The equations of a recurrent layer. They, and the order of the gates, are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CellKind {
    /// Long short-term memory: input, forget, cell and output gates. Its state is its output and
    /// then its cell.
    Lstm,
    /// A gated recurrent unit: reset, update and new gates. Its state is its output.
    Gru,
}

impl CellKind {
    /// The name that settings give it.
    pub fn name(self) -> &'static str {
        if self == Self::Lstm { "lstm" } else { "gru" }
    }
}

/// The shape of a recurrent layer.
///
/// Its parameters are those of its [`input_layer`](Self::input_layer), then those of its
/// [`hidden_layer`](Self::hidden_layer). It takes *packed* sequences: the first step of each, then
/// the second, and so on, with longer sequences first. `counts` is how many have each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Its equations.
    pub kind: CellKind,
    /// The width of its input; at least 1.
    pub inputs: usize,
    /// The width of its output; at least 1.
    pub size: usize,
}

/// What [`Cell::forward`] computed. Using one again reuses its memory.
#[derive(Clone, Debug, Default)]
pub struct CellPass {
    /// Each sequence's first state, then the state after each row.
    states: Vec<f32>,
    /// Each row's output.
    outputs: Vec<f32>,
    /// The output before each row.
    earlier: Vec<f32>,
    gates: Vec<f32>,
    /// What the hidden layer added to the gates.
    recalled: Vec<f32>,
    scratch: Vec<f32>,
}

impl CellPass {
    /// Each sequence's first state, then the state after each row.
    pub fn states(&self) -> &[f32] {
        &self.states
    }

    /// Each row's output.
    pub fn outputs(&self) -> &[f32] {
        &self.outputs
    }
}

impl Cell {
    /// The layer from the input to the gates.
    pub fn input_layer(self) -> Dense {
        let gates = match self.kind {
            CellKind::Lstm => 4,
            CellKind::Gru => 3,
        };
        Dense { inputs: self.inputs, outputs: gates * self.size }
    }

    /// The layer from the previous output to the gates.
    pub fn hidden_layer(self) -> Dense {
        Dense { inputs: self.size, ..self.input_layer() }
    }

    /// The length of its flat parameters.
    pub fn parameters(self) -> usize {
        self.input_layer().parameters() + self.hidden_layer().parameters()
    }

    /// How many numbers it carries from step to step.
    pub fn memory_width(self) -> usize {
        match self.kind {
            CellKind::Lstm => 2 * self.size,
            CellKind::Gru => self.size,
        }
    }

    /// Runs packed sequences from their `first` states. A sequence comes out the same, to the bit,
    /// in any batch and in any number of pieces.
    pub fn forward(
        self,
        parameters: &[f32],
        x: &[f32],
        first: &[f32],
        counts: &[usize],
        pass: &mut CellPass,
    ) {
        let (of_input, of_hidden) = parameters.split_at(self.input_layer().parameters());
        let size = self.size;
        let width = self.memory_width();
        let gated = self.input_layer().outputs;
        let rows = counts.iter().sum::<usize>();
        let sequences = first.len() / width;
        let CellPass { states, outputs, earlier, gates, recalled, scratch } = pass;
        for (buffer, width) in
            [(&mut *gates, gated), (recalled, gated), (outputs, size), (earlier, size)]
        {
            buffer.resize(rows * width, 0.0);
        }
        states.resize((sequences + rows) * width, 0.0);
        states[..first.len()].copy_from_slice(first);
        self.input_layer().forward(None, of_input, x, gates, scratch);

        for (previous, row, count) in steps(sequences, counts) {
            let (before, after) = states.split_at_mut((sequences + row) * width);
            let before = part(before, width, previous, count);
            let after = &mut after[..count * width];
            let earlier = part_mut(earlier, size, row, count);
            let recalled = part_mut(recalled, gated, row, count);
            self.copy_outputs(before, earlier);
            self.hidden_layer().forward(None, of_hidden, earlier, recalled, scratch);

            let gates = part_mut(gates, gated, row, count).chunks_exact_mut(gated);
            let states = before.chunks_exact(width).zip(after.chunks_exact_mut(width));
            with_simd!(simd => for ((gates, recalled), (before, after)) in gates.zip(recalled.chunks_exact(gated)).zip(states) {
                self.step(simd, gates, recalled, before, after);
            });
        }
        self.copy_outputs(&states[first.len()..], outputs);
    }

    /// From the gradient of the outputs of `pass`, which is used up, writes that of the parameters
    /// and, unless `dx` is empty, that of `x`.
    pub fn backward(
        self,
        parameters: &[f32],
        x: &[f32],
        counts: &[usize],
        pass: &mut CellPass,
        dy: &[f32],
        [gradient, dx]: [&mut [f32]; 2],
    ) {
        let input = self.input_layer();
        let hidden = self.hidden_layer();
        let (of_input, of_hidden) = parameters.split_at(input.parameters());
        let size = self.size;
        let width = self.memory_width();
        let gated = input.outputs;
        let CellPass { states, outputs, earlier, gates, recalled, scratch } = pass;
        let sequences = states.len() / width - counts.iter().sum::<usize>();
        let by_gate = hidden.transposed(&of_hidden[..hidden.weights()], scratch);

        // The gradient of each sequence's state after the step at hand.
        let mut carried = vec![0.0; sequences * width];
        for (previous, row, count) in steps(sequences, counts).collect::<Vec<_>>().into_iter().rev()
        {
            with_simd!(simd => for (index, carried) in carried.chunks_exact_mut(width).take(count).enumerate() {
                let at = row + index;
                let around = [previous + index, sequences + at].map(|state| part(states, width, state, 1));
                let both = [part_mut(gates, gated, at, 1), part_mut(recalled, gated, at, 1)];
                self.step_back(simd, both, around, part(dy, size, at, 1), carried);
            });
            let through_gates = sized(outputs, count * size);
            let left = Left::of(part(recalled, gated, row, count), gated);
            multiply_large(left, by_gate, size, (Onto::Zero, Then::Store), through_gates);
            for (carried, more) in
                carried.chunks_exact_mut(width).zip(through_gates.chunks_exact(size))
            {
                add(&mut carried[..size], more);
            }
        }
        let (to_input, to_hidden) = gradient.split_at_mut(input.parameters());
        input.parameter_gradient(x, gates, to_input, scratch);
        hidden.parameter_gradient(earlier, recalled, to_hidden, scratch);
        if !dx.is_empty() {
            input.input_gradient(None, of_input, gates, dx, scratch);
        }
    }

    fn copy_outputs(self, states: &[f32], outputs: &mut [f32]) {
        let states = states.chunks_exact(self.memory_width());
        for (output, state) in outputs.chunks_exact_mut(self.size).zip(states) {
            output.copy_from_slice(&state[..self.size]);
        }
    }

    /// Turns one row's input to the gates into their values, and writes the next state.
    #[inline(always)]
    fn step<S: Simd>(
        self,
        simd: S,
        gates: &mut [f32],
        recalled: &[f32],
        before: &[f32],
        after: &mut [f32],
    ) {
        match self.kind {
            CellKind::Lstm => {
                let [i, f, g, o] = split_mut(gates);
                let [h, c] = split_mut(after);
                let [ri, rf, rg, ro] = split(recalled);
                let [_, old] = split(before);
                zip_lanes(
                    simd,
                    [i, f, g, o, h, c],
                    [ri, rf, rg, ro, old],
                    #[inline(always)]
                    |[i, f, g, o, _, _], [ri, rf, rg, ro, old]| {
                        let i = sigmoid(i + ri);
                        let f = sigmoid(f + rf);
                        let g = tanh(g + rg);
                        let o = sigmoid(o + ro);
                        let c = f.mul_add(old, i * g);
                        [i, f, g, o, o * tanh(c), c]
                    },
                );
            }
            CellKind::Gru => {
                let [r, z, n] = split_mut(gates);
                let [rr, rz, rn] = split(recalled);
                zip_lanes(
                    simd,
                    [r, z, n, after],
                    [rr, rz, rn, before],
                    #[inline(always)]
                    |[r, z, n, _], [rr, rz, rn, old]| {
                        let r = sigmoid(r + rr);
                        let z = sigmoid(z + rz);
                        let n = tanh(r.mul_add(rn, n));
                        [r, z, n, z.mul_add(old - n, n)]
                    },
                );
            }
        }
    }

    /// Turns one row's gates, and what was recalled, into the gradients of the two layers' outputs.
    /// `carried` becomes the gradient of the state before, but for what passes the hidden layer.
    #[inline(always)]
    fn step_back<S: Simd>(
        self,
        simd: S,
        [gates, recalled]: [&mut [f32]; 2],
        [before, after]: [&[f32]; 2],
        dy: &[f32],
        carried: &mut [f32],
    ) {
        match self.kind {
            CellKind::Lstm => {
                let [i, f, g, o] = split_mut(gates);
                let [dh, dc] = split_mut(carried);
                let [_, old] = split(before);
                let [_, c] = split(after);
                zip_lanes(
                    simd,
                    [i, f, g, o, dh, dc],
                    [old, c, dy],
                    #[inline(always)]
                    |[i, f, g, o, dh, dc], [old, c, dy]| {
                        let dh = dh + dy;
                        let shown = tanh(c);
                        let dc = (dh * o).mul_add(shown.mul_add(-shown, 1.0), dc);
                        [
                            dc * g * i.mul_add(-i, i),
                            dc * old * f.mul_add(-f, f),
                            dc * i * g.mul_add(-g, 1.0),
                            dh * shown * o.mul_add(-o, o),
                            dh * 0.0,
                            dc * f,
                        ]
                    },
                );
                recalled.copy_from_slice(gates);
            }
            CellKind::Gru => {
                let [r, z, n] = split_mut(gates);
                let [rr, rz, rn] = split_mut(recalled);
                zip_lanes(
                    simd,
                    [r, z, n, rr, rz, rn, carried],
                    [before, dy],
                    #[inline(always)]
                    |[r, z, n, _, _, rn, dh], [old, dy]| {
                        let dh = dh + dy;
                        let dn = dh.mul_add(-z, dh) * n.mul_add(-n, 1.0);
                        let dr = dn * rn * r.mul_add(-r, r);
                        let dz = dh * (old - n) * z.mul_add(-z, z);
                        [dr, dz, dn, dr, dz, dn * r, dh * z]
                    },
                );
            }
        }
    }
}

/// For each step: where the states before it begin, its first row, and how many rows it has.
fn steps(sequences: usize, counts: &[usize]) -> impl Iterator<Item = (usize, usize, usize)> {
    assert!(counts.is_sorted_by(|a, b| a >= b) && counts.first().is_none_or(|&n| n <= sequences));
    counts.iter().scan((0, 0), move |(previous, row), &count| {
        let step = (*previous, *row, count);
        (*previous, *row) = (sequences + *row, *row + count);
        Some(step)
    })
}

#[inline(always)]
fn part(matrix: &[f32], width: usize, first: usize, rows: usize) -> &[f32] {
    &matrix[first * width..][..rows * width]
}

#[inline(always)]
fn part_mut(matrix: &mut [f32], width: usize, first: usize, rows: usize) -> &mut [f32] {
    &mut matrix[first * width..][..rows * width]
}

#[inline(always)]
fn split<const N: usize>(row: &[f32]) -> [&[f32]; N] {
    std::array::from_fn(|index| part(row, row.len() / N, index, 1))
}

#[inline(always)]
fn split_mut<const N: usize>(row: &mut [f32]) -> [&mut [f32]; N] {
    let mut parts = row.chunks_exact_mut(row.len() / N);
    std::array::from_fn(|_| parts.next().expect("the row has that many parts"))
}
