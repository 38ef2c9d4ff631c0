//! Scoring an agent as it is, and adapting one that has learned to adapt.

use tolman_env::VecEnv;
use tolman_policy::Policy;

use super::Agent;
use crate::evaluate::evaluate_unless;
use crate::{Error, Evaluation, Result, Scores};

/// The label of a policy whose agent [adapts](Agent::adapts), and has not fitted it to any task.
pub const UNADAPTED: &str = "tolman.unadapted";

impl Agent {
    /// Whether it fits its policy to each task from a few episodes, as MAML and PEARL do. Its
    /// [`policy`](Self::policy) is then the one before adapting.
    pub fn adapts(&self) -> bool {
        self.learner.adapter().is_some()
    }

    /// [Evaluates](crate::evaluate) its policy. If it [adapts](Self::adapts), it plays a whole trial for
    /// each of the evaluation's episodes, and the scores are those of the trials' last ones.
    pub fn evaluate(&self, envs: &mut dyn VecEnv, evaluation: &Evaluation) -> Result<Scores> {
        Ok(self.evaluate_unless(envs, evaluation, &|| false)?.expect("it never gives up"))
    }

    pub(crate) fn evaluate_unless(
        &self,
        envs: &mut dyn VecEnv,
        evaluation: &Evaluation,
        gives_up: &dyn Fn() -> bool,
    ) -> Result<Option<Scores>> {
        match self.learner.adapter() {
            Some(adapter) => Ok(adapter.play(self, envs, evaluation, gives_up)?.map(|own| own.0)),
            None => evaluate_unless(&self.policy(), envs, evaluation, gives_up),
        }
    }

    /// Plays one trial in the first of these environments, and returns the plain policy that it has
    /// adapted to that task, with the trial's scores. The agent does not change.
    ///
    /// An environment that forms no [trials](tolman_env::Trials) is one task, and is played for as
    /// many episodes as a trial had in training.
    pub fn adapt(&self, envs: &mut dyn VecEnv, seed: u64) -> Result<(Policy, Scores)> {
        let adapter = self.learner.adapter().ok_or_else(|| {
            Error::Setting(format!("{} does not adapt to a task; maml and pearl do", self.algo))
        })?;
        let mut evaluation = Evaluation::new(1).of(self);
        evaluation.seed = seed;
        let (scores, policy) =
            adapter.play(self, envs, &evaluation, &|| false)?.expect("it never gives up");
        let mut origin = policy.origin().clone();
        origin.labels.remove(UNADAPTED);
        Ok((Policy::new(origin, policy.preparer().clone(), policy.network().clone())?, scores))
    }
}
