use tolman_nn::{Observations, Outputs, Parameter, Stack, Trunk};
use tolman_policy::Visitor;
use tolman_store::{Reader, Result, Writer};

/// An actor or a Q-network. A clone serves as its target.
#[derive(Clone)]
pub(crate) struct Network {
    pub trunk: Trunk,
    pub stack: Stack,
}

impl Network {
    /// The output of a network without memory, through which its weights get a gradient.
    pub fn forward(&mut self, obs: &Observations) -> Outputs {
        self.stack.forward(self.trunk.encoder.forward(obs))
    }

    /// The same, outside the graph.
    pub fn infer(&self, obs: &Observations) -> Outputs {
        self.stack.infer(self.trunk.encoder.infer(obs))
    }

    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        self.stack.parameters_mut().chain(self.trunk.parameters_mut())
    }

    pub fn follow(&mut self, leader: &Self, tau: f64) {
        self.trunk.follow(&leader.trunk, tau);
        self.stack.follow(&leader.stack, tau);
    }

    /// Appends the weights that it acts with.
    pub fn plain_weights(&self, weights: &mut Vec<f32>) {
        self.trunk.weights(weights);
        self.stack.plain_weights(weights);
    }

    pub fn visit(&mut self, name: &str, visit: &mut Visitor<'_>) {
        self.trunk.visit(name, visit);
        self.stack.visit(name, visit);
    }

    pub fn write(&self, file: &mut Writer<'_>) -> Result<()> {
        self.stack.write(file)?;
        self.trunk.write(file)
    }

    pub fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        self.stack.read(file)?;
        self.trunk.read(file)
    }
}
