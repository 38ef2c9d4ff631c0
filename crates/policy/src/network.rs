use serde::{Deserialize, Serialize};
use tolman_distributions::Distribution;
use tolman_spaces::{Batch, Layout};

use crate::runner::{Job, Runner};
use crate::{CustomSpec, Error, Graph, Head, Op, Plan, Result, Shape, Step};

/// The description of an acting network, from which both the trained and the deployed one are built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(deny_unknown_fields)]
pub struct NetworkSpec {
    /// The steps from a prepared observation to the head's numbers.
    pub graph: Graph,
    /// What those numbers mean.
    pub head: Head,
    /// Whether pixels are divided by 255.
    pub scale_images: bool,
}

impl NetworkSpec {
    /// Puts a description together.
    pub fn new(graph: Graph, head: Head, scale_images: bool) -> Self {
        Self { graph, head, scale_images }
    }

    /// How many numbers it carries from one step of an episode to the next.
    pub fn memory_width(&self) -> usize {
        self.graph.memory_width()
    }
}

/// An acting network with its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    spec: NetworkSpec,
    plan: Plan,
    distribution: Distribution,
    weights: Vec<f32>,
    /// gSDE's standard deviations, worked out once per change of the weights.
    spreads: Vec<f32>,
}

impl Network {
    /// Checks that the description, the action space and the weights fit each other.
    pub fn new(spec: NetworkSpec, actions: &Layout, weights: &[f32]) -> Result<Self> {
        let graph = &spec.graph;
        let distribution = spec.head.distribution(actions)?;
        let is_layer = |layer: &Step| matches!(layer.shape, Shape::Row(_));
        if !graph.last_layer().is_some_and(is_layer)
            || graph.outputs() != spec.head.outputs(&distribution)
        {
            let outputs = graph.outputs();
            let space = actions.space();
            return Err(Error::Setting(format!(
                "{outputs} outputs do not fit the action space {space}, or come of no dense layer"
            )));
        }
        graph.check_acting_memory()?;
        let plan = Plan::new(graph.clone());
        let mut network =
            Self { spec, plan, distribution, weights: Vec::new(), spreads: Vec::new() };
        network.set_weights(weights)?;
        Ok(network)
    }

    /// Replaces the weights, unless there are too few, too many or any that are not finite.
    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        let NetworkSpec { graph, head, .. } = &self.spec;
        let of_head = head.parameters(graph.latent(), self.distribution.gaussians());
        let needed = graph.parameters().saturating_add(of_head);
        if weights.len() != needed {
            return Err(Error::Setting(format!(
                "the network has {needed} weights, not {}",
                weights.len()
            )));
        }
        // `all` would stop early, and so could not be vectorised.
        if !weights.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
            return Err(Error::Weights);
        }
        weights.clone_into(&mut self.weights);
        if let Some(sde) = self.spec.head.sde() {
            let of_head = &weights[needed - of_head..];
            sde.spreads(of_head, self.distribution.gaussians(), &mut self.spreads);
        }
        Ok(())
    }

    /// Gives a custom encoder its code, if it has this one's name and sizes.
    pub(crate) fn set_encoder(&mut self, given: &CustomSpec) -> Result<()> {
        if self.spec.graph.custom() == Some(given) {
            self.spec.graph = self.spec.graph.with_op(0, Op::Custom(given.clone()))?;
            self.plan = Plan::new(self.spec.graph.clone());
            return Ok(());
        }
        let CustomSpec { name, parameters, outputs, .. } = given;
        Err(Error::Setting(format!(
            "the policy has no custom encoder {name:?} with {parameters} weights and {outputs} outputs"
        )))
    }

    /// Sets how often a head of action values explores. Other heads have no such rate.
    pub(crate) fn set_epsilon(&mut self, rate: f32) {
        if let Head::Values { epsilon, .. } = &mut self.spec.head {
            *epsilon = rate;
        }
    }

    /// The description.
    pub fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    /// The distribution over actions.
    pub fn distribution(&self) -> &Distribution {
        &self.distribution
    }

    /// The parameters of the graph and then those of the head, in one array.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    /// What one step of its graph puts out for each of some prepared observations, taken as the
    /// first of an episode.
    pub fn result_of(&self, step: usize, prepared: &Batch) -> Result<Vec<f32>> {
        let missing = || Error::Setting(format!("the network has no step {step}"));
        let graph =
            Graph::try_from(self.spec.graph.steps().get(..=step).ok_or_else(missing)?.to_vec())?;
        let (weights, state) =
            (&self.weights[..graph.parameters()], vec![0.0; graph.memory_width()]);
        let job = Job { plan: &Plan::new(graph), weights, ..self.job() };
        let states = std::iter::repeat_n(&state[..], prepared.rows());
        Ok(Runner::default().forward(job, prepared, states)?[1].to_vec())
    }

    #[inline]
    pub(crate) fn job(&self) -> Job<'_> {
        let scale_images = self.spec.scale_images;
        Job { plan: &self.plan, weights: &self.weights, scale_images, actions: &[] }
    }

    /// The Gaussians' log standard deviations, for a head without gSDE.
    pub(crate) fn log_std(&self) -> &[f32] {
        &self.weights[self.spec.graph.parameters()..]
    }

    /// Empty without gSDE.
    pub(crate) fn spreads(&self) -> &[f32] {
        &self.spreads
    }
}
