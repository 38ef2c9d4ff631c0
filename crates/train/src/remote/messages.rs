//! What a learner and its workers tell each other.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tolman_buffers::{read_rows, write_rows};
use tolman_env::{Info, VecStep};
use tolman_spaces::{Batch, Ending, Layout};
use tolman_store::{Format, Reader};

use super::Acted;
use crate::Result;
use crate::off_policy::Exploration;

const ORDER_FORMAT: Format = Format::own("order");
/// Checkpoints hold these too.
const SEGMENT_FORMAT: Format = Format::own("segment");

/// A request for one [`Segment`].
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// Comes back with the segment, so that answers from before a restart can be told apart.
    pub ticket: u64,
    pub envs: Range<usize>,
    /// Where to begin, if not where the last segment ended.
    pub begin: Option<Begin>,
    pub steps: usize,
    pub is_on_policy: bool,
    pub exploration: Exploration,
    pub epsilon: f32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Begin {
    /// With new episodes, from this seed.
    Anew(u64),
    /// Where the segment with this snapshot ended.
    At(ByteBuf),
}

impl Order {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(tolman_store::save_to_bytes(ORDER_FORMAT, |file| file.value("order", self))?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut file = Reader::from_bytes(bytes)?;
        file.check_format(&[ORDER_FORMAT])?;
        Ok(file.value("order")?)
    }
}

/// Some steps of one worker's environments, raw. Row `step · n_envs + env` is one environment's step.
pub(super) struct Segment {
    pub ticket: u64,
    n_envs: usize,
    /// If it begins with new episodes, their first observations; or else no rows.
    pub first_obs: Batch,
    acted: Acted,
    obs: Batch,
    rewards: Vec<f64>,
    /// The rows that ended an episode or were filler, in order.
    marks: Vec<Mark>,
    /// What hindsight replay keeps of a step, by row.
    for_goal: BTreeMap<usize, ByteBuf>,
    /// A row for each mark.
    final_obs: Batch,
    /// The collector's state after the last step; empty if its environments cannot be saved.
    pub snapshot: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Header<M> {
    ticket: u64,
    begins_anew: bool,
    marks: M,
    #[serde(default)]
    for_goal: BTreeMap<usize, ByteBuf>,
}

#[derive(Serialize, Deserialize)]
struct Mark {
    row: usize,
    /// None for filler.
    ending: Option<Ending>,
    info: Info,
}

fn append(batch: &mut Batch, source: &Batch, rows: Range<usize>) {
    let first = batch.rows();
    batch.resize(first + rows.len());
    batch.copy_rows(first, source, rows);
}

impl Segment {
    pub fn new(ticket: u64, [observations, actions]: [&Layout; 2], n_envs: usize) -> Self {
        let obs = Batch::new(observations, 0);
        let actions = Batch::new(actions, 0);
        Self {
            ticket,
            n_envs,
            first_obs: obs.clone(),
            acted: Acted { actions, samples: Vec::new(), log_probs: Vec::new() },
            final_obs: obs.clone(),
            obs,
            rewards: Vec::new(),
            marks: Vec::new(),
            for_goal: BTreeMap::new(),
            snapshot: Vec::new(),
        }
    }

    pub fn steps(&self) -> usize {
        self.rewards.len() / self.n_envs
    }

    pub fn push(&mut self, acted: &Acted, step: &VecStep) {
        for env in (0..self.n_envs).filter(|&env| step.restarts(env)) {
            let row = self.rewards.len() + env;
            let info = step.infos[env].clone();
            self.marks.push(Mark { row, ending: step.ending(env), info });
            append(&mut self.final_obs, &step.final_obs, env..env + 1);
        }
        for (row, info) in (self.rewards.len()..).zip(&step.infos) {
            self.for_goal.extend(info.for_goal.as_deref().map(|bytes| (row, ByteBuf::from(bytes))));
        }
        append(&mut self.acted.actions, &acted.actions, 0..self.n_envs);
        self.acted.samples.extend(&acted.samples);
        self.acted.log_probs.extend(&acted.log_probs);
        append(&mut self.obs, &step.obs, 0..self.n_envs);
        self.rewards.extend(&step.rewards);
    }

    /// Writes one of its steps to the rows from `first` on.
    pub fn replay(&self, index: usize, first: usize, acted: &mut Acted, step: &mut VecStep) {
        let rows = index * self.n_envs..(index + 1) * self.n_envs;
        let envs = first..first + self.n_envs;
        acted.actions.copy_rows(first, &self.acted.actions, rows.clone());
        for (to, from) in [
            (&mut acted.samples, &self.acted.samples),
            (&mut acted.log_probs, &self.acted.log_probs),
        ] {
            let width = from.len() / self.rewards.len();
            to.resize(step.rewards.len() * width, 0.0);
            to[envs.start * width..envs.end * width]
                .copy_from_slice(&from[rows.start * width..rows.end * width]);
        }
        step.obs.copy_rows(first, &self.obs, rows.clone());
        step.rewards[envs.clone()].copy_from_slice(&self.rewards[rows.clone()]);
        step.filler[envs.clone()].fill(false);
        step.paused[envs].fill(false);

        let [start, end] =
            [rows.start, rows.end].map(|row| self.marks.partition_point(|mark| mark.row < row));
        for (position, mark) in (start..end).zip(&self.marks[start..end]) {
            let env = first + mark.row - rows.start;
            (step.endings[env], step.filler[env]) = (mark.ending, mark.ending.is_none());
            step.infos[env].clone_from(&mark.info);
            step.final_obs.copy_row(env, &self.final_obs, position);
        }
        for (row, bytes) in self.for_goal.range(rows.clone()) {
            step.infos[first + row - rows.start].for_goal = Some(bytes[..].into());
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(tolman_store::save_to_bytes(SEGMENT_FORMAT, |file| {
            let ticket = self.ticket;
            let begins_anew = self.first_obs.rows() > 0;
            let marks = &self.marks;
            let for_goal = self.for_goal.clone();
            file.value("segment", &Header { ticket, begins_anew, marks, for_goal })?;
            file.array("rewards", &self.rewards)?;
            for (name, batch) in [
                ("first_obs", &self.first_obs),
                ("actions", &self.acted.actions),
                ("obs", &self.obs),
                ("final_obs", &self.final_obs),
            ] {
                write_rows(file, name, batch, batch.rows())?;
            }
            file.array("samples", &self.acted.samples)?;
            file.array("log_probs", &self.acted.log_probs)?;
            file.array("snapshot", &self.snapshot)
        })?)
    }

    pub fn from_bytes(bytes: &[u8], layouts: [&Layout; 2], n_envs: usize) -> Result<Self> {
        let mut file = Reader::from_bytes(bytes)?;
        file.check_format(&[SEGMENT_FORMAT])?;
        let Header::<Vec<Mark>> { ticket, begins_anew, marks, for_goal } = file.value("segment")?;
        let rewards: Vec<f64> = file.array("rewards")?;
        let rows = rewards.len();
        if rows == 0
            || !rows.is_multiple_of(n_envs)
            || !marks.is_sorted_by(|earlier, later| earlier.row < later.row)
            || marks.last().is_some_and(|mark| mark.row >= rows)
        {
            return Err(file
                .damaged(format!("it holds no whole steps of {n_envs} environments"))
                .into());
        }
        let mut read = |name, layout, rows| -> Result<Batch> {
            let mut batch = Batch::try_new(layout, rows)?;
            read_rows(&mut file, name, &mut batch, rows)?;
            Ok(batch)
        };
        let first_obs = read("first_obs", layouts[0], if begins_anew { n_envs } else { 0 })?;
        let actions = read("actions", layouts[1], rows)?;
        let obs = read("obs", layouts[0], rows)?;
        let final_obs = read("final_obs", layouts[0], marks.len())?;
        let acted =
            Acted { actions, samples: file.array("samples")?, log_probs: file.array("log_probs")? };
        let snapshot = file.array("snapshot")?;
        file.finish()?;
        Ok(Self {
            ticket,
            n_envs,
            first_obs,
            acted,
            obs,
            rewards,
            marks,
            for_goal,
            final_obs,
            snapshot,
        })
    }
}
