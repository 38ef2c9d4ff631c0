use serde::{Deserialize, Serialize};
use tolman_kernels::{Cell, CellKind, CellPass};

use crate::mlp::MAX_PARAMETERS;
use crate::{Error, Result, Visitor};

const MAX_LAYERS: usize = 64;

/// The shape of a stack of recurrent layers. Its parameters, and its state, are each layer's in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct MemorySpec {
    /// The layers' equations.
    pub kind: CellKind,
    /// The width of the input.
    pub inputs: usize,
    /// The width of each layer's output.
    pub size: usize,
    /// How many layers there are.
    pub layers: usize,
}

impl MemorySpec {
    /// Puts a description together.
    pub fn new(kind: CellKind, inputs: usize, size: usize, layers: usize) -> Self {
        Self { kind, inputs, size, layers }
    }

    /// Refuses empty layers and sizes past the limits. The other methods rely on this.
    pub fn check(&self) -> Result<()> {
        let [inputs, size, layers] = [self.inputs, self.size, self.layers].map(|n| n as u128);
        let weights = (inputs + 2 * size).saturating_mul(4 * size).saturating_mul(layers);
        if inputs == 0 || self.layers > MAX_LAYERS || !(1..=MAX_PARAMETERS).contains(&weights) {
            return Err(Error::Setting(format!(
                "memory has size {size} and {layers} layers, but both must be at least 1, with at \
                 most {MAX_LAYERS} layers and {MAX_PARAMETERS} weights"
            )));
        }
        Ok(())
    }

    /// The layers, from the input on.
    #[doc(hidden)]
    pub fn cells(&self) -> impl Iterator<Item = Cell> + use<> {
        let Self { kind, inputs, size, layers } = *self;
        (0..layers).map(move |layer| Cell {
            kind,
            inputs: if layer == 0 { inputs } else { size },
            size,
        })
    }

    /// The length of the flat parameters.
    pub fn parameters(&self) -> usize {
        self.cells().map(Cell::parameters).sum()
    }

    /// How many numbers it carries from step to step. They are zeros when an episode starts.
    pub fn memory_width(&self) -> usize {
        self.cells().map(Cell::memory_width).sum()
    }

    /// Shows one layer's arrays to a visitor, under names such as `NAME.input.weight`.
    #[doc(hidden)]
    pub fn visit(cell: Cell, mut parameters: &mut [f32], name: &str, visit: &mut Visitor<'_>) {
        for (part, dense) in [("input", cell.input_layer()), ("hidden", cell.hidden_layer())] {
            let shape = [dense.inputs, dense.outputs];
            for (array, shape) in [("weight", &shape[..]), ("bias", &shape[1..])] {
                let values = parameters.split_off_mut(..shape.iter().product());
                visit(
                    &format!("{name}.{part}.{array}"),
                    shape,
                    values.expect("they are all there"),
                );
            }
        }
    }

    /// Takes one step in each row, from the states `before` to those `after`. Returns the outputs.
    pub(crate) fn step<'a>(
        &self,
        mut parameters: &[f32],
        input: &'a [f32],
        (before, after): (&[f32], &mut [f32]),
        pass: &'a mut MemoryPass,
    ) -> &'a [f32] {
        let (mut x, whole, rows) = (input, self.memory_width(), input.len() / self.inputs);
        pass.layers.resize_with(self.layers, CellPass::default);
        for (layer, (cell, own)) in self.cells().zip(&mut pass.layers).enumerate() {
            let place = layer * cell.memory_width()..(layer + 1) * cell.memory_width();
            pass.first.clear();
            before.chunks_exact(whole).for_each(|row| pass.first.extend(&row[place.clone()]));
            let weights = parameters.split_off(..cell.parameters()).expect("they are all there");
            cell.forward(weights, x, &pass.first, &[rows], own);
            let states = own.states()[pass.first.len()..].chunks_exact(place.len());
            for (row, state) in after.chunks_exact_mut(whole).zip(states) {
                row[place.clone()].copy_from_slice(state);
            }
            x = own.outputs();
        }
        x
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryPass {
    first: Vec<f32>,
    layers: Vec<CellPass>,
}
