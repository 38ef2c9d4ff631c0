use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Init, Network, Observations, matrix, ops, read, state};
use tolman_policy::{Critic, Graph, Op, Shape, fields};
use tolman_spaces::{Layout, Space};
use tolman_train::{Error, Result, Setup, check};

use super::{Builder, Replayed};

pub(crate) const MAX_CRITICS: usize = 1024;

/// Networks of one shape on one trunk, whose outputs lie side by side. They read a continuous
/// action beside the trunk's features, or, if their graph has no room for it, the features alone.
///
/// Wrap them in `Optimized` to train them, and in `Target` for their targets.
#[derive(Clone, Debug)]
pub struct Critics {
    trunk: Network,
    members: Vec<Network>,
    /// If some elements of an action have equal bounds, 0 for those and 1 for the others. Replayed
    /// actions are 0 there, so the critics know nothing of any other value that an actor gives.
    movable: Option<Tensor<2>>,
    /// How many fields an observation has.
    fields: usize,
}
state!(Critics { trunk: "", members: "qf" });

/// How many numbers an action has, if critics can take it.
pub fn continuous_elements(algo: &str, setup: &Setup<'_>) -> Result<usize> {
    if setup
        .actions
        .leaves()
        .iter()
        .all(|leaf| matches!(leaf.space, Space::Box(_)) && leaf.is_bounded())
    {
        return Ok(setup.actions.features());
    }
    let space = setup.actions.space();
    Err(Error::Setting(format!(
        "{algo} needs continuous actions (a Box) with finite bounds, not {space}; ppo takes any"
    )))
}

impl Critics {
    /// `count` networks of the graph `critic`, after an encoder and any memory in `trunk`.
    pub fn new(
        trunk: Network,
        critic: &Graph,
        count: usize,
        actions: &Layout,
        builder: &mut Builder<'_>,
    ) -> Result<Self> {
        check::count("n_critics", count as u64)?;
        let members = (0..count)
            .map(|_| builder.build(critic.clone(), Init::Uniform))
            .collect::<Result<_>>()?;
        let bounds = actions.elements().map(|(leaf, index)| leaf.bounds(index));
        let movable: Vec<f32> = bounds.map(|(low, high)| f32::from(low < high)).collect();
        let width = movable.len();
        let movable =
            movable.contains(&0.0).then(|| matrix(movable, width, &builder.loader.device));
        let fields = fields(builder.setup.observations.layout()).count();
        Ok(Self { trunk, members, movable, fields })
    }

    /// Their outputs in training, for the actions that were taken.
    pub fn forward(&mut self, batch: &Replayed<'_>) -> Tensor<2> {
        let features = batch.forward(&mut self.trunk);
        let input = self.input(features, batch.actions.clone());
        Network::forward_all(&mut self.members, &input)
    }

    /// What the first `count` make of other actions, with their own weights held constant.
    pub fn judge(&self, count: usize, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<2> {
        Network::infer_all(&self.members[..count], &self.input(batch.infer(&self.trunk), actions))
    }

    /// What all of them make of actions at the next observations.
    pub fn judge_next(&self, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<2> {
        Network::infer_all(&self.members, &self.input(batch.infer_next(&self.trunk), actions))
    }

    /// The mean of their outputs for each observation, taken as the first of an episode.
    pub fn mean_values(&self, obs: &Observations, actions: Tensor<2>) -> Tensor<2> {
        Network::infer_all(&self.members, &self.input(self.trunk.infer(obs), actions)).mean_dim(1)
    }

    /// All of them as one network that a policy can carry.
    pub fn to_critic(&self) -> Result<Critic> {
        let mut graph = self.trunk.graph().clone();
        let mut input = graph.last();
        let width = self.members[0].graph().steps()[0].shape.width() - graph.outputs();
        if width > 0 {
            let mut action =
                graph.add("", Op::Field { index: self.fields, shape: Shape::Row(width) }, &[])?;
            if let Some(movable) = &self.movable {
                let movable = graph.add("", Op::Constant(read(movable).to_vec()), &[])?;
                action = graph.add("", Op::Mul, &[action, movable])?;
            }
            input = graph.add("", Op::Concat, &[input, action])?;
        }
        let outputs = self.members.iter().map(|member| graph.append(member.graph(), input));
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        graph.add("", Op::Concat, &outputs)?;
        let mut weights = Vec::new();
        [&self.trunk]
            .into_iter()
            .chain(&self.members)
            .for_each(|own| own.append_weights(&mut weights));
        Ok(Critic::new(graph, weights)?)
    }

    fn input(&self, features: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
        if self.members[0].graph().steps()[0].shape.width() == self.trunk.graph().outputs() {
            return features;
        }
        ops::side_by_side(features, self.movable.iter().cloned().fold(actions, Tensor::mul))
    }
}
