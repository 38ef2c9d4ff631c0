use serde::{Deserialize, Serialize};
use tolman_kernels::{Activation, Dense, LayerNorm};
use tolman_spaces::check_memory;

use crate::{Error, Result};

pub(crate) const MAX_PARAMETERS: u128 = 1 << 28;

/// Sees the name, shape and row-major values of each array of weights, and may change the values.
pub type Visitor<'a> = dyn FnMut(&str, &[usize], &mut [f32]) + 'a;

/// The shape of a stack of dense layers.
///
/// Its parameters are one flat array: for each layer, the weights as a row per input, then the bias,
/// then any layer norm's scales and shifts.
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

/// One layer of an [`MlpSpec`], with its stages in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Layer {
    /// The weights and the bias.
    pub dense: Dense,
    /// The normalisation, if any.
    pub norm: Option<LayerNorm>,
    /// The non-linearity, if any.
    pub activation: Option<Activation>,
}

impl Layer {
    /// The length of its flat parameters.
    #[inline]
    pub fn parameters(&self) -> usize {
        self.dense.parameters() + self.norm.map_or(0, |norm| 2 * norm.width)
    }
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

    /// Refuses a network that this machine could not train on minibatches of `rows`.
    #[doc(hidden)]
    pub fn check_training_memory(&self, rows: usize) -> Result<()> {
        // Weights have a gradient, moments and copies; outputs have gradients; there is a critic too.
        const COPIES: u128 = 8;
        let outputs =
            (rows as u128).saturating_mul(self.sizes.iter().map(|&size| size as u128).sum());
        let bytes = outputs
            .saturating_add(self.parameters() as u128)
            .saturating_mul(COPIES * size_of::<f32>() as u128);
        Ok(check_memory(
            bytes,
            &format!("training layers of {:?} on {rows} rows at once", self.sizes),
        )?)
    }

    /// The layers, from the input on.
    #[doc(hidden)]
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = Layer> + ExactSizeIterator {
        self.sizes.windows(2).enumerate().map(|(index, pair)| {
            let activated = self.activate_output || index + 2 < self.sizes.len();
            Layer {
                dense: Dense { inputs: pair[0], outputs: pair[1] },
                norm: (activated && self.layer_norm).then_some(LayerNorm { width: pair[1] }),
                activation: activated.then_some(self.activation),
            }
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
        self.layers().map(|layer| layer.parameters()).sum()
    }

    /// Shows the arrays in flat `parameters` to a visitor, under names such as `NAME.0.weight`, with
    /// the layers numbered from `first`. Panics if there are too few parameters.
    #[doc(hidden)]
    pub fn visit(
        &self,
        mut parameters: &mut [f32],
        name: &str,
        first: usize,
        visit: &mut Visitor<'_>,
    ) {
        for (index, layer) in (first..).zip(self.layers()) {
            let shape = [layer.dense.inputs, layer.dense.outputs];
            let vectors = ["bias", "norm.weight", "norm.bias"].map(|array| (array, &shape[1..]));
            let vectors = &vectors[..if layer.norm.is_some() { 3 } else { 1 }];
            for &(array, shape) in [("weight", &shape[..])].iter().chain(vectors) {
                let values = parameters.split_off_mut(..shape.iter().product());
                visit(
                    &format!("{name}.{index}.{array}"),
                    shape,
                    values.expect("a parameter per weight"),
                );
            }
        }
    }

    /// Runs rows through the layers. Panics if `parameters` or `input` has the wrong length.
    #[doc(hidden)]
    pub fn forward(&self, mut parameters: &[f32], input: &[f32], pass: &mut Pass) {
        let rows = input.len() / self.inputs();
        pass.layers.resize_with(self.layers().len(), LayerPass::default);
        let mut x = input;
        for (layer, LayerPass { before_norm, output }) in self.layers().zip(&mut pass.layers) {
            let own = parameters.split_off(..layer.parameters()).expect("a parameter per weight");
            let (of_dense, of_norm) = own.split_at(layer.dense.parameters());
            output.resize(rows * layer.dense.outputs, 0.0);
            let activation = layer.activation.filter(|_| layer.norm.is_none());
            layer.dense.forward(activation, of_dense, x, output, &mut pass.scratch);
            if let Some(norm) = layer.norm {
                before_norm.clone_from(output);
                norm.forward(of_norm, before_norm, output);
                layer.activation.into_iter().for_each(|activation| activation.apply(output));
            }
            x = output;
        }
    }
}

/// What [`MlpSpec::forward`] computed. Using one again reuses its memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Pass {
    /// Each layer's results.
    pub layers: Vec<LayerPass>,
    /// Working memory for the kernels.
    pub scratch: Vec<f32>,
}

/// One layer's results, row-major.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct LayerPass {
    /// The input of its norm, if it has one.
    pub before_norm: Vec<f32>,
    /// Its output.
    pub output: Vec<f32>,
}
