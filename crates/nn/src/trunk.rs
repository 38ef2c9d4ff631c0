use tolman_policy::{Head, MlpSpec, NetworkSpec, Visitor};
use tolman_store::{Reader, Result, Writer};

use crate::{Encoder, Parameter, Recurrent};

/// What comes before a network's dense layers. A clone serves as a target network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trunk {
    /// What turns observations into features.
    pub encoder: Encoder,
    /// Any recurrent layers on those features.
    pub memory: Option<Recurrent>,
}

impl Trunk {
    /// An encoder, and any recurrent layers after it.
    pub fn new(encoder: Encoder, memory: Option<Recurrent>) -> Self {
        Self { encoder, memory }
    }

    /// The description of an acting network that goes on with these layers.
    pub fn describe(&self, mlp: MlpSpec, head: Head, scale_images: bool) -> NetworkSpec {
        let mut spec = NetworkSpec::new(mlp, head, scale_images);
        spec.encoder = self.encoder.spec().cloned();
        spec.memory = self.memory.as_ref().map(|memory| *memory.spec());
        spec
    }

    /// Its parameters, in the order of its flat weights.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.encoder.parameters().chain(self.memory.iter().flat_map(Recurrent::parameters))
    }

    /// The same, to change them.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.encoder
            .parameters_mut()
            .chain(self.memory.iter_mut().flat_map(Recurrent::parameters_mut))
    }

    /// Appends its flat weights.
    pub fn weights(&self, weights: &mut Vec<f32>) {
        self.parameters().for_each(|parameter| weights.extend_from_slice(&parameter.values()));
    }

    /// Moves each weight the share `tau` of the way to `leader`'s.
    pub fn follow(&mut self, leader: &Self, tau: f64) {
        let pairs = self.parameters_mut().zip(leader.parameters());
        pairs.for_each(|(own, other)| own.follow(&other.frozen(), tau as f32));
    }

    /// Shows every array of weights to a visitor, under `NAME.encoder` and `NAME.memory`.
    pub fn visit(&mut self, name: &str, visit: &mut Visitor<'_>) {
        self.encoder.visit(&format!("{name}.encoder"), visit);
        self.memory.iter_mut().for_each(|memory| memory.visit(&format!("{name}.memory"), visit));
    }

    /// Adds its weights to a file.
    pub fn write(&self, file: &mut Writer<'_>) -> Result<()> {
        self.parameters().try_for_each(|parameter| parameter.write(file))
    }

    /// Takes the weights of a trunk of the same shape.
    pub fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        self.parameters_mut().try_for_each(|parameter| parameter.read(file))
    }
}
