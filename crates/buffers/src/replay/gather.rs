//! Turning a stored step into a row of a batch.

use std::fmt;
use std::ops::Range;

use tolman_spaces::transform::Preparer;
use tolman_spaces::{Batch, Layout, Value};

use super::ReplayConfig;
use super::config::refuse;
use super::hindsight::NewGoal;
use super::ring::{Episode, Ring};
use super::transition::put;
use crate::Result;

/// How a learner sees what is stored raw.
#[derive(Clone, Copy)]
pub struct View<'a> {
    preparer: &'a Preparer,
    reward: &'a dyn Fn(f32) -> f32,
}

impl<'a> View<'a> {
    /// Observations are encoded, normalised with the preparer's present statistics and stacked,
    /// with zeros before an episode's start. Each reward goes through `reward` before it is summed.
    pub fn new(preparer: &'a Preparer, reward: &'a dyn Fn(f32) -> f32) -> Self {
        Self { preparer, reward }
    }

    /// The layout of the observations that it gives.
    pub fn layout(&self) -> &'a Layout {
        self.preparer.layout()
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("preparer", self.preparer).finish_non_exhaustive()
    }
}

/// Room for one observation on its way out.
#[derive(Clone)]
pub(super) struct Scratch {
    pub relabelled: Batch,
    /// Made when a view first needs it.
    pub frame: Option<Batch>,
}

/// The columns that samples and sequences share, all of one length.
pub(super) struct Columns<'a> {
    pub obs: &'a mut Batch,
    pub actions: &'a mut Batch,
    pub rewards: &'a mut [f32],
    pub discounts: &'a mut [f32],
    pub next_obs: &'a mut Batch,
}

/// Checks that a view suits the buffer that `ring` is part of, and that the batches suit both.
pub(super) fn check_layouts(
    config: &ReplayConfig,
    ring: &Ring,
    view: Option<View<'_>>,
    [obs, actions, next_obs]: [&Batch; 3],
) -> Result<()> {
    let mut layout = ring.obs.layout();
    if let Some(View { preparer, .. }) = view {
        layout.check_same(preparer.raw_layout(), "view's raw observations")?;
        if preparer.frame_stack() > config.frame_stack {
            let allowed = format!("at most the buffer's ({})", config.frame_stack);
            return Err(refuse("the view's frame_stack", preparer.frame_stack(), allowed));
        }
        layout = preparer.layout();
    }
    layout.check_same(obs.layout(), "batch's obs")?;
    layout.check_same(next_obs.layout(), "batch's next_obs")?;
    Ok(ring.actions.layout().check_same(actions.layout(), "batch's actions")?)
}

/// The steps whose rewards the return of `step` sums, unless one of them terminates.
#[inline]
pub(super) fn summed_steps(config: &ReplayConfig, episode: &Episode, step: u64) -> Range<u64> {
    step..episode.end.min(step.saturating_add(config.n_steps as u64))
}

/// Fills rows of columns that have passed [`check_layouts`].
pub(super) struct Gather<'a> {
    config: &'a ReplayConfig,
    reward: Option<&'a dyn Fn(f32) -> f32>,
    observer: Observer<'a>,
    out: Columns<'a>,
}

struct Observer<'a> {
    relabelled: &'a mut Batch,
    /// With room for a frame. Absent where a plain copy does the same.
    preparer: Option<(&'a Preparer, &'a mut Batch)>,
}

impl<'a> Gather<'a> {
    pub fn new(
        config: &'a ReplayConfig,
        view: Option<View<'a>>,
        Scratch { relabelled, frame }: &'a mut Scratch,
        out: Columns<'a>,
    ) -> Self {
        let preparer = view.map(|view| view.preparer).filter(|preparer| !preparer.is_identity());
        // A frame's layout follows from the raw one, so this room suits every view.
        let preparer = preparer.map(|preparer| {
            (preparer, frame.get_or_insert_with(|| Batch::new(preparer.frame_layout(), 1)))
        });
        let observer = Observer { relabelled, preparer };
        Self { config, reward: view.map(|view| view.reward), observer, out }
    }

    /// Writes a live step and its n-step return to `row`.
    #[inline]
    pub fn row(
        &mut self,
        row: usize,
        ring: &Ring,
        step: u64,
        goal: Option<NewGoal<'_>>,
    ) -> Result<()> {
        let episode = ring.episode_of(step);
        let limit = summed_steps(self.config, episode, step).end;
        let mut next = step;
        let mut sum = 0.0;
        let mut discount = 1.0;
        while next < limit {
            let index = (next - step) as usize;
            let (reward, terminated) = match goal {
                None => (ring.rewards[ring.slot(next)], episode.terminates_at(next)),
                Some(goal) => (goal.rewards[index] as f32, goal.terminated[index]),
            };
            sum += discount * f64::from(self.reward.map_or(reward, |map| map(reward)));
            discount *= self.config.gamma;
            next += 1;
            if terminated {
                discount = 0.0;
                break;
            }
        }
        self.out.rewards[row] = sum as f32;
        self.out.discounts[row] = discount as f32;
        put(self.out.actions, row, ring.actions.row(ring.slot(step)));
        self.observer.write(ring, episode, step, goal, self.out.obs, row)?;
        self.observer.write(ring, episode, next, goal, self.out.next_obs, row)
    }

    /// Writes what was seen before `step` to a row of another batch with the layout of `obs`.
    pub fn observation(
        &mut self,
        ring: &Ring,
        episode: &Episode,
        step: u64,
        out: &mut Batch,
        row: usize,
    ) -> Result<()> {
        self.observer.write(ring, episode, step, None, out, row)
    }
}

impl Observer<'_> {
    /// Writes what was seen before `step`.
    #[inline]
    fn write(
        &mut self,
        ring: &Ring,
        episode: &Episode,
        step: u64,
        goal: Option<NewGoal<'_>>,
        out: &mut Batch,
        row: usize,
    ) -> Result<()> {
        let depth = self.preparer.as_ref().map_or(1, |(preparer, _)| preparer.frame_stack());
        let first = episode.start.max(step.saturating_sub(depth as u64 - 1));
        for step in first..step + 1 {
            let mut obs = ring.obs_at(episode, step);
            if let Some(goal) = goal {
                obs = goal.relabel(obs, self.relabelled)?;
            }
            match &mut self.preparer {
                None => put(out, row, obs),
                Some((preparer, frame)) => {
                    // The preparer recognises its own layout without comparing the spaces.
                    let obs = Value::new(preparer.raw_layout(), obs.planes())?;
                    preparer.encode(obs, frame.row_mut(0))?;
                    preparer.push(frame.row_mut(0), step == first, out.row_mut(row));
                }
            }
        }
        Ok(())
    }
}
