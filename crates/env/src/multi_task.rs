//! Several tasks as one environment.

use std::sync::Arc;

use serde_bytes::ByteBuf;
use tolman_spaces::{Goal, Layout, Rng, Space, TASK, Value, ValueMut};

use crate::extended::Extended;
use crate::{Env, EnvResult, Error, Info, Picture, Result, Step, decode_state, encode_state};

/// Plays one of several tasks in each episode, drawn uniformly, and tells the agent which.
///
/// The observation is a Dict with the task's index, a Discrete, under [`TASK`]. Beside it are the
/// fields of the task's own observation if that is a Dict, and otherwise all of it as `observation`.
///
/// An episode of task `I` reports that task's own numbers, and also `task_I/ep_rew_mean`,
/// `task_I/ep_len_mean`, `task_I/success_rate` for `is_success` and `task_I/NAME` for the others.
#[derive(Clone, Debug)]
pub struct MultiTask<E> {
    /// Never empty.
    tasks: Vec<E>,
    pinned: Option<usize>,
    current: usize,
    /// The return and length of the episode so far.
    totals: (f64, u64),
    obs: Extended,
}

impl<E: Env> MultiTask<E> {
    /// Takes at least one task. Their spaces must be equal, and have no key [`TASK`].
    pub fn new(tasks: Vec<E>) -> Result<Self> {
        let none = || Error::Setting("a MultiTask needs at least one task".into());
        let first = tasks.first().ok_or_else(none)?;
        let inner = Layout::new(&first.observation_space())?;
        let actions = Layout::new(&first.action_space())?;
        for (index, task) in tasks.iter().enumerate().skip(1) {
            for (kind, own, first) in [
                ("observation", task.observation_space(), inner.space()),
                ("action", task.action_space(), actions.space()),
            ] {
                if own != *first {
                    return Err(Error::Setting(format!(
                        "task {index} has the {kind} space {own}, but task 0 has {first}"
                    )));
                }
            }
        }
        let obs = Extended::new("a MultiTask", &inner, [(TASK, Space::discrete(tasks.len()))])?;
        Ok(Self { tasks, pinned: None, current: 0, totals: (0.0, 0), obs })
    }

    /// Plays only the task of this index, with the same spaces: to evaluate on it, for instance.
    pub fn only(self, index: usize) -> Result<Self> {
        if index >= self.tasks.len() {
            let last = self.tasks.len() - 1;
            return Err(Error::Setting(format!(
                "the task is {index}, but must be from 0 to {last}"
            )));
        }
        Ok(Self { pinned: Some(index), current: index, ..self })
    }

    fn can_play(&self, index: usize) -> bool {
        self.pinned.map_or(index < self.tasks.len(), |pinned| index == pinned)
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        self.obs.copy_to(&mut obs)?;
        Ok(obs.field(TASK)?.set_discrete(self.current as i64)?)
    }
}

impl<E: Env> Env for MultiTask<E> {
    fn observation_space(&self) -> Space {
        self.obs.space()
    }

    fn action_space(&self) -> Space {
        self.tasks[0].action_space()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        self.current = self.pinned.unwrap_or_else(|| rng.below(self.tasks.len()));
        self.totals = (0.0, 0);
        self.tasks[self.current].reset(rng, self.obs.inner())?;
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let step = self.tasks[self.current].step(action, rng, self.obs.inner())?;
        self.totals = (self.totals.0 + step.reward, self.totals.1.saturating_add(1));
        self.observe(obs)?;
        Ok(step)
    }

    fn info(&self, info: &mut Info) {
        self.tasks[self.current].info(info);
        if !info.unscored {
            info.record_task(self.current, info.totals.unwrap_or(self.totals));
        }
    }

    /// A [`Goal`] is not told the task, so there is one only if a single task is played, or if
    /// all return clones of one `Arc`.
    fn goal(&self) -> Option<Arc<dyn Goal>> {
        let played = self.tasks.iter().enumerate().filter(|&(index, _)| self.can_play(index));
        let mut goals = played.map(|(_, task)| task.goal());
        let first = goals.next()??;
        goals.all(|goal| goal.is_some_and(|goal| Arc::ptr_eq(&goal, &first))).then_some(first)
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.tasks[self.current].render()
    }

    fn has_time_limit(&self) -> bool {
        self.tasks.iter().all(Env::has_time_limit)
    }

    fn frames_per_second(&self) -> f64 {
        self.tasks[self.current].frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        // Idle tasks too: one may carry something, such as a game's lives, into its next episode.
        let states = self.tasks.iter().map(|task| Ok(task.save_state()?.map(ByteBuf::from)));
        match states.collect::<EnvResult<Option<Vec<_>>>>()? {
            Some(states) => encode_state(&(self.current, self.totals, states)),
            None => Ok(None),
        }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (current, totals, states): (usize, (f64, u64), Vec<ByteBuf>) = decode_state(state)?;
        let saved = states.len();
        let own = self.tasks.len();
        if saved != own {
            return Err(format!("the state is for {saved} tasks, not {own}").into());
        }
        if !self.can_play(current) {
            return Err(format!("the state is in task {current}, which is not played here").into());
        }
        if !totals.0.is_finite() {
            return Err(format!("the state has the return {}", totals.0).into());
        }
        for (index, (task, state)) in self.tasks.iter_mut().zip(states).enumerate() {
            task.load_state(&state).map_err(|error| format!("task {index}: {error}"))?;
        }
        (self.current, self.totals) = (current, totals);
        Ok(())
    }
}
