use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tolman_spaces::{Ending, Goal, Rng, Space, Value, ValueMut};

use crate::Picture;

pub(crate) const DEFAULT_FRAMES_PER_SECOND: f64 = 30.0;

/// Any error of an environment's own. `?` converts other errors to it, and `.into()` text.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// What an environment's methods return.
pub type EnvResult<T = ()> = Result<T, EnvError>;

/// A task for an agent to learn.
///
/// Draw all randomness from the `rng` that is passed in, and write every element of `obs` each
/// time: runs then repeat exactly. [`check_env`](crate::check_env) tests both.
pub trait Env: Send {
    /// What the agent sees.
    fn observation_space(&self) -> Space;

    /// What the agent can do.
    fn action_space(&self) -> Space;

    /// Starts an episode and writes its first observation.
    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult;

    /// Takes an action and writes the observation that follows, even if the episode ends.
    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step>;

    /// Reports named numbers for the log, such as `is_success`. Called when an episode ends.
    fn info(&self, _info: &mut Info) {}

    /// The rules of a goal-conditioned task, which hindsight replay needs.
    fn goal(&self) -> Option<Arc<dyn Goal>> {
        None
    }

    /// A picture of the present state, of the same size each time. The default is `None`.
    fn render(&self) -> EnvResult<Option<Picture>> {
        Ok(None)
    }

    /// How many steps a recording shows each second. The default is 30.
    fn frames_per_second(&self) -> f64 {
        DEFAULT_FRAMES_PER_SECOND
    }

    /// The state for a checkpoint, as from [`encode_state`]. With `None`, the default, a resumed
    /// run restarts this environment's episodes.
    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Returns to a state from [`save_state`](Self::save_state).
    fn load_state(&mut self, _state: &[u8]) -> EnvResult {
        Err("this environment does not implement `load_state`".into())
    }
}

impl<E: Env + ?Sized> Env for Box<E> {
    fn observation_space(&self) -> Space {
        (**self).observation_space()
    }

    fn action_space(&self) -> Space {
        (**self).action_space()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        (**self).reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        (**self).step(action, rng, obs)
    }

    fn info(&self, info: &mut Info) {
        (**self).info(info);
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        (**self).goal()
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        (**self).render()
    }

    fn frames_per_second(&self) -> f64 {
        (**self).frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        (**self).save_state()
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        (**self).load_state(state)
    }
}

/// Encodes any serde value for [`Env::save_state`].
pub fn encode_state<T: Serialize>(state: &T) -> EnvResult<Option<Vec<u8>>> {
    Ok(Some(tolman_store::to_bytes(state)?))
}

/// Decodes what [`encode_state`] made, for [`Env::load_state`].
pub fn decode_state<T: DeserializeOwned>(state: &[u8]) -> EnvResult<T> {
    Ok(tolman_store::from_bytes(state)?)
}

/// The outcome of one action.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The reward for the action.
    pub reward: f64,
    /// How the episode ended, if it did.
    pub ending: Option<Ending>,
}

impl Step {
    /// A step after which the episode goes on.
    pub fn new(reward: f64) -> Self {
        Self { reward, ending: None }
    }

    /// Ends the episode because the task is over, if `over` holds.
    #[must_use]
    pub fn terminated_if(self, over: bool) -> Self {
        Self { ending: if over { Some(Ending::Terminated) } else { self.ending }, ..self }
    }

    /// Cuts the episode off, if `cut` holds and it has not terminated.
    #[must_use]
    pub fn truncated_if(self, cut: bool) -> Self {
        Self { ending: self.ending.or(cut.then_some(Ending::Truncated)), ..self }
    }
}

/// Named numbers about an episode. Training logs their recent means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedInfo", into = "SavedInfo")]
pub struct Info {
    numbers: Vec<(Cow<'static, str>, f64)>,
    /// A task's results. Their names lie in one reused string, so that steps do not allocate.
    task_numbers: Vec<(Range<usize>, f64)>,
    task_names: String,
    pub(crate) totals: Option<(f64, u64)>,
    pub(crate) unscored: bool,
}

#[derive(Serialize, Deserialize)]
struct SavedInfo {
    numbers: Vec<(Cow<'static, str>, f64)>,
    totals: Option<(f64, u64)>,
    unscored: bool,
}

impl From<Info> for SavedInfo {
    fn from(info: Info) -> Self {
        let numbers = info.iter().map(|(name, value)| (name.to_owned().into(), value)).collect();
        Self { numbers, totals: info.totals, unscored: info.unscored }
    }
}

impl From<SavedInfo> for Info {
    fn from(SavedInfo { numbers, totals, unscored }: SavedInfo) -> Self {
        Self { numbers, totals, unscored, ..Self::default() }
    }
}

impl Info {
    /// Sets the number of this name.
    pub fn record(&mut self, name: impl Into<Cow<'static, str>>, value: f64) {
        let name = name.into();
        self.numbers.retain(|(known, _)| *known != name);
        self.task_numbers.retain(|(known, _)| self.task_names[known.clone()] != *name);
        self.numbers.push((name, value));
    }

    /// Repeats the numbers under `task_I/`, with the totals, named as the log names them for all
    /// tasks together.
    pub(crate) fn record_task(&mut self, task: usize, (total_reward, length): (f64, u64)) {
        let Self { numbers, task_numbers, task_names, .. } = self;
        task_numbers.clear();
        task_names.clear();
        let success = numbers.iter().find(|(name, _)| name == "is_success");
        let results = [("ep_rew_mean", total_reward), ("ep_len_mean", length as f64)]
            .into_iter()
            .chain(success.map(|&(_, value)| ("success_rate", value)));
        // An environment's own names cannot replace the results.
        let is_free = |name| name != "is_success" && results.clone().all(|(own, _)| own != name);
        let others = numbers.iter().map(|(name, value)| (&**name, *value));
        for (name, value) in results.clone().chain(others.filter(|&(name, _)| is_free(name))) {
            let start = task_names.len();
            write!(task_names, "task_{task}/{name}").expect("a String takes any text");
            task_numbers.push((start..task_names.len(), value));
        }
    }

    /// Gives the return and length to report for the episode, in place of the sums of its steps.
    /// A wrapper that changes rewards can so keep the task's own score in logs and evaluations.
    pub fn set_totals(&mut self, total_reward: f64, length: u64) {
        self.totals = Some((total_reward, length));
    }

    /// Keeps the episode out of logs and evaluations, as only a part of one that will be scored:
    /// a life in a game, for instance. It still ends for the learner.
    pub fn set_unscored(&mut self) {
        self.unscored = true;
    }

    /// The names and their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        let of_task =
            self.task_numbers.iter().map(|(name, value)| (&self.task_names[name.clone()], *value));
        self.numbers.iter().map(|(name, value)| (&**name, *value)).chain(of_task)
    }

    /// Forgets every number.
    pub fn clear(&mut self) {
        self.numbers.clear();
        self.task_numbers.clear();
        self.task_names.clear();
        (self.totals, self.unscored) = (None, false);
    }
}
