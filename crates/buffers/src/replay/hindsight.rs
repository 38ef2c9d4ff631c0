//! Hindsight experience replay (Andrychowicz and others, 2017).

use std::sync::Arc;

use tolman_spaces::{ACHIEVED_GOAL, Batch, DESIRED_GOAL, Goal, Layout, Relabelled, Rng, Value};

use super::gather::summed_steps;
use super::ring::Ring;
use super::transition::put;
use super::{GoalSelection, ReplayConfig};
use crate::{Error, Result};

/// Checks that one goal of these observations can stand in for the other.
pub(super) fn check_fields(room: &mut Batch) -> Result<()> {
    let source = Batch::new(room.layout(), 1);
    let copied = (source.row(0).field(ACHIEVED_GOAL))
        .and_then(|achieved| room.row_mut(0).field(DESIRED_GOAL)?.copy_from(achieved));
    copied.map_err(|_| {
        Error::Setting(format!(
            "the observations are {}, but hindsight replay needs a Dict whose fields \
             `{ACHIEVED_GOAL}` and `{DESIRED_GOAL}` have one space",
            source.layout().space()
        ))
    })
}

/// The rules of a task, with room to judge a whole batch by them in one call.
#[derive(Clone)]
pub(super) struct Hindsight {
    pub rules: Arc<dyn Goal>,
    /// For each row of the batch, the step before which its new goal was achieved, if it has one.
    sources: Vec<Option<u64>>,
    /// The steps that those rows' returns sum.
    steps: Relabelled,
}

impl Hindsight {
    pub fn new(rules: Arc<dyn Goal>, obs: &Layout) -> Self {
        let next_obs = Batch::new(obs, 0);
        let steps =
            Relabelled { next_obs, infos: Vec::new(), rewards: Vec::new(), terminated: Vec::new() };
        Self { rules, sources: Vec::new(), steps }
    }

    /// Draws goals for steps of whole episodes. A step that keeps the real one has none.
    pub fn draw<'a>(
        &'a mut self,
        config: &'a ReplayConfig,
        steps: impl ExactSizeIterator<Item = (&'a Ring, u64)> + Clone,
        rng: &mut Rng,
    ) -> Result<impl Iterator<Item = Option<NewGoal<'a>>>> {
        let Relabelled { next_obs, infos, rewards, terminated } = &mut self.steps;
        infos.clear();
        terminated.clear();
        self.sources.clear();
        // Room for the usual case at once, so that later draws do not allocate.
        next_obs.resize(steps.len());
        rewards.resize(steps.len(), 0.0);
        infos.reserve(steps.len());
        terminated.reserve(steps.len());
        for (ring, step) in steps.clone() {
            let source = draw_source(config, ring, step, rng);
            self.sources.push(source);
            let Some(source) = source else { continue };
            let episode = ring.episode_of(step);
            let desired = achieved_before(ring, step, source)?;
            for next in summed_steps(config, episode, step) {
                next_obs.resize(next_obs.rows().max(infos.len() + 1));
                relabel(ring.obs_at(episode, next + 1), desired, next_obs, infos.len())?;
                infos.push(ring.info(next));
                terminated.push(episode.terminates_at(next));
            }
        }
        next_obs.resize(infos.len());
        rewards.resize(infos.len(), 0.0);
        if !infos.is_empty() {
            self.rules.judge(&mut self.steps).map_err(Error::Goal)?;
        }
        let mut rewards = &self.steps.rewards[..];
        let mut terminated = &self.steps.terminated[..];
        if let Some(reward) = rewards.iter().find(|&&reward| !(reward as f32).is_finite()) {
            let fault = format!("its reward is {reward}, but must be a finite number");
            return Err(Error::Goal(fault.into()));
        }

        Ok(steps.zip(&self.sources).map(move |((ring, step), &source)| {
            let desired = achieved_before(ring, step, source?).ok()?;
            let count = summed_steps(config, ring.episode_of(step), step).count();
            let rewards = rewards.split_off(..count)?;
            let terminated = terminated.split_off(..count)?;
            Some(NewGoal { desired, rewards, terminated })
        }))
    }
}

fn draw_source(config: &ReplayConfig, ring: &Ring, step: u64, rng: &mut Rng) -> Option<u64> {
    if rng.below(config.n_sampled_goal.saturating_add(1)) == 0 {
        return None;
    }
    let episode = ring.episode_of(step);
    let earliest = match config.goal_selection_strategy {
        GoalSelection::Future => step,
        GoalSelection::Final => episode.end - 1,
        GoalSelection::Episode => episode.start,
    };
    Some(earliest + rng.below((episode.end - earliest) as usize) as u64 + 1)
}

/// What had been achieved before `source`, in the episode of `step`.
fn achieved_before(ring: &Ring, step: u64, source: u64) -> Result<Value<'_>> {
    Ok(ring.obs_at(ring.episode_of(step), source).field(ACHIEVED_GOAL)?)
}

fn relabel(obs: Value<'_>, desired: Value<'_>, out: &mut Batch, row: usize) -> Result<()> {
    put(out, row, obs);
    Ok(out.row_mut(row).field(DESIRED_GOAL)?.copy_from(desired)?)
}

/// A goal that a step is judged against in place of the real one.
#[derive(Clone, Copy)]
pub(super) struct NewGoal<'a> {
    desired: Value<'a>,
    /// Those of the step and of the others that its return sums.
    pub rewards: &'a [f64],
    /// Whether each of those steps terminates.
    pub terminated: &'a [bool],
}

impl NewGoal<'_> {
    /// A copy of `obs`, made in `room`, that desires this goal.
    pub fn relabel<'b>(&self, obs: Value<'_>, room: &'b mut Batch) -> Result<Value<'b>> {
        relabel(obs, self.desired, room, 0)?;
        Ok(room.row(0))
    }
}
