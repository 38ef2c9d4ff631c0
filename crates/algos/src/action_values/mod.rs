//! The critics of TD3 and SAC, with their targets and their update.

mod design;
mod estimator;

pub(crate) use design::{Design, actor_and_critics};
pub(crate) use estimator::{Estimator, Penalty};
use tolman_nn::burn::tensor::Tensor;
use tolman_nn::{Loss, Optimized, Rowwise, Target, read, state};

use crate::parts::{Critics, Replayed};

/// What actions are worth.
pub(crate) struct ActionValues {
    pub online: Optimized<Critics>,
    target: Option<Target<Critics>>,
    estimator: Estimator,
    n_critics: usize,
    joint_batch: bool,
}
state!(ActionValues { online: "critic", target: "critic_target" });

impl ActionValues {
    /// The critics' loss on each row, if these actions follow at this penalty.
    pub fn losses(
        &mut self,
        batch: &Replayed<'_>,
        next_actions: Tensor<2>,
        penalty: Penalty,
    ) -> Tensor<2> {
        let [outputs, next] = self.outputs(batch, next_actions);
        self.estimator.losses(outputs, &self.estimator.targets(next, penalty, batch))
    }

    /// The critics' outputs in training, and what their targets rest on if these actions follow.
    pub fn outputs(&mut self, batch: &Replayed<'_>, next_actions: Tensor<2>) -> [Tensor<2>; 2] {
        match (self.joint_batch, &mut self.target) {
            (true, None) => self.online.forward_jointly(batch, next_actions),
            (true, Some(target)) => {
                let next = target.judge_next_jointly(batch, next_actions.clone());
                let [outputs, _] = self.online.forward_jointly(batch, next_actions);
                [outputs, next]
            }
            (false, target) => {
                let judge = target.as_deref_mut().unwrap_or(&mut self.online);
                let next = judge.judge_next(batch, next_actions);
                [self.online.forward(batch), next]
            }
        }
    }

    /// What an actor's actions are worth to the first `count` critics, less a penalty.
    pub fn soft_values(
        &mut self,
        count: usize,
        batch: &Replayed<'_>,
        actions: Tensor<2>,
        penalty: Penalty,
    ) -> Tensor<2> {
        self.estimator.soft_values(self.online.judge(count, batch, actions), penalty)
    }

    /// The least value that the targets give each action that was taken.
    pub fn target_values(&mut self, batch: &Replayed<'_>) -> Tensor<2> {
        let judge = self.target.as_deref_mut().unwrap_or(&mut self.online);
        let outputs = judge.judge(self.n_critics, batch, batch.actions.clone());
        self.estimator.soft_values(outputs, (batch.rewards.clone(), 0.0))
    }

    /// The same for these actions at the next observations.
    pub fn next_target_values(&mut self, batch: &Replayed<'_>, actions: Tensor<2>) -> Tensor<2> {
        let judge = self.target.as_deref_mut().unwrap_or(&mut self.online);
        self.estimator.soft_values(judge.judge_next(batch, actions), (batch.rewards.clone(), 0.0))
    }

    /// Moves any targets the share `tau` of the way to the critics.
    pub fn follow(&mut self, tau: f64) {
        self.target.iter_mut().for_each(|target| target.follow(&mut self.online, tau));
    }

    /// Appends each row's priority, if the buffer has any.
    pub fn prioritize(&self, losses: &Tensor<2>, errors: Option<&mut Vec<f32>>) {
        if let Some(errors) = errors {
            let priority = |&loss: &f32| self.estimator.priority(loss, self.n_critics);
            errors.extend(read(losses).iter().map(priority));
        }
    }
}

/// The mean size of some values, as a constant. It gives a term beside them the scale of the rewards.
pub(crate) fn value_scale(values: &Tensor<2>) -> Tensor<2> {
    values.clone().without_autodiff().abs().mean().unsqueeze()
}

/// The mean squared distance of an actor's actions from a clone's, on the scale of their `values`.
pub(crate) fn distance_loss(actions: Tensor<2>, cloned: Tensor<2>, values: &Tensor<2>) -> Loss {
    Rowwise::new((actions - cloned).square() * value_scale(values)).mean()
}
