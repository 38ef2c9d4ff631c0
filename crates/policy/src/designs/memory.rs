use serde::{Deserialize, Serialize};
use tolman_kernels::CellKind;

use crate::graph::MAX_PARAMETERS;
use crate::{Error, Graph, Op, Result};

const MAX_LAYERS: usize = 64;

/// A chain of recurrent layers.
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

    /// The chain that the recurrent steps of a graph make, if it has any and they are alike.
    pub fn of(graph: &Graph) -> Option<Self> {
        let mut layers = graph.steps().iter().filter(|step| !step.memory.is_empty());
        let first = layers.next()?;
        let Op::Memory { kind, size } = first.op else { return None };
        let count = layers.try_fold(1, |count, step| (step.op == first.op).then_some(count + 1))?;
        Some(Self::new(kind, first.reads.width(), size, count))
    }
}

impl TryFrom<MemorySpec> for Graph {
    type Error = Error;

    fn try_from(MemorySpec { kind, inputs, size, layers }: MemorySpec) -> Result<Self> {
        let gates = (inputs as u128 + 2 * size as u128).saturating_mul(4 * size as u128);
        let weights = gates.saturating_mul(layers as u128);
        if layers > MAX_LAYERS || !(1..=MAX_PARAMETERS as u128).contains(&weights) {
            return Err(Error::Setting(format!(
                "memory has size {size} and {layers} layers, but both must be at least 1, with at \
                 most {MAX_LAYERS} layers and {MAX_PARAMETERS} weights"
            )));
        }
        let mut graph = Self::input(inputs)?;
        for layer in 0..layers {
            graph.push(&format!("memory.{layer}"), Op::Memory { kind, size })?;
        }
        Ok(graph)
    }
}
