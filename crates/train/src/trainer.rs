use std::path::Path;

use tolman_env::{VecEnv, VecStep};
use tolman_policy::Policy;
use tolman_spaces::{Layout, Leaf};

use crate::agent::{EnvState, Surroundings};
use crate::callbacks::{Callback, Control};
use crate::games::{Arena, Games, Roles};
use crate::remote::{PlaceholderEnv, Transport, WorkerSettings, Workers};
use crate::{Agent, Algorithm, CheckpointHead, Dataset, DeviceKind, Error, Result, Settings};

/// Begins the state of environments that another language runs. Those of Rust start new episodes
/// in place of it, which lets a run move to the built-in twin of its task.
pub const HOSTED_STATE: &[u8] = b"hosted\n";

/// An [`Agent`] together with the environments that it learns in.
pub struct Trainer {
    agent: Agent,
    envs: Box<dyn VecEnv>,
    step: VecStep,
    /// Whether the environments are where the agent last saw them.
    in_sync: bool,
    /// Those who step the environments, if it does not do so itself.
    workers: Option<Workers>,
    /// The games that it plays in their place, if it is one of several agents.
    arena: Option<Arena>,
    /// A checkpoint's state of an arena, until there is one to take it.
    saved_arena: Option<Vec<u8>>,
    /// A checkpoint's state of the environments or workers, until it is restored or a step is taken.
    unrestored: Option<EnvState>,
    /// Why the environments did not return to it.
    restart_reason: Option<String>,
}

impl std::fmt::Debug for Trainer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trainer").field("agent", &self.agent).finish_non_exhaustive()
    }
}

impl Trainer {
    /// A run from fresh weights.
    pub fn new(
        algorithm: &impl Algorithm,
        envs: impl VecEnv + 'static,
        settings: &Settings,
    ) -> Result<Self> {
        let observations = envs.observation_layout();
        let actions = envs.action_layout();
        let agent = Agent::new(algorithm, observations, actions, envs.n_envs(), settings)?;
        Self::join(agent, Box::new(envs))
    }

    /// A run of an offline algorithm, in the spaces of its data. Each of its steps is one update.
    pub fn offline(
        algorithm: &impl Algorithm,
        data: &Dataset,
        settings: &Settings,
    ) -> Result<Self> {
        let mut trainer = Self::new(algorithm, PlaceholderEnv::for_data(data), settings)?;
        trainer.agent.set_data(data)?;
        Ok(trainer)
    }

    /// A run of [several agents](crate::games), from fresh weights.
    pub fn of_games(
        algorithm: &impl Algorithm,
        games: Games,
        roles: Roles,
        settings: &Settings,
    ) -> Result<Self> {
        let mut trainer = Self::new(algorithm, roles.placeholder(&games), settings)?;
        trainer.play_in(algorithm, games, roles).map(|()| trainer)
    }

    /// Continues such a run from a checkpoint of the algorithm `A`, with its other learners and its pool.
    pub fn load_games<A: Algorithm>(
        path: impl AsRef<Path>,
        games: Games,
        roles: Roles,
    ) -> Result<Self> {
        let algorithm: A = CheckpointHead::read(&path)?.algorithm()?;
        let mut trainer = Self::load::<A>(path, roles.placeholder(&games))?;
        trainer.play_in(&algorithm, games, roles).map(|()| trainer)
    }

    /// Continues from a checkpoint of the algorithm `A`.
    ///
    /// With as many environments as were saved, and environments that save their state, the run
    /// goes on bit for bit as if it had never stopped. Otherwise it
    /// [restarts their episodes](Self::will_restart_episodes).
    pub fn load<A: Algorithm>(path: impl AsRef<Path>, envs: impl VecEnv + 'static) -> Result<Self> {
        Self::load_on::<A>(path, envs, DeviceKind::Auto)
    }

    /// The same on a device of your choice, whichever it was saved on.
    pub fn load_on<A: Algorithm>(
        path: impl AsRef<Path>,
        envs: impl VecEnv + 'static,
        device: DeviceKind,
    ) -> Result<Self> {
        let (agent, around) = Agent::load_with::<A>(path.as_ref(), envs.n_envs(), device)?;
        let Surroundings { envs: unrestored, arena: saved_arena } = around;
        expect_spaces(agent.observation_layout(), agent.action_layout(), &envs)?;
        let mut trainer = Self { unrestored, saved_arena, ..Self::join(agent, Box::new(envs))? };
        trainer.restore_episodes()?;
        Ok(trainer)
    }

    fn join(mut agent: Agent, envs: Box<dyn VecEnv>) -> Result<Self> {
        agent.set_goal(envs.goal())?;
        Ok(Self {
            step: agent.new_step(),
            agent,
            envs,
            in_sync: false,
            workers: None,
            arena: None,
            saved_arena: None,
            unrestored: None,
            restart_reason: None,
        })
    }

    /// Like [`set_envs`](Self::set_envs), but keeps the state of the present environments for
    /// [`restore_episodes`](Self::restore_episodes). Returns whether there is one.
    pub fn hand_over_to(&mut self, envs: impl VecEnv + 'static) -> Result<bool> {
        let state = self.env_state()?.filter(|state| !state.is_remote);
        self.set_envs(envs)?;
        self.unrestored = state;
        Ok(self.unrestored.is_some())
    }

    /// Returns the environments to their saved state, if there is one and they can.
    pub fn restore_episodes(&mut self) -> Result<()> {
        let Some(state) = self.unrestored.take_if(|state| !state.is_remote) else { return Ok(()) };
        match self.envs.load_state(&state.bytes) {
            Ok(()) => self.in_sync = true,
            Err(tolman_env::Error::NotRestored(reason)) => self.restart_reason = Some(reason),
            Err(tolman_env::Error::State(_)) if state.bytes.starts_with(HOSTED_STATE) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// From now on lets [workers](crate::remote) step the environments. Its own then only give
    /// their number, spaces and goal.
    ///
    /// Just after loading a checkpoint of as many workers, they go on where they were. Otherwise
    /// episodes restart.
    pub fn collect_on(
        &mut self,
        transport: Box<dyn Transport>,
        settings: WorkerSettings,
    ) -> Result<()> {
        let mut workers = Workers::new(&mut self.agent, transport, settings)?;
        let saved = self.unrestored.take().filter(|state| state.is_remote);
        self.in_sync = saved.map_or(Ok(false), |saved| workers.load_state(&saved.bytes))?;
        self.workers = Some(workers);
        Ok(())
    }

    /// From now on plays these games, in which its agent is the first learner. Its own environments
    /// must be the [placeholder](Roles::placeholder) for them. Further learners get the settings of
    /// its agent, and `algorithm`.
    ///
    /// Learners and a pool that a checkpoint or earlier games have left go on, and so do the games
    /// themselves if they can.
    pub fn play_in(
        &mut self,
        algorithm: &impl Algorithm,
        games: Games,
        roles: Roles,
    ) -> Result<()> {
        let mut arena = Arena::new(&mut self.agent, algorithm, games, roles)?;
        self.leave_arena()?;
        self.restart_episodes();
        if let Some(saved) = &self.saved_arena {
            match arena.load_state(saved)? {
                Ok(()) => self.in_sync = self.agent.is_started(),
                Err(reason) => self.restart_reason = reason,
            }
        }
        (self.arena, self.saved_arena, self.workers) = (Some(arena), None, None);
        Ok(())
    }

    fn leave_arena(&mut self) -> Result<()> {
        if let Some(arena) = &mut self.arena {
            self.saved_arena = Some(arena.save_state(self.in_sync, true)?);
        }
        self.arena = None;
        Ok(())
    }

    /// The games of a run with several agents, and who plays in them.
    pub fn arena(&self) -> Option<&Arena> {
        self.arena.as_ref()
    }

    /// The same with the agent, to change them.
    pub(crate) fn agent_and_arena(&mut self) -> (&mut Agent, Option<&mut Arena>) {
        (&mut self.agent, self.arena.as_mut())
    }

    /// The agent, and then any other learners in its games.
    pub fn agents_mut(&mut self) -> impl Iterator<Item = &mut Agent> {
        let others = self.arena.iter_mut().flat_map(Arena::others_mut);
        [&mut self.agent].into_iter().chain(others)
    }

    /// Writes a checkpoint, atomically.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), true)
    }

    /// Writes a smaller checkpoint, from which a run goes on with an empty replay buffer.
    pub fn save_without_replay_buffer(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path.as_ref(), false)
    }

    fn save_with(&mut self, path: &Path, with_replay_buffer: bool) -> Result<()> {
        let env_state = self.env_state()?;
        let envs = env_state.as_ref().or(self.unrestored.as_ref());
        let arena = self.arena.as_mut().map(|own| own.save_state(self.in_sync, with_replay_buffer));
        let arena = arena.transpose()?;
        let arena = arena.as_deref().or(self.saved_arena.as_deref());
        self.agent.save_with(path, Surroundings { envs, arena }, with_replay_buffer)
    }

    fn env_state(&self) -> Result<Option<EnvState>> {
        let bytes = match &self.workers {
            _ if !self.in_sync => None,
            Some(workers) => Some(workers.save_state()?),
            None => self.envs.save_state()?,
        };
        Ok(bytes.map(|bytes| EnvState { bytes, is_remote: self.workers.is_some() }))
    }

    /// Makes the next step start new episodes. The open ones count as truncated.
    pub fn restart_episodes(&mut self) {
        (self.in_sync, self.unrestored, self.restart_reason) = (false, None, None);
    }

    /// Moves to other environments, of the same spaces and number, and starts new episodes there.
    /// Any workers or games are let go.
    pub fn set_envs(&mut self, envs: impl VecEnv + 'static) -> Result<()> {
        expect_spaces(self.agent.observation_layout(), self.agent.action_layout(), &envs)?;
        if envs.n_envs() != self.agent.n_envs() {
            return Err(Error::Setting(format!(
                "n_envs cannot change from {} to {} on a live model; save it, and load it with the new environments",
                self.agent.n_envs(),
                envs.n_envs()
            )));
        }
        self.agent.set_goal(envs.goal())?;
        self.leave_arena()?;
        (self.envs, self.workers) = (Box::new(envs), None);
        self.restart_episodes();
        Ok(())
    }

    /// Steps every environment once, learns if it is time to, and logs. Returns the raw outcome.
    pub fn step(&mut self) -> Result<&VecStep> {
        while !self.try_step()? {}
        Ok(&self.step)
    }

    /// The same, but returns false if no worker has reported in a while or an update was paused.
    pub fn try_step(&mut self) -> Result<bool> {
        let has_stepped = self.step_unlogged()?;
        self.agent.write_due_row().map(|()| has_stepped)
    }

    /// Steps until the run reaches its length or a callback stops it. After each step, every
    /// callback is called, in order.
    pub fn learn(&mut self, callbacks: &mut [&mut dyn Callback]) -> Result<()> {
        let mut stopped = false;
        while !stopped && !self.agent.is_finished() {
            if !self.step_unlogged()? {
                stopped = callbacks.iter_mut().any(|one| one.while_waiting() == Control::Stop);
                continue;
            }
            if let Some((rollout, row)) = self.agent.finished_rollout_and_row() {
                for callback in callbacks.iter_mut() {
                    stopped |= callback.after_rollout(rollout, row)? == Control::Stop;
                }
            }
            for callback in callbacks.iter_mut() {
                stopped |= callback.after_step(self)? == Control::Stop;
            }
            self.agent.write_due_row()?;
        }
        self.agent.flush_logs()
    }

    /// Returns whether a step was completed, with any update that it led to.
    fn step_unlogged(&mut self) -> Result<bool> {
        let has_stepped = self.step_or_catch_up()?;
        if let Some(arena) = self.arena.as_ref().filter(|_| self.agent.is_row_due()) {
            arena.report(self.agent.metrics_mut());
        }
        Ok(has_stepped)
    }

    fn step_or_catch_up(&mut self) -> Result<bool> {
        if self.agent.is_offline() {
            return self.agent.replay_unlogged().map(|()| true);
        }
        self.agent.expect_data()?;
        if self.agent.owes_update() {
            return self.agent.catch_up().map(|()| !self.agent.owes_update());
        }
        // If anything below fails, the next step starts new episodes.
        let restarts = !std::mem::take(&mut self.in_sync);
        let has_stepped = match &mut self.workers {
            Some(workers) => workers.step(&mut self.agent, restarts, &mut self.step)?,
            None => self.step_here(restarts).map(|()| true)?,
        };
        if has_stepped {
            self.agent.observe_unlogged(&self.step)?;
        }
        self.in_sync = true;
        Ok(has_stepped && !self.agent.owes_update())
    }

    fn step_here(&mut self, restarts: bool) -> Result<()> {
        let steps = self.agent.steps();
        if restarts {
            self.restart_episodes();
            self.step = self.agent.new_step();
            let started = match &mut self.arena {
                Some(arena) => arena.start(&self.agent, &mut self.step),
                None => self
                    .envs
                    .reset(self.agent.restart_seed(), &mut self.step.obs)
                    .map_err(Error::from),
            };
            started.map_err(|cause| Error::during(steps, cause))?;
            self.agent.start(&self.step.obs)?;
        }
        let actions = self.agent.act()?;
        let stepped = match &mut self.arena {
            Some(arena) => arena.step(&mut self.agent, &mut self.step),
            None => self.envs.step(actions, &mut self.step).map_err(Error::from),
        };
        stepped.map_err(|cause| Error::during(steps, cause))
    }

    /// Whether the next step cuts off the episodes of earlier steps, because the environments'
    /// state was not saved or they were replaced.
    pub fn will_restart_episodes(&self) -> bool {
        let restarts = !self.in_sync || self.workers.as_ref().is_some_and(Workers::will_restart);
        restarts && self.agent.steps() > 0 && !self.agent.is_offline()
    }

    /// Why the environments did not return to the state that was saved for them, if they tried.
    pub fn restart_reason(&self) -> Option<&str> {
        self.restart_reason.as_deref()
    }

    /// The raw outcome of the latest step.
    pub fn latest_step(&self) -> &VecStep {
        &self.step
    }

    /// The policy as it is now.
    pub fn policy(&self) -> Policy {
        self.agent.policy()
    }

    /// The agent, with the run's counters and settings.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The agent, to add logs to it or change the run's length.
    pub fn agent_mut(&mut self) -> &mut Agent {
        &mut self.agent
    }
}

pub(crate) fn expect_spaces(
    observations: &Layout,
    actions: &Layout,
    envs: &dyn VecEnv,
) -> Result<()> {
    for (what, own, theirs) in [
        ("observation", observations, envs.observation_layout()),
        ("action", actions, envs.action_layout()),
    ] {
        if own != theirs {
            let has_mask = |layout: &Layout| layout.leaves().iter().any(Leaf::is_action_mask);
            let hint = match has_mask(own) && !has_mask(theirs) {
                true => {
                    ". The policy needs action masks: if a Gymnasium environment gives them by \
                     `action_masks()` or `info`, set `use_masks = true` in env_kwargs"
                }
                false => "",
            };
            let own = own.space();
            let theirs = theirs.space();
            return Err(Error::Setting(format!(
                "the policy's {what} space is {own}, but the environment's is {theirs}{hint}"
            )));
        }
    }
    Ok(())
}
