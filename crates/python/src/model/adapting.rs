//! Trials in which a model adapts to tasks, and learns nothing.

use pyo3::prelude::*;
use pyo3::types::PyList;
use tolman::env::VecEnv;
use tolman::train::{Agent, Evaluation};

use super::Model;
use crate::envs::vector;
use crate::error::OrRaise;

/// The return and the length of each trial's last episode, and the means before and after adapting.
pub(super) type Trials = (Vec<f64>, Vec<u64>, Vec<(String, f64)>);

impl Model {
    /// Lets the agent play in other environments than its own, with the GIL released.
    pub(super) fn visit<T: Send>(
        &self,
        envs: &Bound<'_, PyAny>,
        play: impl FnOnce(&Agent, &mut dyn VecEnv) -> tolman::train::Result<T> + Send,
    ) -> PyResult<T> {
        let py = envs.py();
        let mut envs = vector(envs, &PyList::empty(py).unbind())?;
        self.with(py, |trainer| {
            let agent = trainer.agent_mut();
            py.detach(move || play(agent, &mut *envs)).or_raise()
        })
    }
}

pub(super) fn play_trials(
    agent: &Agent,
    envs: &mut dyn VecEnv,
    evaluation: Evaluation,
) -> tolman::train::Result<Trials> {
    let scores = agent.evaluate(envs, &evaluation.of(agent))?;
    let (returns, lengths) =
        scores.episodes().iter().map(|episode| (episode.total_reward, episode.length)).unzip();
    Ok((returns, lengths, scores.adaptation().map(|(name, mean)| (name.into(), mean)).collect()))
}
