//! Policies with random weights, and observations for them.

use std::sync::Arc;

use tolman_policy::{
    Activation, Graph, Head, Network, NetworkSpec, Op, Origin, Policy, Shape, Start, fields,
};
use tolman_spaces::transform::{Preparer, RunningMoments};
use tolman_spaces::{Batch, Layout, Rng, Space};

pub const GAUSSIAN: Head = Head::Independent { squash: false };

/// What a policy is made of.
pub struct Design {
    pub preparer: Preparer,
    pub actions: Space,
    pub head: Head,
    pub scale_images: bool,
    pub origin: Origin,
}

impl Design {
    pub fn new(observations: Space, frame_stack: usize, actions: Space, head: Head) -> Self {
        let preparer = Preparer::new(&Layout::new(&observations).unwrap(), frame_stack).unwrap();
        Self { preparer, actions, head, scale_images: true, origin: Origin::default() }
    }

    /// With the statistics of a few draws, and a clip that is often reached.
    pub fn normalized(mut self) -> Self {
        let preparer = self.preparer.normalizing(1.5, 1e-8).unwrap();
        let (raw, mut frames) =
            (draw(preparer.raw_layout(), 20), Batch::new(preparer.frame_layout(), 20));
        (0..20).for_each(|row| preparer.encode(raw.row(row), frames.row_mut(row)).unwrap());
        let mut normalizer = preparer.normalizer().unwrap().clone();
        normalizer
            .columns
            .iter_mut()
            .flatten()
            .for_each(|own| *own = RunningMoments { count: 0.0, ..*own });
        normalizer.update((0..20).map(|row| frames.row(row).planes().floats));
        self.preparer = preparer.with_columns(normalizer.columns).unwrap();
        self
    }

    /// A graph that reads every field.
    pub fn input(&self) -> Graph {
        Graph::input(self.preparer.features()).unwrap()
    }

    /// Adds a step that reads one field as a row.
    pub fn field(&self, graph: &mut Graph, index: usize) -> usize {
        let shape = Shape::Row(fields(self.preparer.layout()).nth(index).unwrap().features);
        graph.add("", Op::Field { index, shape }, &[]).unwrap()
    }

    /// The policy with hidden layers of these widths.
    pub fn mlp(self, widths: &[usize], activation: Activation) -> Policy {
        let mut graph = self.input();
        for &outputs in widths {
            graph.push("hidden", Op::Dense { outputs }).unwrap();
            graph.push("", Op::Activation(activation)).unwrap();
        }
        self.finish(graph)
    }

    /// The policy with this graph, and a last layer for the head.
    pub fn finish(self, mut graph: Graph) -> Policy {
        let actions = Layout::new(&self.actions).unwrap();
        let distribution = self.head.distribution(&actions).unwrap();
        graph.push("last", Op::Dense { outputs: self.head.outputs(&distribution) }).unwrap();
        let mut rng = Rng::new(1);
        let mut weights = Vec::new();
        for array in graph.steps().iter().flat_map(|step| step.arrays()) {
            // Each layer's outputs are about as large as its inputs, so every step shows in the action.
            let (mean, spread) = match array.start {
                Start::Weights(layer) => (0.0, (layer.inputs as f64).powf(-0.5)),
                Start::Ones => (1.0, 0.2),
                _ => (0.0, 0.3),
            };
            weights.extend((0..array.elements()).map(|_| (mean + spread * rng.normal()) as f32));
        }
        weights.extend(vec![0.0; self.head.parameters(graph.latent(), distribution.gaussians())]);
        let spec = NetworkSpec::new(graph, self.head, self.scale_images);
        let network = Network::new(spec, &actions, &weights).unwrap();
        Policy::new(self.origin, self.preparer, Arc::new(network)).unwrap()
    }
}

/// Random values of a space. A mask may allow nothing.
pub fn draw(layout: &Layout, rows: usize) -> Batch {
    let (mut batch, mut rng) = (Batch::new(layout, rows), Rng::new(rows as u64));
    (0..rows).for_each(|row| batch.row_mut(row).sample(&mut rng));
    batch
}

pub fn with_weights(policy: &Policy, weights: &[f32]) -> Policy {
    let mut network = (**policy.network()).clone();
    network.set_weights(weights).unwrap();
    Policy::new(policy.origin().clone(), policy.preparer().clone(), Arc::new(network)).unwrap()
}
