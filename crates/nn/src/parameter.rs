use std::ops::Deref;

use burn::tensor::{Device, Tensor};
use tolman_store::{Reader, Result, Writer};

use crate::host::{read, vector};

/// A flat block of learned numbers.
#[derive(Debug)]
pub struct Parameter {
    /// A leaf of the autodiff graph.
    leaf: Tensor<1>,
}

impl Parameter {
    /// Puts values on a device.
    pub fn new(values: Vec<f32>, device: &Device) -> Self {
        Self::from_tensor(vector(values, device))
    }

    fn from_tensor(values: Tensor<1>) -> Self {
        Self { leaf: values.autodiff().require_grad() }
    }

    /// The values, for a computation that should give them a gradient.
    pub fn tracked(&self) -> Tensor<1> {
        self.leaf.clone()
    }

    /// The values as constants.
    pub fn frozen(&self) -> Tensor<1> {
        self.leaf.clone().without_autodiff()
    }

    /// The values on the host.
    pub fn values(&self) -> impl Deref<Target = [f32]> + use<> {
        read(&self.leaf)
    }

    /// Changes the values outside the graph.
    pub fn update(&mut self, change: impl FnOnce(&mut Tensor<1>)) {
        let mut values = self.leaf.extract().without_autodiff();
        change(&mut values);
        *self = Self::from_tensor(values);
    }

    /// Adds the values to a file.
    pub fn write(&self, file: &mut Writer<'_>) -> Result<()> {
        file.array("parameter", &self.values())
    }

    /// Takes as many values from a file.
    pub fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        *self = Self::from_tensor(read_like(&self.frozen(), "parameter", file)?);
        Ok(())
    }
}

/// Reads a tensor with the length and device of another.
pub(crate) fn read_like(model: &Tensor<1>, name: &str, file: &mut Reader<'_>) -> Result<Tensor<1>> {
    let mut values = vec![0.0; model.dims()[0]];
    file.array_into(name, &mut values)?;
    Ok(vector(values, &model.device()))
}
