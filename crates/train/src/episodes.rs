//! Whole episodes as the environments gave them, for whoever wants to look at or learn from them.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tolman_buffers::{ReplayBuffer, ReplayConfig, ReplayKind, Transition};
use tolman_env::VecStep;
use tolman_spaces::{Batch, Ending, Layout, Value, check_memory};
use tolman_store::{Reader, Writer};

use crate::Result;

/// The latest episodes that have ended, and those that are under way.
pub(crate) struct EpisodeLog {
    keep: usize,
    observations: Layout,
    actions: Layout,
    ended: VecDeque<Trace>,
    /// None for an environment whose episode began unseen.
    open: Vec<Option<Trace>>,
}

pub(crate) struct Trace {
    /// One more than there are steps.
    pub obs: Batch,
    pub actions: Batch,
    pub rewards: Vec<f32>,
    pub ending: Option<Ending>,
}

impl Trace {
    /// Adds all but its ending to a file.
    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        file.array("rewards", &self.rewards)?;
        tolman_buffers::write_rows(file, "obs", &self.obs, self.obs.rows())?;
        tolman_buffers::write_rows(file, "actions", &self.actions, self.actions.rows())
    }

    pub fn read(
        file: &mut Reader<'_>,
        [observations, actions]: [&Layout; 2],
        ending: Option<Ending>,
    ) -> Result<Self> {
        let rewards: Vec<f32> = file.array("rewards")?;
        let mut obs = Batch::try_new(observations, rewards.len() + 1)?;
        let mut actions = Batch::try_new(actions, rewards.len())?;
        tolman_buffers::read_rows(file, "obs", &mut obs, rewards.len() + 1)?;
        tolman_buffers::read_rows(file, "actions", &mut actions, rewards.len())?;
        Ok(Self { obs, actions, rewards, ending })
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    endings: Vec<Ending>,
    /// The environments whose open episode follows.
    open: Vec<usize>,
}

fn append(batch: &mut Batch, value: Value<'_>) -> Result<()> {
    let row = batch.rows();
    if row.is_power_of_two() {
        let bytes = 2 * row as u128 * batch.layout().widths().size_in_bytes() as u128;
        check_memory(bytes, &format!("storing an episode of more than {row} steps"))?;
    }
    batch.resize(row + 1);
    Ok(batch.row_mut(row).copy_from(value)?)
}

impl EpisodeLog {
    pub fn new(keep: usize, observations: &Layout, actions: &Layout, n_envs: usize) -> Self {
        let observations = observations.clone();
        let actions = actions.clone();
        Self {
            keep,
            observations,
            actions,
            ended: VecDeque::new(),
            open: (0..n_envs).map(|_| None).collect(),
        }
    }

    pub fn set_keep(&mut self, keep: usize) {
        self.keep = keep;
        self.ended.drain(..self.ended.len().saturating_sub(keep));
        if keep == 0 {
            self.open.fill_with(|| None);
        }
    }

    /// Every environment starts anew. Episodes that were under way are dropped.
    pub fn start(&mut self, obs: &Batch) -> Result<()> {
        (0..obs.rows()).try_for_each(|env| self.start_one(env, obs))
    }

    pub fn start_one(&mut self, env: usize, obs: &Batch) -> Result<()> {
        if self.keep > 0 {
            let seen = Batch::new(&self.observations, 0);
            let actions = Batch::new(&self.actions, 0);
            let trace = Trace { obs: seen, actions, rewards: Vec::new(), ending: None };
            append(&mut self.open[env].insert(trace).obs, obs.row(env))?;
        }
        Ok(())
    }

    /// An episode that ends is kept if `counts` says so of its environment.
    pub fn record(
        &mut self,
        actions: &Batch,
        step: &VecStep,
        counts: impl Fn(usize) -> bool,
    ) -> Result<()> {
        if self.keep == 0 {
            return Ok(());
        }
        for env in step.moved() {
            let ending = step.ending(env);
            if let Some(trace) = self.open[env].as_mut().filter(|_| !step.filler[env]) {
                append(
                    &mut trace.obs,
                    if ending.is_some() { &step.final_obs } else { &step.obs }.row(env),
                )?;
                append(&mut trace.actions, actions.row(env))?;
                trace.rewards.push(step.rewards[env] as f32);
                trace.ending = ending;
            }
            if step.restarts(env) {
                self.ended
                    .extend(self.open[env].take().filter(|_| ending.is_some() && counts(env)));
                self.set_keep(self.keep);
                self.start_one(env, &step.obs)?;
            }
        }
        Ok(())
    }

    /// Takes out the oldest episode that has ended.
    pub fn pop(&mut self) -> Option<Trace> {
        self.ended.pop_front()
    }

    /// Keeps an environment's open episode, as truncated.
    pub fn cut(&mut self, env: usize) {
        let open = self.open[env].take().filter(|trace| !trace.rewards.is_empty());
        self.ended.extend(open.map(|trace| Trace { ending: Some(Ending::Truncated), ..trace }));
    }

    /// The episodes that have ended, oldest first, in an episodic buffer that just holds them.
    pub fn to_buffer(&self) -> Result<ReplayBuffer> {
        let steps: usize = self.ended.iter().map(|trace| trace.rewards.len()).sum();
        let config = ReplayConfig::new(steps.max(1), ReplayKind::Episodic);
        let mut buffer = ReplayBuffer::new(&self.observations, &self.actions, &config)?;
        for Trace { obs, actions, rewards, ending } in &self.ended {
            for (t, &reward) in rewards.iter().enumerate() {
                let ending = ending.filter(|_| t + 1 == rewards.len());
                let action = actions.row(t);
                buffer.add(
                    0,
                    Transition {
                        obs: obs.row(t),
                        action,
                        reward,
                        next_obs: obs.row(t + 1),
                        ending,
                    },
                )?;
            }
        }
        Ok(buffer)
    }

    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        let open =
            self.open.iter().enumerate().filter_map(|(env, trace)| trace.as_ref().map(|_| env));
        let endings = self.ended.iter().filter_map(|trace| trace.ending);
        file.value("episodes", &Saved { endings: endings.collect(), open: open.collect() })?;
        self.ended.iter().chain(self.open.iter().flatten()).try_for_each(|trace| trace.write(file))
    }

    /// Takes what a log of the same spaces wrote. `start` must follow if the environments differ.
    pub fn read(&mut self, file: &mut Reader<'_>) -> Result<()> {
        let Saved { endings, open } = file.value("episodes")?;
        let mut read = |ending| Trace::read(file, [&self.observations, &self.actions], ending);
        self.ended = endings.into_iter().map(|ending| read(Some(ending))).collect::<Result<_>>()?;
        for env in open {
            let trace = read(None)?;
            if let Some(open) = self.open.get_mut(env) {
                *open = Some(trace);
            }
        }
        Ok(())
    }
}
