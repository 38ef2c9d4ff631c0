//! Hindsight experience replay (Andrychowicz and others, 2017).

use tolman_spaces::{ACHIEVED_GOAL, Batch, DESIRED_GOAL, Goal, Rng, Value};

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

/// A goal that a step is judged against in place of the real one.
#[derive(Clone, Copy)]
pub(super) struct NewGoal<'a> {
    rules: &'a dyn Goal,
    desired: Value<'a>,
}

impl<'a> NewGoal<'a> {
    /// Draws a goal for a step of a whole episode, unless the step is to keep the real one.
    pub fn draw(
        rules: &'a dyn Goal,
        config: &ReplayConfig,
        ring: &'a Ring,
        step: u64,
        rng: &mut Rng,
    ) -> Result<Option<Self>> {
        if rng.below(config.n_sampled_goal.saturating_add(1)) == 0 {
            return Ok(None);
        }
        let episode = ring.episode_of(step);
        let earliest = match config.goal_selection_strategy {
            GoalSelection::Future => step,
            GoalSelection::Final => episode.end - 1,
            GoalSelection::Episode => episode.start,
        };
        let source = earliest + rng.below((episode.end - earliest) as usize) as u64;
        Ok(Some(Self { rules, desired: ring.obs_at(episode, source + 1).field(ACHIEVED_GOAL)? }))
    }

    /// The reward of the step that led to `next_obs`, and whether it terminates.
    pub fn judge(&self, next_obs: Value<'_>, terminated: bool) -> Result<(f32, bool)> {
        let achieved = next_obs.field(ACHIEVED_GOAL)?;
        let reward = self.rules.reward(achieved, self.desired).map_err(Error::Goal)? as f32;
        if !reward.is_finite() {
            let fault = format!("its reward is {reward}, but must be a finite number");
            return Err(Error::Goal(fault.into()));
        }
        let terminates = self.rules.terminates(achieved, self.desired, terminated);
        Ok((reward, terminates.map_err(Error::Goal)?))
    }

    /// A copy of `obs`, made in `room`, that desires this goal.
    pub fn relabel<'b>(&self, obs: Value<'_>, room: &'b mut Batch) -> Result<Value<'b>> {
        put(room, 0, obs);
        room.row_mut(0).field(DESIRED_GOAL)?.copy_from(self.desired)?;
        Ok(room.row(0))
    }
}
