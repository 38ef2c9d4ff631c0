//! Values, advantages and returns.

use tolman_spaces::Batch;
use tolman_store::Reader;

use super::{CONTINUES, FILLER, PAUSED, Rollout, TERMINATED};
use crate::{Error, Result};

impl Rollout {
    /// Computes [values](Self::evaluate), and from them [advantages and returns](Self::estimate_by_gae).
    pub fn estimate(
        &mut self,
        next_obs: &Batch,
        gamma: f32,
        gae_lambda: f32,
        critic: impl FnMut(&Batch, &mut [f32], &mut Vec<f32>),
    ) -> Result<()> {
        self.evaluate(next_obs, critic)?;
        self.estimate_by_gae(gamma, gae_lambda);
        Ok(())
    }

    /// Computes the value of each row, and of what follows it.
    ///
    /// `next_obs` is what followed the last step. `critic` appends the value of each row of a batch.
    /// [With memory](Self::with_memory) it is given each row's, and moves that one step on.
    pub fn evaluate(
        &mut self,
        next_obs: &Batch,
        mut critic: impl FnMut(&Batch, &mut [f32], &mut Vec<f32>),
    ) -> Result<()> {
        if self.memory_width == 0 {
            return self.evaluate_at_once(next_obs, |batches, values| {
                batches.iter().for_each(|obs| critic(obs, &mut [], values));
            });
        }
        self.check_rows(next_obs)?;
        self.values.clear();
        let mut of_truncated = vec![0.0; self.truncated_obs.rows() * self.memory_width];
        self.value_in_order(&mut critic, &mut of_truncated);
        let mut of_next = self.memories[self.len * self.memory_width..].to_vec();
        of_next.truncate(self.n_envs * self.memory_width);
        critic(next_obs, &mut of_next, &mut self.values);
        critic(&self.truncated_obs, &mut of_truncated, &mut self.values);
        self.check_values()
    }

    /// The same without memory. `critic` appends the values of several batches.
    pub fn evaluate_at_once(
        &mut self,
        next_obs: &Batch,
        critic: impl FnOnce(&[&Batch], &mut Vec<f32>),
    ) -> Result<()> {
        self.check_rows(next_obs)?;
        self.values.clear();
        // In this order, the value after any row that continues lies `n_envs` further on.
        critic(&[&self.obs, next_obs, &self.truncated_obs], &mut self.values);
        self.check_values()
    }

    fn check_values(&self) -> Result<()> {
        let truncated = self.len + self.n_envs;
        if !self.is_full() || self.values.len() != truncated + self.truncated_obs.rows() {
            return Err(Error::Setting(
                "estimates need a full rollout and one value per row".into(),
            ));
        }
        Ok(())
    }

    /// Computes the [values](Self::values) of the steps that have ended and have none yet.
    pub fn evaluate_so_far(&mut self, mut critic: impl FnMut(&Batch, &mut [f32], &mut Vec<f32>)) {
        let mut of_truncated = vec![0.0; self.truncated_obs.rows() * self.memory_width];
        self.value_in_order(&mut critic, &mut of_truncated);
    }

    /// The values of what followed the last step. Empty before [`evaluate`](Self::evaluate).
    pub fn last_values_mut(&mut self) -> &mut [f32] {
        self.values.get_mut(self.len..self.len + self.n_envs).unwrap_or_default()
    }

    /// Says whether the advantages and returns are to stay as they are until it is cleared, since
    /// they are a program's own.
    pub fn keep_estimates(&mut self, keeps: bool) {
        self.keeps_estimates = keeps;
    }

    /// What [`keep_estimates`](Self::keep_estimates) last said.
    pub fn keeps_estimates(&self) -> bool {
        self.keeps_estimates
    }

    /// Sets generalised advantage estimates (Schulman and others, 2016) and their returns. Panics
    /// before [`evaluate`](Self::evaluate).
    pub fn estimate_by_gae(&mut self, gamma: f32, gae_lambda: f32) {
        for row in (0..self.len).rev() {
            let later = self.next_row(row).map_or(0.0, |next| self.advantages[next]);
            let own = self.rewards[row] + gamma * (self.next_value(row) + gae_lambda * later);
            self.set_estimate(row, own, own - self.values[row]);
        }
    }

    /// Sets V-trace's targets and advantages (Espeholt and others, 2018), for samples that an older
    /// policy drew. `log_probs` has each row's under the present one. The ratios of the two are
    /// held below `max_rho` in errors and advantages, and below `max_c` in traces. Where they are 1,
    /// this is [GAE](Self::estimate_by_gae). Panics before [`evaluate`](Self::evaluate).
    pub fn estimate_by_vtrace(
        &mut self,
        (gamma, lambda): (f32, f32),
        (max_rho, max_c): (f32, f32),
        log_probs: Vec<f32>,
    ) {
        for row in (0..self.len).rev() {
            let ratio = (log_probs[row] - self.log_probs[row]).exp();
            let (rho, c) = (ratio.min(max_rho), ratio.min(max_c));
            let error = self.rewards[row] + gamma * self.next_value(row) - self.values[row];
            let next =
                self.next_row(row).map_or(0.0, |next| self.returns[next] - self.values[next]);
            let later = gamma * lambda * next;
            let target = self.values[row] + rho * error + c * later;
            self.set_estimate(row, target, rho * (error + later));
        }
        self.estimated_log_probs = Some(log_probs);
    }

    /// The log-probability of each sample under the policy whose advantages were estimated. Only
    /// with [V-trace](Self::estimate_by_vtrace) is that another than the one which drew it.
    pub fn estimated_log_probs(&self) -> &[f32] {
        self.estimated_log_probs.as_ref().unwrap_or(&self.log_probs)
    }

    /// The next step of a row's episode, if the rollout holds it.
    #[inline]
    pub fn next_row(&self, row: usize) -> Option<usize> {
        let mut next = row + self.n_envs;
        while next < self.len && self.sequels[next] == PAUSED {
            next += self.n_envs;
        }
        (next < self.len && self.sequels[row] == CONTINUES).then_some(next)
    }

    /// The value of the observation that followed a row, or 0 if the task was over. Panics before
    /// [`evaluate`](Self::evaluate).
    #[inline]
    pub fn next_value(&self, row: usize) -> f32 {
        match self.sequels[row] {
            CONTINUES => self.values[row + self.n_envs],
            TERMINATED | FILLER | PAUSED => 0.0,
            index => self.values[self.len + self.n_envs + index as usize],
        }
    }

    /// Sets a row's value target and advantage, for an estimate of your own.
    #[inline]
    pub fn set_estimate(&mut self, row: usize, target: f32, advantage: f32) {
        (self.returns[row], self.advantages[row]) = (target, advantage);
    }

    /// Starts empty, with the memory and the waiting actions that follow the steps which a rollout
    /// of another length, `n_steps`, wrote. `critic` is as for [`estimate`](Self::estimate).
    pub fn read_memories(
        &mut self,
        file: &mut Reader<'_>,
        n_steps: usize,
        mut critic: impl FnMut(&Batch, &mut [f32], &mut Vec<f32>),
    ) -> tolman_store::Result<()> {
        self.clear();
        let n_envs = self.n_envs;
        let width = self.memory_width;
        let mut saved = Self::new(self.obs.layout(), self.sample_width, n_steps, n_envs)
            .and_then(|saved| saved.with_memory(width))
            .map_err(|error| file.damaged(error))?;
        saved.read(file)?;
        self.waiting.clone_from(&saved.waiting);
        if width == 0 {
            return Ok(());
        }
        let mut of_truncated = vec![0.0; saved.truncated_obs.rows() * width];
        saved.value_in_order(&mut critic, &mut of_truncated);
        saved.clear();
        self.memories[..n_envs * width].copy_from_slice(&saved.memories[..n_envs * width]);
        Ok(())
    }

    /// Values one step after another, keeping the memory before each, and that with which each
    /// truncated episode meets its last observation.
    fn value_in_order(
        &mut self,
        critic: &mut impl FnMut(&Batch, &mut [f32], &mut Vec<f32>),
        of_truncated: &mut [f32],
    ) {
        let n_envs = self.n_envs;
        let width = self.memory_width;
        let mut obs = Batch::new(self.obs.layout(), n_envs);
        for first in (self.values.len()..self.len).step_by(n_envs) {
            obs.copy_rows(0, &self.obs, first..first + n_envs);
            let both = &mut self.memories[first * width..][..2 * n_envs * width];
            let (before, after) = both.split_at_mut(n_envs * width);
            after.copy_from_slice(before);
            critic(&obs, after, &mut self.values);
            for (env, memory) in after.chunks_exact_mut(width.max(1)).enumerate() {
                match self.sequels[first + env] {
                    CONTINUES => {}
                    PAUSED => memory.copy_from_slice(&before[env * width..][..width]),
                    TERMINATED | FILLER => memory.fill(0.0),
                    index => {
                        of_truncated[index as usize * width..][..width].copy_from_slice(memory);
                        memory.fill(0.0);
                    }
                }
            }
        }
    }
}
