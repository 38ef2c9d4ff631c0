//! Hindsight experience replay (Andrychowicz and others, 2017).

use std::sync::Arc;

use tolman_spaces::{ACHIEVED_GOAL, Batch, DESIRED_GOAL, Goal, Layout, Rng, Value};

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
    /// What was seen after each step that those rows' returns sum, relabelled.
    next_obs: Batch,
    rewards: Vec<f64>,
}

impl Hindsight {
    pub fn new(rules: Arc<dyn Goal>, obs: &Layout) -> Self {
        Self { rules, sources: Vec::new(), next_obs: Batch::new(obs, 0), rewards: Vec::new() }
    }

    /// Draws goals for steps of whole episodes. A step that keeps the real one has none.
    pub fn draw<'a>(
        &'a mut self,
        config: &'a ReplayConfig,
        steps: impl ExactSizeIterator<Item = (&'a Ring, u64)> + Clone,
        rng: &mut Rng,
    ) -> Result<impl Iterator<Item = Option<NewGoal<'a>>>> {
        // Room for the usual case at once, so that later draws do not allocate.
        self.next_obs.resize(steps.len());
        self.rewards.resize(steps.len(), 0.0);
        self.sources.clear();
        let mut rows = 0;
        for (ring, step) in steps.clone() {
            let source = draw_source(config, ring, step, rng);
            self.sources.push(source);
            let Some(source) = source else { continue };
            let (episode, desired) = (ring.episode_of(step), achieved_before(ring, step, source)?);
            for next in summed_steps(config, episode, step) {
                self.next_obs.resize(self.next_obs.rows().max(rows + 1));
                relabel(ring.obs_at(episode, next + 1), desired, &mut self.next_obs, rows)?;
                rows += 1;
            }
        }
        self.next_obs.resize(rows);
        self.rewards.resize(rows, 0.0);
        if rows > 0 {
            self.rules.rewards(&self.next_obs, &mut self.rewards).map_err(Error::Goal)?;
        }
        if let Some(reward) = self.rewards.iter().find(|&&reward| !(reward as f32).is_finite()) {
            let fault = format!("its reward is {reward}, but must be a finite number");
            return Err(Error::Goal(fault.into()));
        }

        let (rules, mut rewards) = (&*self.rules, &self.rewards[..]);
        Ok(steps.zip(&self.sources).map(move |((ring, step), &source)| {
            let desired = achieved_before(ring, step, source?).ok()?;
            let count = summed_steps(config, ring.episode_of(step), step).count();
            Some(NewGoal { rules, desired, rewards: rewards.split_off(..count)? })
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
    rules: &'a dyn Goal,
    desired: Value<'a>,
    /// Those of the step and of the others that its return sums.
    pub rewards: &'a [f64],
}

impl NewGoal<'_> {
    /// Whether the step that led to `next_obs` terminates.
    pub fn terminates(&self, next_obs: Value<'_>, terminated: bool) -> Result<bool> {
        let achieved = next_obs.field(ACHIEVED_GOAL)?;
        self.rules.terminates(achieved, self.desired, terminated).map_err(Error::Goal)
    }

    /// A copy of `obs`, made in `room`, that desires this goal.
    pub fn relabel<'b>(&self, obs: Value<'_>, room: &'b mut Batch) -> Result<Value<'b>> {
        relabel(obs, self.desired, room, 0)?;
        Ok(room.row(0))
    }
}
