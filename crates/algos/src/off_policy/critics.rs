use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{
    Observations, Optimizer, OptimizerSpec, Parameter, Stack, Trunk, matrix, ops, read,
};
use tolman_policy::Visitor;
use tolman_spaces::{Layout, Space};
use tolman_store::{Reader, Writer};
use tolman_train::{Error, Result, Setup, check};

pub(crate) const MAX_CRITICS: usize = 1024;

/// Networks that value an observation and a continuous action, with their targets and optimizer.
/// They share one encoder, and their outputs lie side by side.
pub(crate) struct Critics {
    pub online: Vec<Stack>,
    pub target: Vec<Stack>,
    trunk: Trunk,
    target_trunk: Trunk,
    optimizer: Optimizer,
    /// If some elements of an action have equal bounds, 0 for those and 1 for the others. Replayed
    /// actions are 0 there, so the critics know nothing of any other value that an actor gives.
    movable: Option<Tensor<2>>,
}

/// How many numbers an action has, if critics can take it.
pub(crate) fn continuous_elements(algo: &str, setup: &Setup<'_>) -> Result<usize> {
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

fn parameters<'a>(critics: &'a mut [Stack], trunk: &'a mut Trunk) -> Vec<&'a mut Parameter> {
    critics.iter_mut().flat_map(Stack::parameters_mut).chain(trunk.parameters_mut()).collect()
}

impl Critics {
    pub fn new(
        count: usize,
        optimizer: OptimizerSpec,
        mut trunk: Trunk,
        build: impl FnMut() -> Result<Stack>,
        actions: &Layout,
        device: &Device,
    ) -> Result<Self> {
        check::that(
            (1..=MAX_CRITICS).contains(&count),
            "n_critics",
            count,
            &format!("from 1 to {MAX_CRITICS}"),
        )?;
        let mut online = std::iter::repeat_with(build).take(count).collect::<Result<Vec<_>>>()?;
        let bounds = actions.elements().map(|(leaf, index)| leaf.bounds(index));
        let movable: Vec<f32> = bounds.map(|(low, high)| f32::from(low < high)).collect();
        Ok(Self {
            movable: movable.contains(&0.0).then(|| matrix(movable, actions.features(), device)),
            optimizer: Optimizer::new(optimizer, &parameters(&mut online, &mut trunk)),
            target_trunk: trunk.clone(),
            trunk,
            target: online.clone(),
            online,
        })
    }

    /// What the first `count` online critics make of actions, with their own weights held constant.
    pub fn judge(&self, count: usize, obs: &Observations, actions: Tensor<2>) -> Tensor<2> {
        self.infer(&self.online[..count], self.trunk.encoder.infer(obs), actions)
    }

    /// What the target critics make of them.
    pub fn judge_by_targets(&self, obs: &Observations, actions: Tensor<2>) -> Tensor<2> {
        self.infer(&self.target, self.target_trunk.encoder.infer(obs), actions)
    }

    fn infer(&self, critics: &[Stack], features: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
        let actions = self.movable.iter().cloned().fold(actions, Tensor::mul);
        Stack::infer_all(critics, &ops::side_by_side(features, actions))
    }

    /// Appends the mean of the online critics' outputs for each row.
    pub fn mean_values(&self, obs: &Observations, actions: Tensor<2>, values: &mut Vec<f32>) {
        values.extend_from_slice(&read(&self.judge(self.online.len(), obs, actions).mean_dim(1)));
    }

    /// The online critics' outputs in training.
    pub fn forward(&mut self, obs: &Observations, actions: &Tensor<2>) -> Tensor<2> {
        let input = ops::side_by_side(self.trunk.encoder.forward(obs), actions.clone());
        Stack::forward_all(&mut self.online, &input)
    }

    pub fn descend(&mut self, loss: Tensor<1>, learning_rate: f64) -> Result<()> {
        let parameters = &mut parameters(&mut self.online, &mut self.trunk);
        self.optimizer.step(loss, parameters, learning_rate, f64::INFINITY)
    }

    /// How often they have descended, over the whole run.
    pub fn updates(&self) -> u64 {
        self.optimizer.steps()
    }

    pub fn update_targets(&mut self, tau: f64) {
        self.target
            .iter_mut()
            .zip(&self.online)
            .for_each(|(target, online)| target.follow(online, tau));
        self.target_trunk.follow(&self.trunk, tau);
    }

    /// The root mean square of the critics' errors, from the sum of their half squares.
    pub fn error_size(&self, half_squares: f32) -> f32 {
        (2.0 * half_squares / self.online.len() as f32).sqrt()
    }

    pub fn visit(&mut self, visit: &mut Visitor<'_>) {
        self.trunk.visit("critic", visit);
        self.target_trunk.visit("critic_target", visit);
        for (name, critics) in [("critic", &mut self.online), ("critic_target", &mut self.target)] {
            for (index, critic) in critics.iter_mut().enumerate() {
                critic.visit(&format!("{name}.qf{index}"), visit);
            }
        }
    }

    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        self.online.iter().chain(&self.target).try_for_each(|critic| critic.write(file))?;
        [&self.trunk, &self.target_trunk].into_iter().try_for_each(|trunk| trunk.write(file))?;
        self.optimizer.write(file)
    }

    pub fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.online.iter_mut().chain(&mut self.target).try_for_each(|critic| critic.read(file))?;
        [&mut self.trunk, &mut self.target_trunk]
            .into_iter()
            .try_for_each(|trunk| trunk.read(file))?;
        self.optimizer.read(file)
    }
}
