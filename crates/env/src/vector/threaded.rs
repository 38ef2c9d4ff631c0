use std::ops::Range;
use std::sync::Arc;

use tolman_kernels::{Helper, divide};
use tolman_spaces::{Batch, Goal, Layout};

use super::serial::{Member, load_members, render_member, save_members};
use super::{SerialVecEnv, VecEnv, VecStep, check_batch};
use crate::{Env, Error, Picture, Result};

/// Steps its environments on several threads, with the same results as [`SerialVecEnv`].
///
/// The threads are those of the process's one pool. This pays for slow environments or very many.
pub struct ThreadedVecEnv<E> {
    shards: Vec<Shard<E>>,
    helper: Helper,
    n_envs: usize,
}

impl<E: Env> std::fmt::Debug for ThreadedVecEnv<E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ThreadedVecEnv").field("n_envs", &self.n_envs()).finish_non_exhaustive()
    }
}

/// Neighbouring environments, with their own room for a step.
struct Shard<E> {
    envs: SerialVecEnv<E>,
    rows: Range<usize>,
    actions: Batch,
    step: VecStep,
    outcome: Result<()>,
}

impl<E: Env> ThreadedVecEnv<E> {
    /// Divides environments among up to `threads` threads, the caller's included.
    pub fn new(envs: SerialVecEnv<E>, threads: usize) -> Result<Self> {
        if threads == 0 {
            return Err(Error::Setting("threads is 0, but must be at least 1".into()));
        }
        let SerialVecEnv { members, observations, actions } = envs;
        let n_envs = members.len();
        let mut members = members.into_iter();
        let threads = threads.min(n_envs);
        let shard = |index| {
            let rows = n_envs * index / threads..n_envs * (index + 1) / threads;
            Shard {
                envs: SerialVecEnv {
                    members: members.by_ref().take(rows.len()).collect(),
                    observations: observations.clone(),
                    actions: actions.clone(),
                },
                actions: Batch::new(&actions, rows.len()),
                step: VecStep::new(&observations, rows.len()),
                rows,
                outcome: Ok(()),
            }
        };
        let shards = (0..threads).map(shard).collect();
        Ok(Self { shards, helper: Helper::new(threads), n_envs })
    }
}

impl<E> ThreadedVecEnv<E> {
    fn members(&self) -> impl Iterator<Item = &Member<E>> {
        self.shards.iter().flat_map(|shard| &shard.envs.members)
    }
}

impl<E: Env> VecEnv for ThreadedVecEnv<E> {
    fn n_envs(&self) -> usize {
        self.n_envs
    }

    fn observation_layout(&self) -> &Layout {
        self.shards[0].envs.observation_layout()
    }

    fn action_layout(&self) -> &Layout {
        self.shards[0].envs.action_layout()
    }

    fn number_from(&mut self, first: usize) -> Result<()> {
        self.shards
            .iter_mut()
            .try_for_each(|shard| shard.envs.number_from(first + shard.rows.start))
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> Result<()> {
        check_batch(obs, self.observation_layout(), self.n_envs, "observations")?;
        for Shard { envs, rows, step, .. } in &mut self.shards {
            envs.reset(seed, &mut step.obs)?;
            obs.copy_rows(rows.start, &step.obs, 0..rows.len());
        }
        Ok(())
    }

    fn step(&mut self, actions: &Batch, out: &mut VecStep) -> Result<()> {
        check_batch(actions, self.action_layout(), self.n_envs, "actions")?;
        out.check(self.observation_layout(), self.n_envs)?;

        let count = self.shards.len();
        let step_each = |_, shards: &mut [Shard<E>]| {
            for shard in shards {
                shard.actions.copy_rows(0, actions, shard.rows.clone());
                shard.outcome = shard.envs.step(&shard.actions, &mut shard.step);
            }
        };
        self.helper.lend(|| divide(&mut self.shards[..], count, 1, count, step_each));

        for Shard { rows, step, outcome, .. } in &mut self.shards {
            std::mem::replace(outcome, Ok(()))?;
            out.obs.copy_rows(rows.start, &step.obs, 0..rows.len());
            for row in (0..rows.len()).filter(|&row| step.endings[row].is_some()) {
                out.final_obs.copy_row(rows.start + row, &step.final_obs, row);
            }
            out.rewards[rows.clone()].copy_from_slice(&step.rewards);
            out.endings[rows.clone()].copy_from_slice(&step.endings);
            out.filler[rows.clone()].copy_from_slice(&step.filler);
            out.infos[rows.clone()].swap_with_slice(&mut step.infos);
        }
        Ok(())
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.shards[0].envs.goal()
    }

    fn render(&self, env: usize) -> Result<Option<Picture>> {
        render_member(self.members(), env)
    }

    fn has_time_limit(&self) -> bool {
        self.shards.iter().all(|shard| shard.envs.has_time_limit())
    }

    fn frames_per_second(&self) -> f64 {
        self.shards[0].envs.frames_per_second()
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        save_members(self.members())
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        load_members(
            self.shards.iter_mut().flat_map(|shard| &mut shard.envs.members).collect(),
            state,
        )
    }
}
