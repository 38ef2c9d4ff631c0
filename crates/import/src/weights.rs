//! From PyTorch's layers to Tolman's flat weights.

use tolman_policy::{Graph, Head, MlpSpec, Network, NetworkSpec};
use tolman_spaces::Layout;

use crate::error::{Fault, Result};
use crate::options::Options;
use crate::space::Observations;
use crate::torch::Tensor;

/// An `nn.Linear`.
pub struct Linear {
    name: String,
    inputs: usize,
    /// A row per output.
    weight: Vec<f32>,
    bias: Vec<f32>,
}

impl Linear {
    pub fn new(name: &str, weight: Tensor, bias: Tensor) -> Result<Self> {
        match weight.shape[..] {
            [outputs, inputs] if outputs > 0 && inputs > 0 && bias.shape == [outputs] => {
                Ok(Self { name: name.into(), inputs, weight: weight.values, bias: bias.values })
            }
            _ => Err(Fault::Unsupported(format!(
                "the layer `{name}` with weights of the shape {:?} and a bias of {:?}",
                weight.shape, bias.shape
            ))),
        }
    }

    fn outputs(&self) -> usize {
        self.bias.len()
    }

    fn expect_inputs(&self, inputs: usize) -> Result<()> {
        if self.inputs != inputs {
            let Self { name, inputs: own, .. } = self;
            return Err(Fault::Damaged(format!(
                "the layer `{name}` takes {own} numbers, but is given {inputs}"
            )));
        }
        Ok(())
    }

    /// One layer with the outputs of both.
    pub fn beside(mut self, other: Self) -> Result<Self> {
        other.expect_inputs(self.inputs)?;
        self.weight.extend(other.weight);
        self.bias.extend(other.bias);
        Ok(self)
    }

    /// The layer whose output is the mean of this one's `groups` equal runs of outputs.
    pub fn mean_of_groups(&self, groups: usize) -> Result<Self> {
        let name = self.name.clone();
        let outputs = self.outputs();
        if !outputs.is_multiple_of(groups) {
            return Err(Fault::Damaged(format!(
                "the {outputs} outputs of `{name}` are not {groups} quantiles of each action"
            )));
        }
        let mean = |values: &[f32]| {
            let run = values.len() / groups;
            let sum =
                |first| values[first..].iter().step_by(run).map(|&x| f64::from(x)).sum::<f64>();
            (0..run).map(|first| (sum(first) / groups as f64) as f32).collect()
        };
        Ok(Self { name, inputs: self.inputs, weight: mean(&self.weight), bias: mean(&self.bias) })
    }
}

/// The acting network as SB3 keeps it.
pub struct Actor {
    pub layers: Vec<Linear>,
    pub head: Head,
    /// One per Gaussian; with gSDE, a row per input of the last layer.
    pub log_std: Option<Tensor>,
}

impl Actor {
    pub fn network(
        &self,
        options: &Options,
        observations: &Observations,
        actions: &Layout,
    ) -> Result<Network> {
        let mut sizes = vec![observations.layout.features()];
        for layer in &self.layers {
            layer.expect_inputs(sizes[sizes.len() - 1])?;
            sizes.push(layer.outputs());
        }
        let [inputs, ref hidden @ .., outputs] = sizes[..] else {
            return Err(Fault::damaged("the policy has no layers"));
        };
        let mlp = MlpSpec::new(inputs, hidden, outputs, options.activation);
        let graph = Graph::try_from(mlp).map_err(Fault::damaged)?;

        // Only the first layer reads the observation, whose features Tolman orders differently.
        let places = observations.feature_places();
        let place = |layer: usize, input: usize| if layer == 0 { places[input] } else { input };
        let mut weights = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            for input in 0..layer.inputs {
                weights.extend(layer.weight[place(index, input)..].iter().step_by(layer.inputs));
            }
            weights.extend(&layer.bias);
        }
        match (&self.log_std, self.head.sde()) {
            (Some(log_std), Some(sde)) => {
                let shape @ [rows, columns] =
                    [graph.latent(), if sde.full_std { outputs } else { 1 }];
                if log_std.shape != shape {
                    return Err(Fault::Damaged(format!(
                        "`log_std` has the shape {:?}, not {shape:?}",
                        log_std.shape
                    )));
                }
                for row in 0..rows {
                    weights
                        .extend(&log_std.values[place(hidden.len(), row) * columns..][..columns]);
                }
            }
            (Some(log_std), None) => weights.extend(&log_std.values),
            (None, _) => {}
        }
        let spec = NetworkSpec::new(graph, self.head, options.scale_images);
        Network::new(spec, actions, &weights).map_err(|error| match error {
            tolman_policy::Error::Distribution(_) => {
                Fault::Unsupported(format!("squashed actions in {}", actions.space()))
            }
            error => Fault::damaged(error),
        })
    }
}
