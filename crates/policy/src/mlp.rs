use serde::{Deserialize, Serialize};
use tolman_kernels::{Activation, Dense};

use crate::{Error, Result};

const MAX_PARAMETERS: u128 = 1 << 28;

/// The shape of a stack of dense layers.
///
/// Its parameters are one flat array: for each layer, the weights as a row per input, then the bias.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MlpSpec {
    /// The width of the input, then of each layer's output.
    pub sizes: Vec<usize>,
    /// What follows each layer but the last.
    pub activation: Activation,
    /// Whether it follows the last layer too.
    pub activate_output: bool,
}

impl MlpSpec {
    /// Hidden layers and then a linear one.
    pub fn new(inputs: usize, hidden: &[usize], outputs: usize, activation: Activation) -> Self {
        Self { sizes: [&[inputs], hidden, &[outputs]].concat(), activation, activate_output: false }
    }

    /// Hidden layers alone.
    pub fn hidden(inputs: usize, hidden: &[usize], activation: Activation) -> Self {
        Self { sizes: [&[inputs], hidden].concat(), activation, activate_output: true }
    }

    /// Refuses empty layers and sizes past the limit. The other methods rely on this.
    pub fn check(&self) -> Result<()> {
        let sizes = &self.sizes;
        if sizes.len() < 2 || sizes.contains(&0) {
            return Err(Error::Setting(format!(
                "net_arch gives the layer sizes {sizes:?}, but each must be at least 1"
            )));
        }
        let layers = sizes.windows(2).map(|pair| (pair[0] as u128 + 1) * pair[1] as u128);
        if layers.fold(0, u128::saturating_add) > MAX_PARAMETERS {
            return Err(Error::Setting(format!(
                "net_arch gives the layer sizes {sizes:?}, but a network may have at most {MAX_PARAMETERS} weights"
            )));
        }
        Ok(())
    }

    /// Each layer with the activation that follows it.
    pub fn layers(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Dense, Option<Activation>)> + ExactSizeIterator {
        self.sizes.windows(2).enumerate().map(|(index, pair)| {
            let activated = self.activate_output || index + 2 < self.sizes.len();
            (Dense { inputs: pair[0], outputs: pair[1] }, activated.then_some(self.activation))
        })
    }

    /// The width of the input.
    pub fn inputs(&self) -> usize {
        self.sizes[0]
    }

    /// The width of the last layer's input.
    pub fn latent(&self) -> usize {
        self.sizes[self.sizes.len() - 2]
    }

    /// The width of the output.
    pub fn outputs(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    /// The length of the flat parameters.
    pub fn parameters(&self) -> usize {
        self.layers().map(|(layer, _)| layer.parameters()).sum()
    }

    /// Runs rows through the layers, and leaves each layer's output in `outputs`, whose memory is
    /// reused. Panics if `parameters` or `input` has the wrong length.
    pub fn forward(
        &self,
        parameters: &[f32],
        input: &[f32],
        outputs: &mut Vec<Vec<f32>>,
        scratch: &mut Vec<f32>,
    ) {
        let (rows, mut parameters) = (input.len() / self.inputs(), parameters);
        outputs.resize_with(self.layers().len(), Vec::new);
        let mut x = input;
        for ((layer, activation), y) in self.layers().zip(outputs) {
            let own = parameters.split_off(..layer.parameters()).expect("a parameter per weight");
            y.resize(rows * layer.outputs, 0.0);
            layer.forward(own, x, y, scratch);
            if let Some(activation) = activation {
                activation.apply(y);
            }
            x = y;
        }
    }
}
