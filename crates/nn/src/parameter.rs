use std::ops::{Deref, Range};
use std::sync::OnceLock;

use burn::tensor::{Device, Tensor};
use tolman_kernels::Dense;
use tolman_store::{Reader, Result, Writer};

use crate::host::{read, vector};
use crate::ops;

/// A flat block of learned numbers. A clone changes and gets its gradient independently.
#[derive(Debug)]
pub struct Parameter {
    values: Tensor<1>,
    /// The values as a leaf of the autodiff graph. It is made only when asked for, because every
    /// live leaf slows down every backward pass.
    leaf: OnceLock<Tensor<1>>,
    /// The axes that it is shown with, if it has several.
    axes: Vec<usize>,
    /// Where the values lie that do not learn.
    held: Vec<Range<usize>>,
    /// The layers whose outputs keep incoming weights of length 1, with where each begins.
    pub(crate) unit_layers: Vec<(usize, Dense)>,
}

impl Parameter {
    /// Puts values on a device.
    pub fn new(values: Vec<f32>, device: &Device) -> Self {
        let values = vector(values, device);
        Self {
            values,
            leaf: OnceLock::new(),
            axes: Vec::new(),
            held: Vec::new(),
            unit_layers: Vec::new(),
        }
    }

    pub(crate) fn constrained(
        mut self,
        held: &[Range<usize>],
        unit_layers: Vec<(usize, Dense)>,
    ) -> Self {
        ops::unit_weights(&mut self.values, &unit_layers);
        Self { held: held.into(), unit_layers, ..self }
    }

    /// Like [`update`](Self::update), but leaves the values alone that do not learn.
    pub(crate) fn update_unheld(&mut self, change: impl FnOnce(&mut Tensor<1>)) {
        let before = (!self.held.is_empty()).then(|| self.frozen());
        self.update(change);
        for (place, before) in self.held.iter().zip(before.iter().cycle()) {
            let kept = before.clone().slice([place.clone()]);
            self.values.inplace(|values| values.slice_assign([place.clone()], kept));
        }
    }

    /// The same, to be shown as an array of these axes. Panics unless it fills them.
    #[must_use]
    pub fn with_axes(self, axes: &[usize]) -> Self {
        assert_eq!(axes.iter().product::<usize>(), self.values.dims()[0]);
        Self { axes: axes.into(), ..self }
    }

    pub(crate) fn axes(&self) -> Vec<usize> {
        if self.axes.is_empty() { self.values.dims().into() } else { self.axes.clone() }
    }

    /// The values, for a computation that should give them a gradient.
    pub fn tracked(&self) -> Tensor<1> {
        self.leaf.get_or_init(|| self.frozen().autodiff().require_grad()).clone()
    }

    /// The values as constants.
    pub fn frozen(&self) -> Tensor<1> {
        self.values.clone()
    }

    /// The values on the host.
    pub fn values(&self) -> impl Deref<Target = [f32]> + use<> {
        read(&self.values)
    }

    /// Changes the values outside the graph.
    pub fn update(&mut self, change: impl FnOnce(&mut Tensor<1>)) {
        self.leaf.take();
        change(&mut self.values);
    }

    /// Moves the values the share `tau` of the way to `leader`.
    pub fn follow(&mut self, leader: &Tensor<1>, tau: f32) {
        self.update(|values| ops::blend(values, leader, tau));
    }

    /// Changes the values on the host.
    pub(crate) fn edit(&mut self, change: impl FnOnce(&mut [f32])) {
        let mut edited = self.values().to_vec();
        change(&mut edited);
        self.update(|values| *values = vector(edited, &values.device()));
    }

    pub(crate) fn write(&self, file: &mut Writer<'_>) -> Result<()> {
        file.array("parameter", &self.values())
    }

    pub(crate) fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let saved = read_like(&self.values, "parameter", file)?;
        self.update(|values| *values = saved);
        Ok(())
    }
}

impl Clone for Parameter {
    fn clone(&self) -> Self {
        let (axes, held) = (self.axes.clone(), self.held.clone());
        let unit_layers = self.unit_layers.clone();
        Self { values: self.frozen(), leaf: OnceLock::new(), axes, held, unit_layers }
    }
}

/// The gradient of `value` for these parameters, one after another.
pub fn gradient(value: Tensor<1>, parameters: &[&mut Parameter]) -> Vec<f32> {
    let mut all = value.backward();
    let mut flat = Vec::new();
    for parameter in parameters {
        match parameter.tracked().grad_remove(&mut all) {
            Some(own) => flat.extend_from_slice(&read(&own)),
            None => flat.resize(flat.len() + parameter.values.dims()[0], 0.0),
        }
    }
    flat
}

/// Gives each parameter its share of `flat`. Panics if that is too short.
pub fn set_flat(parameters: Vec<&mut Parameter>, mut flat: &[f32]) {
    for parameter in parameters {
        let own = flat.split_off(..parameter.values.dims()[0]).expect("a value per weight");
        parameter.update(|values| *values = vector(own.to_vec(), &values.device()));
    }
}

/// Reads a tensor with the length and device of another.
pub(crate) fn read_like(model: &Tensor<1>, name: &str, file: &mut Reader<'_>) -> Result<Tensor<1>> {
    let mut values = vec![0f32; model.dims()[0]];
    file.array_into(name, &mut values)?;
    expect_finite(&values, name, file)?;
    Ok(vector(values, &model.device()))
}

pub(crate) fn expect_finite(values: &[f32], name: &str, file: &Reader<'_>) -> Result<()> {
    match values.iter().all(|value| value.is_finite()) {
        true => Ok(()),
        false => Err(file.damaged(format!("a {name} is not finite"))),
    }
}
