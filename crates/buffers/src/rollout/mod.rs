mod estimate;

use tolman_spaces::{Batch, Ending, Layout, check_memory};
use tolman_store::{Reader, Writer};

use crate::sections::{read_rows, write_rows};
use crate::{Error, Result};

/// What came of one environment's action.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// A real step.
    Step {
        /// The reward for the action.
        reward: f32,
        /// How the episode ended, if it did.
        ending: Option<Ending>,
    },
    /// A filler step, on which the environment only restarted. Nothing is learned from it.
    Filler,
    /// Nothing yet, as while others take their turns. The action stays, and takes the place of
    /// those that are given for this environment until its outcome comes.
    Paused,
}

// What follows a row. Any smaller number is the index of its truncated episode's last observation.
const CONTINUES: u64 = u64::MAX;
const TERMINATED: u64 = u64::MAX - 1;
const FILLER: u64 = u64::MAX - 2;
const PAUSED: u64 = u64::MAX - 3;

/// The steps between two on-policy updates. Row `step · n_envs + env` is one environment's step.
#[derive(Clone, Debug)]
pub struct Rollout {
    n_envs: usize,
    sample_width: usize,
    /// The rows of the steps that have ended.
    len: usize,
    obs: Batch,
    samples: Vec<f32>,
    log_probs: Vec<f32>,
    rewards: Vec<f32>,
    sequels: Vec<u64>,
    truncated_obs: Batch,
    values: Vec<f32>,
    advantages: Vec<f32>,
    returns: Vec<f32>,
    estimated_log_probs: Option<Vec<f32>>,
    memory_width: usize,
    /// What recurrent networks held before each row, and before the step after the last.
    memories: Vec<f32>,
    /// For each environment, whether its first row goes on with an episode.
    continued: Vec<bool>,
    /// For each environment, any sample whose outcome is still to come, and its log-probability.
    waiting: Vec<Vec<f32>>,
    keeps_estimates: bool,
}

impl Rollout {
    /// Room for `n_steps` steps of each of `n_envs` environments, with `sample_width` numbers for
    /// each action.
    pub fn new(
        observations: &Layout,
        sample_width: usize,
        n_steps: usize,
        n_envs: usize,
    ) -> Result<Self> {
        if n_steps == 0 || n_envs == 0 {
            return Err(Error::Setting(format!(
                "n_steps is {n_steps} and n_envs is {n_envs}, but both must be at least 1"
            )));
        }
        let row_bytes =
            observations.widths().size_in_bytes() as u128 + 4 * sample_width as u128 + 28;
        let bytes = (n_steps as u128 * n_envs as u128).saturating_mul(row_bytes);
        check_memory(bytes, &format!("a rollout of n_steps {n_steps} in {n_envs} environments"))?;
        let rows = n_steps * n_envs;
        Ok(Self {
            n_envs,
            sample_width,
            len: 0,
            obs: Batch::new(observations, rows),
            samples: vec![0.0; rows * sample_width],
            log_probs: vec![0.0; rows],
            rewards: vec![0.0; rows],
            sequels: vec![FILLER; rows],
            truncated_obs: Batch::new(observations, 0),
            values: Vec::new(),
            advantages: vec![0.0; rows],
            returns: vec![0.0; rows],
            estimated_log_probs: None,
            memory_width: 0,
            memories: Vec::new(),
            continued: vec![false; n_envs],
            waiting: vec![Vec::new(); n_envs],
            keeps_estimates: false,
        })
    }

    /// The same for recurrent networks that carry `width` numbers from step to step.
    pub fn with_memory(self, width: usize) -> Result<Self> {
        let rows = self.obs.rows() + self.n_envs;
        check_memory(rows as u128 * width as u128 * 4, "the recurrent states of a rollout")?;
        Ok(Self { memory_width: width, memories: vec![0.0; rows * width], ..self })
    }

    /// Whether no step has ended yet.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it is time for an update.
    pub fn is_full(&self) -> bool {
        self.len == self.obs.rows()
    }

    /// How many environments it is for.
    pub fn n_envs(&self) -> usize {
        self.n_envs
    }

    /// How many rows the steps have that have ended.
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many more steps of each environment it takes.
    pub fn steps_left(&self) -> usize {
        (self.obs.rows() - self.len) / self.n_envs
    }

    /// Forgets every step. Episodes that go on keep the memory that [`estimate`](Self::estimate)
    /// left them with.
    pub fn clear(&mut self) {
        let width = self.memory_width;
        let last = self.len.saturating_sub(self.n_envs);
        for (env, row) in (last..self.len).enumerate() {
            let next = (row + self.n_envs) * width;
            self.continued[env] = !self.starts_episode(row + self.n_envs);
            match self.sequels[row] {
                CONTINUES | PAUSED => self.memories.copy_within(next..next + width, env * width),
                _ => self.memories[env * width..][..width].fill(0.0),
            }
        }
        (self.len, self.keeps_estimates, self.estimated_log_probs) = (0, false, None);
        self.values.clear();
        self.truncated_obs.resize(0);
    }

    /// Stores what each environment saw and did. Beginning again replaces it.
    pub fn begin_step(
        &mut self,
        obs: &Batch,
        samples: &[f32],
        log_probs: impl IntoIterator<Item = f32>,
    ) -> Result<()> {
        self.check_step(obs)?;
        let rows = self.len..self.len + self.n_envs;
        let width = self.sample_width;
        let given =
            self.log_probs[rows.clone()].iter_mut().zip(log_probs).map(|(to, x)| *to = x).count();
        if given != self.n_envs || samples.len() != self.n_envs * width {
            return Err(Error::Setting(format!(
                "each environment needs a log-probability and a sample of {width}"
            )));
        }
        self.obs.copy_rows(rows.start, obs, 0..self.n_envs);
        self.samples[rows.start * width..rows.end * width].copy_from_slice(samples);
        for (row, waiting) in rows.zip(&self.waiting) {
            if let Some((&log_prob, sample)) = waiting.split_last() {
                self.log_probs[row] = log_prob;
                self.samples[row * width..][..width].copy_from_slice(sample);
            }
        }
        Ok(())
    }

    /// The sample of an environment whose latest outcome was [`Outcome::Paused`].
    pub fn waiting_sample(&self, env: usize) -> Option<&[f32]> {
        Some(self.waiting.get(env)?.split_last()?.1)
    }

    /// Lets the next step's samples count in place of those, as when a worker has been paused
    /// before it chose.
    pub fn stop_waiting(&mut self) {
        self.waiting.iter_mut().for_each(Vec::clear);
    }

    /// Stores what came of each action. Rows of `final_obs` are read where an episode is truncated.
    pub fn end_step(
        &mut self,
        final_obs: &Batch,
        outcomes: impl IntoIterator<Item = Outcome>,
    ) -> Result<()> {
        self.check_step(final_obs)?;
        let mut outcomes = outcomes.into_iter();
        for env in 0..self.n_envs {
            let outcome = outcomes
                .next()
                .ok_or_else(|| Error::Setting(format!("environment {env} has no outcome")))?;
            let row = self.len + env;
            self.waiting[env].clear();
            (self.rewards[row], self.sequels[row]) = match outcome {
                Outcome::Filler => (0.0, FILLER),
                Outcome::Paused => {
                    let sample = &self.samples[row * self.sample_width..][..self.sample_width];
                    self.waiting[env].extend(sample.iter().chain([&self.log_probs[row]]));
                    (0.0, PAUSED)
                }
                Outcome::Step { reward, ending: None } => (reward, CONTINUES),
                Outcome::Step { reward, ending: Some(Ending::Terminated) } => (reward, TERMINATED),
                Outcome::Step { reward, ending: Some(Ending::Truncated) } => {
                    (reward, self.keep(final_obs, env))
                }
            };
        }
        self.len += self.n_envs;
        Ok(())
    }

    /// Truncates the open episodes of these environments at `obs`, because they are about to
    /// restart. Panics if there is no such environment.
    pub fn cut_episodes(&mut self, obs: &Batch, envs: &[usize]) -> Result<()> {
        self.check_rows(obs)?;
        for &env in envs {
            self.waiting[env].clear();
            let latest = self.previous_row(self.len + env);
            // These waited for an outcome that will not come.
            let paused = latest.map_or(env, |row| row + self.n_envs)..self.len;
            for row in paused.step_by(self.n_envs) {
                self.sequels[row] = FILLER;
                self.values.clear();
            }
            match latest {
                None => {
                    self.continued[env] = false;
                    self.memories[env * self.memory_width..][..self.memory_width].fill(0.0);
                }
                Some(row) if self.sequels[row] == CONTINUES => {
                    self.sequels[row] = self.keep(obs, env);
                    // Any memory that followed that step no longer does.
                    self.values.clear();
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// The latest row of the same environment before this one that is not paused.
    fn previous_row(&self, row: usize) -> Option<usize> {
        let earlier = (row % self.n_envs..row).step_by(self.n_envs);
        earlier.rev().find(|&row| self.sequels[row] != PAUSED)
    }

    fn is_real(&self, row: usize) -> bool {
        !matches!(self.sequels[row], FILLER | PAUSED)
    }

    fn keep(&mut self, obs: &Batch, env: usize) -> u64 {
        let index = self.truncated_obs.rows();
        self.truncated_obs.resize(index + 1);
        self.truncated_obs.copy_row(index, obs, env);
        index as u64
    }

    fn check_step(&self, obs: &Batch) -> Result<()> {
        if self.is_full() {
            return Err(Error::Setting("the rollout is full; clear it first".into()));
        }
        self.check_rows(obs)
    }

    fn check_rows(&self, obs: &Batch) -> Result<()> {
        if obs.rows() != self.n_envs {
            return Err(Error::Setting(format!(
                "{} observations given for {} environments",
                obs.rows(),
                self.n_envs
            )));
        }
        Ok(self.obs.layout().check_same(obs.layout(), "observations")?)
    }

    /// The rows to learn from: all but filler steps and pauses.
    pub fn real_rows(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len).filter(|&row| self.is_real(row))
    }

    /// The same, environment by environment, so that the steps of an episode lie together.
    pub fn real_rows_by_env(&self) -> impl Iterator<Item = usize> {
        let rows = (0..self.n_envs).flat_map(|env| (env..self.len).step_by(self.n_envs));
        rows.filter(|&row| self.is_real(row))
    }

    /// Whether `next` is the step after `row` in one episode.
    pub fn continues(&self, row: usize, next: usize) -> bool {
        self.next_row(row) == Some(next)
    }

    /// Whether a row is the first of its episode.
    pub fn starts_episode(&self, row: usize) -> bool {
        match self.previous_row(row) {
            Some(before) => self.sequels[before] != CONTINUES,
            None => !self.continued[row % self.n_envs],
        }
    }

    /// Whether a row ended its episode because the task was over.
    pub fn terminates(&self, row: usize) -> bool {
        self.sequels[row] == TERMINATED
    }

    /// Adds to a row's reward, for the next [`estimate`](Self::estimate).
    pub fn add_to_reward(&mut self, row: usize, bonus: f32) {
        self.rewards[row] += bonus;
    }

    /// The rewards, to change them for the next [`estimate`](Self::estimate).
    pub fn rewards_mut(&mut self) -> &mut [f32] {
        &mut self.rewards
    }

    /// What recurrent networks held before a row, from [`estimate`](Self::estimate).
    pub fn memory(&self, row: usize) -> &[f32] {
        &self.memories[row * self.memory_width..][..self.memory_width]
    }

    /// What was seen.
    pub fn obs(&self) -> &Batch {
        &self.obs
    }

    /// What was done, `sample_width` numbers a row.
    pub fn samples(&self) -> &[f32] {
        &self.samples
    }

    /// The log-probability that each sample had when it was drawn.
    pub fn log_probs(&self) -> &[f32] {
        &self.log_probs
    }

    /// What each action earned, after any normalisation and bonus.
    pub fn rewards(&self) -> &[f32] {
        &self.rewards
    }

    /// The values from [`estimate`](Self::estimate).
    pub fn values(&self) -> &[f32] {
        &self.values[..self.values.len().min(self.obs.rows())]
    }

    /// The advantages from [`estimate`](Self::estimate).
    pub fn advantages(&self) -> &[f32] {
        &self.advantages
    }

    /// The value targets from [`estimate`](Self::estimate).
    pub fn returns(&self) -> &[f32] {
        &self.returns
    }

    /// Adds the steps that have ended to a file.
    pub fn write(&self, file: &mut Writer<'_>) -> tolman_store::Result<()> {
        let (continued, has_estimates) = (self.continued.clone(), self.keeps_estimates);
        file.value(
            "rollout",
            &Header {
                rows: self.len,
                truncated: self.truncated_obs.rows(),
                continued,
                has_estimates,
                waiting: self.waiting.clone(),
            },
        )?;
        write_rows(file, "obs", &self.obs, self.len)?;
        write_rows(file, "truncated_obs", &self.truncated_obs, self.truncated_obs.rows())?;
        file.array("samples", &self.samples[..self.len * self.sample_width])?;
        file.array("log_probs", &self.log_probs[..self.len])?;
        file.array("rewards", &self.rewards[..self.len])?;
        file.array("sequels", &self.sequels[..self.len])?;
        if self.keeps_estimates {
            file.array("advantages", &self.advantages)?;
            file.array("returns", &self.returns)?;
        }
        match self.memory_width {
            0 => Ok(()),
            width => file.array("memories", &self.memories[..self.n_envs * width]),
        }
    }

    /// Takes the steps that a rollout of the same shape wrote.
    pub fn read(&mut self, file: &mut Reader<'_>) -> tolman_store::Result<()> {
        self.clear();
        let Header { rows: len, truncated, mut continued, has_estimates, mut waiting } =
            file.value("rollout")?;
        if len > self.obs.rows() || len % self.n_envs != 0 || truncated > len {
            return Err(file.damaged(format!("its rollout cannot have {len} rows")));
        }
        self.truncated_obs.resize(truncated);
        read_rows(file, "obs", &mut self.obs, len)?;
        read_rows(file, "truncated_obs", &mut self.truncated_obs, truncated)?;
        file.array_into("samples", &mut self.samples[..len * self.sample_width])?;
        file.array_into("log_probs", &mut self.log_probs[..len])?;
        file.array_into("rewards", &mut self.rewards[..len])?;
        file.array_into("sequels", &mut self.sequels[..len])?;
        if self.sequels[..len].iter().any(|sequel| (truncated as u64..PAUSED).contains(sequel)) {
            return Err(file.damaged("its rollout lacks an episode's last observation"));
        }
        if has_estimates {
            file.array_into("advantages", &mut self.advantages)?;
            file.array_into("returns", &mut self.returns)?;
        }
        if waiting.iter().any(|own| ![0, self.sample_width + 1].contains(&own.len())) {
            return Err(file.damaged("its rollout waits on an action of another space"));
        }
        waiting.resize(self.n_envs, Vec::new());
        self.waiting = waiting;
        continued.resize(self.n_envs, false);
        (self.continued, self.keeps_estimates) = (continued, has_estimates);
        if self.memory_width > 0 {
            file.array_into("memories", &mut self.memories[..self.n_envs * self.memory_width])?;
        }
        self.len = len;
        Ok(())
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Header {
    rows: usize,
    truncated: usize,
    #[serde(default)]
    continued: Vec<bool>,
    #[serde(default)]
    has_estimates: bool,
    #[serde(default, skip_serializing_if = "is_all_empty")]
    waiting: Vec<Vec<f32>>,
}

fn is_all_empty(waiting: &[Vec<f32>]) -> bool {
    waiting.iter().all(Vec::is_empty)
}
