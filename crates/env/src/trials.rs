//! Runs of episodes that share a task.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tolman_spaces::{Goal, Rng, Space, Value, ValueMut};

use crate::{
    Env, EnvResult, Error, Info, Picture, Result, Step, TaskFamily, TrialPlace, decode_state,
    encode_state,
};

/// Draws a task from a family, keeps it for a trial of several episodes, and then draws the next.
///
/// The spaces and the episodes are the family's own. A reset while an episode is open, as when a
/// vector is reset, starts a new trial. So put a [`TimeLimit`](crate::TimeLimit) around the
/// family: an episode that is cut from outside is still open here.
///
/// Each episode reports [`Info::trial`]. A trial's last also reports the returns of its first and
/// last as `before/reward` and `after/reward`, and any `is_success` of theirs as
/// `before/success_rate` and `after/success_rate`.
#[derive(Clone, Debug)]
pub struct Trials<F> {
    family: F,
    episodes: usize,
    progress: Progress,
    /// Reused, so that steps do not allocate.
    scratch: Info,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Progress {
    episode: usize,
    ended: bool,
    /// The episode's return so far.
    reward: f64,
    /// The score of the trial's first episode, once that has ended.
    before: Option<Score>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Score {
    reward: f64,
    success: Option<f64>,
}

impl Score {
    /// Totals that the task sets count in place of its `reward`, as they do in logs.
    fn of(info: &Info, reward: f64) -> Self {
        let success = info.iter().find(|&(name, _)| name == "is_success").map(|(_, value)| value);
        Self { reward: info.totals.map_or(reward, |(total, _)| total), success }
    }

    fn record(self, info: &mut Info, reward: &'static str, success: &'static str) {
        info.record(reward, self.reward);
        if let Some(value) = self.success {
            info.record(success, value);
        }
    }
}

impl<F: TaskFamily> Trials<F> {
    /// Each trial has this many episodes, which must be at least one.
    pub fn new(family: F, episodes: usize) -> Result<Self> {
        if episodes == 0 {
            return Err(Error::Setting("a trial needs at least one episode".into()));
        }
        Ok(Self { family, episodes, progress: Progress::default(), scratch: Info::default() })
    }

    fn place(&self) -> TrialPlace {
        TrialPlace { episode: self.progress.episode, episodes: self.episodes }
    }
}

impl<F: TaskFamily> Env for Trials<F> {
    fn observation_space(&self) -> Space {
        self.family.observation_space()
    }

    fn action_space(&self) -> Space {
        self.family.action_space()
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        let Progress { episode, ended, before, .. } = self.progress;
        if ended && !self.place().is_last() {
            self.progress = Progress { episode: episode + 1, before, ..Progress::default() };
        } else {
            self.progress = Progress::default();
            self.family.draw_task(rng)?;
        }
        self.family.reset(rng, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        let step = self.family.step(action, rng, obs)?;
        self.progress.reward += step.reward;
        self.progress.ended |= step.ending.is_some();
        if self.progress.ended && self.progress.before.is_none() {
            self.scratch.clear();
            self.family.info(&mut self.scratch);
            self.progress.before = Some(Score::of(&self.scratch, self.progress.reward));
        }
        Ok(step)
    }

    fn info(&self, info: &mut Info) {
        self.family.info(info);
        // An episode that was cut from outside has no place: the next reset drops its trial.
        info.trial = self.progress.ended.then(|| self.place());
        if let Some(before) = self.progress.before
            && info.trial.is_some_and(TrialPlace::is_last)
        {
            let after = Score::of(info, self.progress.reward);
            before.record(info, "before/reward", "before/success_rate");
            after.record(info, "after/reward", "after/success_rate");
        }
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.family.goal()
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.family.render()
    }

    fn has_time_limit(&self) -> bool {
        self.family.has_time_limit()
    }

    fn frames_per_second(&self) -> f64 {
        self.family.frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        match self.family.save_state()? {
            Some(inner) => encode_state(&(self.episodes, self.progress, ByteBuf::from(inner))),
            None => Ok(None),
        }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (episodes, progress, inner): (usize, Progress, ByteBuf) = decode_state(state)?;
        let Progress { episode, ended, reward, before } = progress;
        let own = self.episodes;
        if episodes != own {
            return Err(format!("the state is for trials of {episodes} episodes, not {own}").into());
        }
        if episode >= episodes {
            return Err(format!("a trial of {episodes} episodes has no episode {episode}").into());
        }
        if before.is_some() != (ended || episode > 0) {
            return Err("the state must score a trial's first episode just if it has ended".into());
        }
        let mut returns = before.map(|score| score.reward).into_iter().chain([reward]);
        if let Some(bad) = returns.find(|total| !total.is_finite()) {
            return Err(format!("the state has the return {bad}").into());
        }
        self.family.load_state(&inner)?;
        self.progress = progress;
        Ok(())
    }
}
