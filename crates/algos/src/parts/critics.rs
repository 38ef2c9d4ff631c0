use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Network, Observations, matrix, ops, read, select_rows, state};
use tolman_policy::{Critic, Graph, Op, Products, Shape, Support, fields};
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
    /// If each puts out logits, the returns that those are for.
    support: Option<Support>,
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

/// How many choices an action has, if it is a single one.
pub fn discrete_choices(algo: &str, setup: &Setup<'_>) -> Result<usize> {
    match setup.actions.space() {
        &Space::Discrete { n, .. } => Ok(n),
        space => Err(Error::Setting(format!(
            "{algo} needs a Discrete action space, not {space}; ppo takes any"
        ))),
    }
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
            .map(|_| builder.build(critic.clone(), builder.init))
            .collect::<Result<_>>()?;
        let bounds = actions.elements().map(|(leaf, index)| leaf.bounds(index));
        let movable: Vec<f32> = bounds.map(|(low, high)| f32::from(low < high)).collect();
        let width = movable.len();
        let movable =
            movable.contains(&0.0).then(|| matrix(movable, width, &builder.loader.device));
        let fields = fields(builder.setup.observations.layout()).count();
        Ok(Self { trunk, members, movable, fields, support: None })
    }

    /// The same, for outputs that are logits over any such returns.
    #[must_use]
    pub fn with_support(self, support: Option<Support>) -> Self {
        Self { support, ..self }
    }

    /// Their outputs in training, for the actions that were taken.
    pub fn forward(&mut self, batch: &Replayed<'_>) -> Tensor<2> {
        let features = batch.forward(&mut self.trunk);
        let input = self.input(features, batch.actions.clone());
        Network::forward_all(&mut self.members, &input)
    }

    /// The same for several actions at each observation, which lie side by side in a row of
    /// `actions`. The axes are the observation, the critic and the action.
    pub(crate) fn forward_many(&mut self, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<3> {
        let [rows, width] = batch.actions.dims();
        let count = actions.dims()[1] / width;
        let features = repeat_rows(batch.forward(&mut self.trunk), count);
        let input = self.input(features, actions.reshape([rows * count, width]));
        let outputs = Network::forward_all(&mut self.members, &input);
        outputs.reshape([rows, count, self.members.len()]).swap_dims(1, 2)
    }

    /// Their outputs in training, in one batch with `next_actions` at the next observations, so that batch norms see
    /// both. The outputs for those come second, as constants.
    pub fn forward_jointly(
        &mut self,
        batch: &Replayed<'_>,
        next_actions: Tensor<2>,
    ) -> [Tensor<2>; 2] {
        let features = batch.forward(&mut self.trunk);
        let input = self.joint_input(features, batch, next_actions);
        let [present, next] = halves(Network::forward_all(&mut self.members, &input));
        [present, next.without_autodiff()]
    }

    /// What the first `count` make of other actions, with their own weights held constant. Here
    /// and in what follows, the members' dropout stays on, as in DroQ.
    pub fn judge(&mut self, count: usize, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<2> {
        let input = self.input(batch.infer(&self.trunk), actions);
        Network::rehearse_all(&mut self.members[..count], &input, false)
    }

    /// What all of them make of actions at the next observations.
    pub fn judge_next(&mut self, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<2> {
        let input = self.input(batch.infer_next(&self.trunk), actions);
        Network::rehearse_all(&mut self.members, &input, false)
    }

    /// The same with the statistics of a [joint batch](Self::forward_jointly).
    pub fn judge_next_jointly(&mut self, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<2> {
        let input = self.joint_input(batch.infer(&self.trunk), batch, actions);
        let [_, next] = halves(Network::rehearse_all(&mut self.members, &input, true));
        next
    }

    /// The mean of their values for each observation, taken as the first of an episode.
    pub fn mean_values(&self, obs: &Observations, actions: Tensor<2>) -> Tensor<2> {
        let outputs =
            Network::infer_all(&self.members, &self.input(self.trunk.infer(obs), actions));
        self.support.into_iter().fold(outputs, ops::expectations).mean_dim(1)
    }

    /// The same for each choice, if they read no action.
    pub(crate) fn choice_values(&self, obs: &Observations) -> Tensor<2> {
        let outputs = Network::infer_all(&self.members, &self.trunk.infer(obs));
        let count = self.members.len();
        let shape = [obs.rows(), count, outputs.dims()[1] / count];
        outputs.reshape(shape).mean_dim(1).squeeze_dim(1)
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
        let outputs = self.members.iter().map(|member| {
            let output = graph.append(member.graph(), input)?;
            let Some(support) = self.support else { return Ok(output) };
            let shares = graph.add("", Op::Softmax, &[output])?;
            let returns = graph.add("", Op::Constant(support.returns().collect()), &[])?;
            let expectation = Products { rows: 1, depth: support.atoms, columns: 1 };
            graph.add("", Op::Products(expectation), &[shares, returns])
        });
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        graph.add("", Op::Concat, &outputs)?;
        let mut weights = Vec::new();
        [&self.trunk]
            .into_iter()
            .chain(&self.members)
            .for_each(|own| own.append_weights(&mut weights));
        Ok(Critic::new(graph, weights)?)
    }

    fn joint_input(
        &self,
        features: Tensor<2>,
        batch: &Replayed<'_>,
        next_actions: Tensor<2>,
    ) -> Tensor<2> {
        let next = self.input(batch.infer_next(&self.trunk), next_actions);
        Tensor::cat(vec![self.input(features, batch.actions.clone()), next], 0)
    }

    fn input(&self, features: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
        if self.members[0].graph().steps()[0].shape.width() == self.trunk.graph().outputs() {
            return features;
        }
        ops::side_by_side(features, self.movable.iter().cloned().fold(actions, Tensor::mul))
    }
}

/// Each row of a matrix `times` times in turn.
pub(crate) fn repeat_rows(matrix: Tensor<2>, times: usize) -> Tensor<2> {
    let rows = Vec::from_iter((0..matrix.dims()[0] * times).map(|row| row / times));
    select_rows(matrix, &rows)
}

fn halves(both: Tensor<2>) -> [Tensor<2>; 2] {
    let rows = both.dims()[0] / 2;
    [0, rows].map(|first| both.clone().narrow(0, first, rows))
}
