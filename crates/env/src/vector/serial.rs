use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tolman_spaces::{Batch, Goal, Layout, Rng, Stream};

use super::{VecEnv, VecStep, check_batch, check_count};
use crate::{Env, EnvResult, Error, Picture, Result};

/// Steps its environments one after another on the caller's thread.
pub struct SerialVecEnv<E> {
    pub(super) members: Vec<Member<E>>,
    pub(super) observations: Layout,
    pub(super) actions: Layout,
}

impl<E: Env> std::fmt::Debug for SerialVecEnv<E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SerialVecEnv").field("n_envs", &self.n_envs()).finish_non_exhaustive()
    }
}

/// An environment with its random stream and its index in the whole vector.
pub(super) struct Member<E> {
    env: E,
    rng: Rng,
    index: usize,
}

#[derive(Serialize, Deserialize)]
struct SavedMember {
    rng: Rng,
    #[serde(with = "serde_bytes")]
    env: Vec<u8>,
}

impl<E: Env> SerialVecEnv<E> {
    /// Calls `make` once for each index below `n_envs`.
    pub fn new(n_envs: usize, mut make: impl FnMut(usize) -> E) -> Result<Self> {
        Self::try_new(n_envs, |index| Ok::<_, Error>(make(index)))
    }

    /// Like [`new`](Self::new), for environments whose making can fail.
    pub fn try_new<F: From<Error>>(
        n_envs: usize,
        mut make: impl FnMut(usize) -> Result<E, F>,
    ) -> Result<Self, F> {
        check_count(n_envs)?;
        let member = |index| Ok(Member { env: make(index)?, rng: Rng::new(0), index });
        Ok(Self::from_members((0..n_envs).map(member).collect::<Result<_, F>>()?)?)
    }

    fn from_members(members: Vec<Member<E>>) -> Result<Self> {
        let observations = Layout::new(&members[0].env.observation_space())?;
        let actions = Layout::new(&members[0].env.action_space())?;
        for Member { env, index, .. } in &members[1..] {
            for (own, first) in
                [(env.observation_space(), &observations), (env.action_space(), &actions)]
            {
                if own != *first.space() {
                    return Err(Error::Setting(format!(
                        "environment {index} has the space {own}, but environment 0 has {}",
                        first.space()
                    )));
                }
            }
        }
        Ok(Self { members, observations, actions })
    }
}

impl<E: Env> Member<E> {
    fn step(&mut self, row: usize, actions: &Batch, out: &mut VecStep) -> EnvResult {
        let step = self.env.step(actions.row(row), &mut self.rng, out.obs.row_mut(row))?;
        (out.rewards[row], out.endings[row], out.filler[row]) = (step.reward, step.ending, false);
        out.infos[row].clear();
        if step.ending.is_some() {
            self.env.info(&mut out.infos[row]);
            out.final_obs.copy_row(row, &out.obs, row);
            self.env.reset(&mut self.rng, out.obs.row_mut(row))?;
        }
        Ok(())
    }

    fn blame<T>(&self, result: EnvResult<T>) -> Result<T> {
        result.map_err(|cause| Error::Failed { env: self.index, cause })
    }
}

impl<E: Env> VecEnv for SerialVecEnv<E> {
    fn n_envs(&self) -> usize {
        self.members.len()
    }

    fn observation_layout(&self) -> &Layout {
        &self.observations
    }

    fn action_layout(&self) -> &Layout {
        &self.actions
    }

    fn reset(&mut self, seed: u64, obs: &mut Batch) -> Result<()> {
        check_batch(obs, &self.observations, self.n_envs(), "observations")?;
        for (row, member) in self.members.iter_mut().enumerate() {
            member.rng = Rng::stream(seed, Stream::Dynamics, member.index as u64);
            let result = member.env.reset(&mut member.rng, obs.row_mut(row));
            member.blame(result)?;
        }
        Ok(())
    }

    fn number_from(&mut self, first: usize) -> Result<()> {
        (first..).zip(&mut self.members).for_each(|(index, member)| member.index = index);
        Ok(())
    }

    fn step(&mut self, actions: &Batch, step: &mut VecStep) -> Result<()> {
        check_batch(actions, &self.actions, self.n_envs(), "actions")?;
        step.check(&self.observations, self.n_envs())?;
        for (row, member) in self.members.iter_mut().enumerate() {
            let result = member.step(row, actions, step);
            member.blame(result)?;
        }
        Ok(())
    }

    fn goal(&self) -> Option<Arc<dyn Goal>> {
        self.members[0].env.goal()
    }

    fn render(&self, env: usize) -> Result<Option<Picture>> {
        render_member(self.members.iter(), env)
    }

    fn has_time_limit(&self) -> bool {
        self.members.iter().all(|member| member.env.has_time_limit())
    }

    fn frames_per_second(&self) -> f64 {
        self.members[0].env.frames_per_second()
    }

    fn save_state(&self) -> Result<Option<Vec<u8>>> {
        save_members(self.members.iter())
    }

    fn load_state(&mut self, state: &[u8]) -> Result<()> {
        load_members(self.members.iter_mut().collect(), state)
    }
}

pub(super) fn render_member<'a, E: Env + 'a>(
    mut members: impl Iterator<Item = &'a Member<E>>,
    env: usize,
) -> Result<Option<Picture>> {
    let missing = || Error::Setting(format!("the vector has no environment {env} to render"));
    let member = members.nth(env).ok_or_else(missing)?;
    member.blame(member.env.render())
}

/// The state is a list with one entry per environment, however they are divided among threads.
pub(super) fn save_members<'a, E: Env + 'a>(
    members: impl Iterator<Item = &'a Member<E>>,
) -> Result<Option<Vec<u8>>> {
    let mut saved = Vec::new();
    for member in members {
        let Some(env) = member.blame(member.env.save_state())? else { return Ok(None) };
        saved.push(SavedMember { rng: member.rng.clone(), env });
    }
    Ok(Some(tolman_store::encode_value(&saved)?))
}

pub(super) fn load_members<E: Env>(members: Vec<&mut Member<E>>, state: &[u8]) -> Result<()> {
    let saved: Vec<SavedMember> = tolman_store::decode_value(state)?;
    if saved.len() != members.len() {
        return Err(Error::State(format!("it is for {}, not {}", saved.len(), members.len())));
    }
    for (member, SavedMember { rng, env }) in members.into_iter().zip(saved) {
        member.rng = rng;
        let result = member.env.load_state(&env);
        member.blame(result)?;
    }
    Ok(())
}
