use crate::runner::{Job, Runner};
use crate::{Batch, Error, Graph, Op, Plan, Result, fields};

/// A network that says what observations, or actions there, are worth. A [`Policy`](crate::Policy)
/// may carry one, and never needs it to act.
///
/// One that judges actions reads each as a [field](Op::Field) after the observation's last, on the
/// scale where its bounds are ±1. Its output has the values of several critics, or all their quantiles.
#[derive(Clone, Debug, PartialEq)]
pub struct Critic {
    plan: Plan,
    weights: Vec<f32>,
}

impl Critic {
    /// Checks that a graph and its weights fit each other.
    pub fn new(graph: Graph, weights: Vec<f32>) -> Result<Self> {
        if graph.last_layer().is_none() || weights.len() != graph.parameters() {
            return Err(Error::Setting(
                "a critic needs a dense layer, and each of its weights".into(),
            ));
        }
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(Error::Weights);
        }
        graph.check_acting_memory()?;
        Ok(Self { plan: Plan::new(graph), weights })
    }

    /// Its steps.
    pub fn graph(&self) -> &Graph {
        self.plan.graph()
    }

    /// Their parameters.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    /// Whether it judges actions, given the layout of the prepared observations.
    pub fn reads_actions(&self, prepared: &tolman_spaces::Layout) -> bool {
        let action = fields(prepared).count();
        self.graph().has(|op| matches!(*op, Op::Field { index, .. } if index == action))
    }

    /// Its outputs. `memories` has each row's recurrent state, and moves one step on.
    pub(crate) fn run(
        &self,
        prepared: &Batch,
        actions: &[f32],
        scale_images: bool,
        memories: &mut [f32],
    ) -> Result<Vec<f32>> {
        let job = Job { plan: &self.plan, weights: &self.weights, scale_images, actions };
        let mut runner = Runner::default();
        let states = memories.chunks_exact(self.graph().memory_width().max(1));
        let outputs = runner.forward(job, prepared, states)?[1].to_vec();
        memories.copy_from_slice(runner.states());
        Ok(outputs)
    }
}
