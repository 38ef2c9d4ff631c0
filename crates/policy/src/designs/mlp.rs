use serde::{Deserialize, Serialize};
use tolman_kernels::{Activation, RowNorm};

use crate::graph::MAX_PARAMETERS;
use crate::{Error, Graph, Op, Result};

/// A chain of dense layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct MlpSpec {
    /// The width of the input, then of each layer's output.
    pub sizes: Vec<usize>,
    /// What follows each layer but the last.
    pub activation: Activation,
    /// Whether it follows the last layer too.
    pub activate_output: bool,
    /// Whether a layer norm comes before each activation.
    pub layer_norm: bool,
}

impl MlpSpec {
    /// Hidden layers and then a linear one.
    pub fn new(inputs: usize, hidden: &[usize], outputs: usize, activation: Activation) -> Self {
        Self {
            sizes: [&[inputs], hidden, &[outputs]].concat(),
            activation,
            activate_output: false,
            layer_norm: false,
        }
    }

    /// Hidden layers alone.
    pub fn hidden(inputs: usize, hidden: &[usize], activation: Activation) -> Self {
        Self {
            sizes: [&[inputs], hidden].concat(),
            activation,
            activate_output: true,
            layer_norm: false,
        }
    }

    /// Refuses empty layers and sizes past the limit.
    pub fn check(&self) -> Result<()> {
        let sizes = &self.sizes;
        if sizes.len() < 2 || sizes.contains(&0) {
            return Err(Error::Setting(format!(
                "net_arch gives the layer sizes {sizes:?}, but each must be at least 1"
            )));
        }
        let layers = sizes.windows(2).map(|pair| (pair[0] as u128 + 1) * pair[1] as u128);
        if layers.fold(0, u128::saturating_add) > MAX_PARAMETERS as u128 {
            return Err(Error::Setting(format!(
                "net_arch gives the layer sizes {sizes:?}, but a network may have at most {MAX_PARAMETERS} weights"
            )));
        }
        Ok(())
    }
}

impl TryFrom<MlpSpec> for Graph {
    type Error = Error;

    fn try_from(mlp: MlpSpec) -> Result<Self> {
        mlp.check()?;
        let mut graph = Self::input(mlp.sizes[0])?;
        for (index, &outputs) in mlp.sizes[1..].iter().enumerate() {
            graph.push(&index.to_string(), Op::Dense { outputs })?;
            if mlp.activate_output || index + 2 < mlp.sizes.len() {
                if mlp.layer_norm {
                    graph.push(&format!("{index}.norm"), Op::Norm(RowNorm::Layer))?;
                }
                graph.push("", Op::Activation(mlp.activation))?;
            }
        }
        Ok(graph)
    }
}
