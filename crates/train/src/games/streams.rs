use serde::{Deserialize, Serialize};
use tolman_env::VecStep;
use tolman_spaces::{Batch, Ending, Layout, ValueMut};

use crate::{Agent, Result};

/// Sorts what happens to agents that come, go and wait for their turns into the steps of an
/// [`Agent`], which has a row for each.
///
/// Tell it of rewards and endings whenever they happen, and give an observation to each row that
/// must decide. Then [`act`](Self::act), and use the actions of those rows. A step lasts from one
/// decision of a row to its next. Each method panics if there is no such row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Streams {
    /// Each row's latest observation. A row that is empty must still have one to act on.
    obs: Batch,
    final_obs: Batch,
    rows: Vec<Row>,
    is_started: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Row {
    /// Whether it has a new observation.
    is_due: bool,
    /// Whether its latest action has had no outcome yet.
    is_open: bool,
    /// What it has earned since. Before its first action, this waits for the first step.
    reward: f64,
    /// How that action's episode ended, with the action's whole reward.
    ended: Option<(Ending, f64)>,
}

impl Streams {
    /// Rows for observations of this layout, with nobody in them.
    pub fn new(observations: &Layout, rows: usize) -> Self {
        let mut obs = Batch::new(observations, rows);
        for row in 0..rows {
            let mut blank = obs.row_mut(row);
            for (leaf, index) in observations.elements() {
                let (low, high) = leaf.bounds(index);
                let value = if leaf.is_action_mask() { 1.0 } else { 0.0_f64.clamp(low, high) };
                blank.set_element(leaf, index, value);
            }
        }
        Self { final_obs: obs.clone(), obs, rows: vec![Row::default(); rows], is_started: false }
    }

    /// The place for the observation of a row that must decide. An empty row starts an episode.
    pub fn observation(&mut self, row: usize) -> ValueMut<'_> {
        self.rows[row].is_due = true;
        self.obs.row_mut(row)
    }

    /// Adds to the reward of a row's latest action.
    pub fn reward(&mut self, row: usize, reward: f64) {
        self.rows[row].reward += reward;
    }

    /// Ends a row's episode, and frees the row at once. If the episode has a step, this returns the
    /// place for its last observation, which holds the latest and matters if it was truncated.
    pub fn end(&mut self, row: usize, ending: Ending) -> Option<ValueMut<'_>> {
        let own = &mut self.rows[row];
        let reward = std::mem::take(&mut own.reward);
        own.is_due = false;
        std::mem::take(&mut own.is_open).then(|| {
            own.ended = Some((ending, reward));
            self.final_obs.copy_row(row, &self.obs, row);
            self.final_obs.row_mut(row)
        })
    }

    /// Lets the agent learn from all that has happened since the last call, and returns an action
    /// for each row. Only those of the rows that were given an observation mean anything.
    pub fn act<'a>(&mut self, agent: &'a mut Agent) -> Result<&'a Batch> {
        agent.observation_layout().check_same(self.obs.layout(), "streams' observations")?;
        let mut step = VecStep::new(self.obs.layout(), self.rows.len());
        let is_first = !self.is_started || !agent.is_started();
        self.close_step(&mut step);
        if is_first { agent.start(&step.obs) } else { agent.observe(&step) }?;
        agent.act()
    }

    /// Writes what has happened since the last call, and takes it that the rows which were due now act.
    pub(crate) fn close_step(&mut self, step: &mut VecStep) {
        self.is_started = true;
        for (index, row) in self.rows.iter_mut().enumerate() {
            let is_due = std::mem::take(&mut row.is_due);
            let outcome = match row.ended.take() {
                Some((ending, reward)) => Some((Some(ending), reward)),
                None => (row.is_open && is_due).then(|| (None, std::mem::take(&mut row.reward))),
            };
            (step.endings[index], step.rewards[index]) = outcome.unwrap_or_default();
            step.filler[index] = outcome.is_none();
            step.paused[index] = outcome.is_none() && row.is_open;
            row.is_open |= is_due;
            if let Some(ending) = step.endings[index] {
                step.final_obs.copy_row(index, &self.final_obs, index);
                if ending == Ending::Truncated {
                    open_an_empty_mask(step.final_obs.row_mut(index));
                }
            }
        }
        step.obs.copy_rows(0, &self.obs, 0..self.rows.len());
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let shape = |batch: &Batch| (batch.rows(), batch.layout().clone());
        let shapes = |own: &Self| (own.rows.len(), shape(&own.obs), shape(&own.final_obs));
        shapes(self) == shapes(other)
    }
}

/// Games often allow nothing to an agent whose turn it is not. Its last observation must still have
/// a value, which for action values is that of the best action allowed.
fn open_an_empty_mask(mut obs: ValueMut<'_>) {
    if let Some(mask) = obs.layout().leaves().iter().find(|leaf| leaf.is_action_mask())
        && (0..mask.range.len()).all(|index| obs.view().element(mask, index) == 0.0)
    {
        (0..mask.range.len()).for_each(|index| obs.set_element(mask, index, 1.0));
    }
}
