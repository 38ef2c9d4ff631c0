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
        self.run(input, Parameter::tracked)
    }

    pub(crate) fn run(&self, input: Tensor<2>, values: fn(&Parameter) -> Tensor<1>) -> Tensor<2> {
        ops::mlp(&self.spec, values(&self.parameter), input)
    }

    /// The input of its last layer, with the weights held constant.
    pub(crate) fn latent(&self, input: Tensor<2>) -> Tensor<2> {
        let mut hidden = self.spec.clone();
        hidden.sizes.pop();
        hidden.activate_output = true;
        match hidden.parameters() {
            0 => input,
            count => ops::mlp(&hidden, self.parameter.frozen().narrow(0, 0, count), input),
        }
    }

    /// Its output with the weights held constant. A tracked input still gets a gradient.
    pub fn infer(&self, input: Tensor<2>) -> Tensor<2> {
        self.run(input, Parameter::frozen)
    }
}
