use burn::tensor::{Device, Tensor};
use tolman_policy::{MlpSpec, Visitor};
use tolman_spaces::Rng;

use crate::{Init, Parameter, ops};

/// A stack of dense layers.
#[derive(Clone, Debug)]
pub struct Mlp {
    spec: MlpSpec,
    /// Every layer's weights and bias, laid out as [`MlpSpec`] says.
    pub parameter: Parameter,
}

impl Mlp {
    /// A network with fresh weights.
    pub fn new(
        spec: MlpSpec,
        init: Init,
        rng: &mut Rng,
        device: &Device,
    ) -> tolman_policy::Result<Self> {
        spec.check()?;
        spec.check_training_memory(1)?;
        Ok(Self { parameter: Parameter::new(init.draw(&spec, rng), device), spec })
    }

    /// Its shape.
    pub fn spec(&self) -> &MlpSpec {
        &self.spec
    }

    /// Shows each array to a visitor, with the layers numbered from `first`. Returns the next number.
    pub fn visit(&mut self, name: &str, first: usize, visit: &mut Visitor<'_>) -> usize {
        self.parameter.edit(|values| self.spec.visit(values, name, first, visit));
        first + self.spec.layers().len()
    }

    /// Its output, through which its weights get a gradient.
    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        ops::mlp(&self.spec, self.parameter.tracked(), input)
    }

    /// Its output with the weights held constant. A tracked input still gets a gradient.
    pub fn infer(&self, input: Tensor<2>) -> Tensor<2> {
        ops::mlp(&self.spec, self.parameter.frozen(), input)
    }
}
