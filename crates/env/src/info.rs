use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use tolman_spaces::GoalInfo;

/// Starts the names of numbers about a trial's first episode, before the agent could adapt.
pub const BEFORE: &str = "before/";
/// Starts the names of numbers about a trial's last episode, after the agent could adapt.
pub const AFTER: &str = "after/";

/// Where an episode lies in its trial: a run of episodes that share one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrialPlace {
    /// The index of the episode that ended, from 0.
    pub episode: usize,
    /// How many episodes the trial has.
    pub episodes: usize,
}

impl TrialPlace {
    /// Whether the trial ends with this episode.
    pub fn is_last(self) -> bool {
        self.episode >= self.episodes.saturating_sub(1)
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
    /// What the task's [`Goal`](tolman_spaces::Goal) needs to know of this step. A
    /// [`VecEnv`](crate::VecEnv) may set it after any step, whether or not that ends an episode,
    /// and hindsight replay keeps it with the transition.
    pub for_goal: GoalInfo,
    /// The episode's place, if the environment plays in trials.
    pub trial: Option<TrialPlace>,
}

#[derive(Serialize, Deserialize)]
struct SavedInfo {
    numbers: Vec<(Cow<'static, str>, f64)>,
    totals: Option<(f64, u64)>,
    unscored: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trial: Option<TrialPlace>,
}

impl From<Info> for SavedInfo {
    fn from(info: Info) -> Self {
        let numbers = info.iter().map(|(name, value)| (name.to_owned().into(), value)).collect();
        Self { numbers, totals: info.totals, unscored: info.unscored, trial: info.trial }
    }
}

impl From<SavedInfo> for Info {
    fn from(SavedInfo { numbers, totals, unscored, trial }: SavedInfo) -> Self {
        Self { numbers, totals, unscored, trial, ..Self::default() }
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
        (self.totals, self.unscored, self.for_goal, self.trial) = (None, false, None, None);
    }
}
