use std::cmp::Reverse;

use burn::tensor::{Device, Tensor};
use tolman_policy::{MemorySpec, Visitor};
use tolman_spaces::Rng;

use crate::observations::join;
use crate::{Parameter, ops, select_rows};

/// How rows divide into sequences, which follow each other and are not padded.
///
/// Recurrent layers take them packed: the first step of each, then the second, and so on.
#[derive(Clone, Debug)]
pub struct Packing {
    /// The sequences, longest first.
    order: Vec<usize>,
    /// How many have each step.
    counts: Vec<usize>,
    /// The given row for each packed one, and the reverse.
    given: Vec<usize>,
    packed: Vec<usize>,
    /// For each sequence, its last among the first states and those after each packed row.
    ends: Vec<usize>,
}

impl Packing {
    /// Sequences of these lengths, which may be 0.
    pub fn new(lengths: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..lengths.len()).collect();
        order.sort_by_key(|&sequence| Reverse(lengths[sequence]));
        let starts =
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
        let starts: Vec<usize> = starts.collect();

        let (mut counts, mut given, mut ends) = (Vec::new(), Vec::new(), vec![0; order.len()]);
        order.iter().enumerate().for_each(|(place, &sequence)| ends[sequence] = place);
        for step in 0..lengths.iter().copied().max().unwrap_or(0) {
            let count = order.partition_point(|&sequence| lengths[sequence] > step);
            counts.push(count);
            for &sequence in &order[..count] {
                ends[sequence] = order.len() + given.len();
                given.push(starts[sequence] + step);
            }
        }
        let mut packed = vec![0; given.len()];
        given.iter().enumerate().for_each(|(place, &row)| packed[row] = place);
        Self { order, counts, given, packed, ends }
    }
}

/// Recurrent layers. A clone changes independently.
#[derive(Clone, Debug)]
pub struct Recurrent {
    spec: MemorySpec,
    layers: Vec<Parameter>,
}

impl Recurrent {
    /// Layers with PyTorch's first weights: uniform within ±1/√size.
    pub fn new(spec: MemorySpec, rng: &mut Rng, device: &Device) -> tolman_policy::Result<Self> {
        spec.check()?;
        let bound = (spec.size as f64).sqrt().recip();
        let mut draw = |count| (0..count).map(|_| rng.uniform(-bound, bound) as f32).collect();
        let layers = spec.cells().map(|cell| Parameter::new(draw(cell.parameters()), device));
        Ok(Self { layers: layers.collect(), spec })
    }

    /// Its shape.
    pub fn spec(&self) -> &MemorySpec {
        &self.spec
    }

    /// Each row's output, through which the weights and the input get a gradient. `first` is each
    /// sequence's state before its first row. There must be a row.
    pub fn forward(&self, input: Tensor<2>, packing: &Packing, first: &Tensor<2>) -> Tensor<2> {
        self.run(input, packing, first, Parameter::tracked).0
    }

    /// Each row's output and each sequence's last state, with the weights held constant.
    pub fn infer(
        &self,
        input: Tensor<2>,
        packing: &Packing,
        first: &Tensor<2>,
    ) -> (Tensor<2>, Tensor<2>) {
        let (outputs, states) = self.run(input, packing, first, Parameter::frozen);
        (outputs, join(states.into_iter().map(|states| select_rows(states, &packing.ends))))
    }

    fn run(
        &self,
        input: Tensor<2>,
        packing: &Packing,
        first: &Tensor<2>,
        values: fn(&Parameter) -> Tensor<1>,
    ) -> (Tensor<2>, Vec<Tensor<2>>) {
        let first = select_rows(first.clone(), &packing.order);
        let (mut x, mut all_states) = (select_rows(input, &packing.given), Vec::new());
        for (index, (cell, weights)) in self.spec.cells().zip(&self.layers).enumerate() {
            let first = first.clone().narrow(1, index * cell.memory_width(), cell.memory_width());
            let (outputs, states) = ops::recur(cell, values(weights), x, &first, &packing.counts);
            x = outputs;
            all_states.push(states);
        }
        (select_rows(x, &packing.packed), all_states)
    }

    /// Its parameters, in the order of its flat weights.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.layers.iter()
    }

    /// The same, to change them.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.layers.iter_mut()
    }

    /// Shows every array of weights to a visitor, under names such as `NAME.0.input.weight`.
    pub fn visit(&mut self, name: &str, visit: &mut Visitor<'_>) {
        for (index, (cell, weights)) in self.spec.cells().zip(&mut self.layers).enumerate() {
            weights
                .edit(|values| MemorySpec::visit(cell, values, &format!("{name}.{index}"), visit));
        }
    }
}
