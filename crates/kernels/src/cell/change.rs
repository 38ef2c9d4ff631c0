//! A recurrent layer's derivative in forward mode.

use super::{Cell, CellKind, CellPass, part, part_mut, split, split_mut, steps};
use crate::Activation;
use crate::product::{Left, Onto, multiply};
use crate::vector::add;

impl Cell {
    /// How fast each output of `pass` changes as the parameters move `along`, and `x` along `dx`.
    pub fn change(
        self,
        [parameters, along]: [&[f32]; 2],
        [x, dx]: [&[f32]; 2],
        counts: &[usize],
        pass: &CellPass,
    ) -> Vec<f32> {
        let [input, hidden] = [self.input_layer(), self.hidden_layer()];
        let [size, width, gated] = [self.size, self.memory_width(), input.outputs];
        let rows = counts.iter().sum::<usize>();
        let sequences = pass.states.len() / width - rows;
        let add_product = |left: &[f32], inputs, weights: &[f32], sums: &mut [f32]| {
            let mut product = vec![0.0; sums.len()];
            let weights = &weights[..inputs * gated];
            multiply(Left::of(left, inputs), weights, gated, Onto::Zero, &mut product);
            add(sums, &product);
        };

        // The changes of what the two layers give the gates.
        let [mut seen, mut recalled] = [(); 2].map(|()| vec![0.0; rows * gated]);
        let scratch = &mut Vec::new();
        input.forward(None, &along[..input.parameters()], x, &mut seen, scratch);
        add_product(dx, self.inputs, parameters, &mut seen);
        hidden.forward(None, &along[input.parameters()..], &pass.earlier, &mut recalled, scratch);

        let mut shown = pass.states.clone();
        Activation::Tanh.apply(&mut shown);
        let mut carried = vec![0.0; sequences * width];
        let mut outputs = vec![0.0; rows * size];
        for (previous, row, count) in steps(sequences, counts) {
            let outputs = part_mut(&mut outputs, size, row, count);
            self.copy_outputs(&carried, outputs);
            let of_hidden = &parameters[input.parameters()..];
            add_product(outputs, size, of_hidden, part_mut(&mut recalled, gated, row, count));
            for (index, carried) in carried.chunks_exact_mut(width).take(count).enumerate() {
                let [gates, was_recalled, seen, recalled] =
                    [&pass.gates, &pass.recalled, &seen, &recalled]
                        .map(|all| part(all, gated, row + index, 1));
                let before = part(&pass.states, width, previous + index, 1);
                match self.kind {
                    CellKind::Lstm => {
                        let shown = part(&shown, width, sequences + row + index, 1);
                        lstm(gates, [seen, recalled], [before, shown], carried);
                    }
                    CellKind::Gru => gru([gates, was_recalled], [seen, recalled], before, carried),
                }
            }
            self.copy_outputs(&carried, outputs);
        }
        outputs
    }
}

/// Moves the change of one row's state a step on. `shown` is the tanh of the state after it.
fn lstm(gates: &[f32], sums: [&[f32]; 2], [before, shown]: [&[f32]; 2], carried: &mut [f32]) {
    let [dh, dc] = split_mut(carried);
    let [[_, old], [_, shown]] = [before, shown].map(split);
    for unit in 0..dh.len() {
        let of_unit = |all| split(all).map(|gate| gate[unit]);
        let [i, f, g, o] = of_unit(gates);
        let [seen, recalled] = sums.map(of_unit);
        let [di, df, dg, d_o] = std::array::from_fn(|gate| seen[gate] + recalled[gate]);
        let written = di * i * (1.0 - i) * g + dg * (1.0 - g * g) * i;
        dc[unit] = f * dc[unit] + df * f * (1.0 - f) * old[unit] + written;
        dh[unit] = d_o * o * (1.0 - o) * shown[unit] + o * (1.0 - shown[unit].powi(2)) * dc[unit];
    }
}

fn gru(values: [&[f32]; 2], sums: [&[f32]; 2], before: &[f32], dh: &mut [f32]) {
    for (unit, dh) in dh.iter_mut().enumerate() {
        let of_unit = |all| split::<3>(all).map(|gate| gate[unit]);
        let [[r, z, n], [.., recalled_new]] = values.map(of_unit);
        let [seen, recalled] = sums.map(of_unit);
        let dr = (seen[0] + recalled[0]) * r * (1.0 - r);
        let dz = (seen[1] + recalled[1]) * z * (1.0 - z);
        let dn = (seen[2] + dr * recalled_new + r * recalled[2]) * (1.0 - n * n);
        *dh = dz * (before[unit] - n) + z * *dh + (1.0 - z) * dn;
    }
}
