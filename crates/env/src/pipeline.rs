use serde::{Deserialize, Serialize};
use tolman_spaces::transform::{Normalizer, Preparer, RunningMoments};
use tolman_spaces::{Batch, Layout};

use crate::normalize::RewardScaler;
use crate::vector::{check_batch, check_count};
use crate::{Episode, Error, Monitor, Normalize, Result, VecStep};

/// What happens to each step between the environments and a learner: it is checked for NaN,
/// counted by a [`Monitor`], normalised and stacked, final observations included.
///
/// This does the work of SB3's `VecCheckNan`, `VecMonitor`, `VecNormalize` and `VecFrameStack`. It
/// is not itself a `VecEnv`, so its statistics cannot hide in a wrapper and be left out of a
/// saved policy.
#[derive(Clone, Debug)]
pub struct Pipeline {
    state: PipelineState,
    frozen: bool,
    frames: Batch,
    final_frames: Batch,
    final_obs: Batch,
    rewards: Vec<f32>,
}

/// All that a [`Pipeline`] carries from one step to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineState {
    preparer: Preparer,
    obs: Batch,
    monitor: Monitor,
    reward_scaler: Option<RewardScaler>,
    /// Takes in observations while the preparer's own statistics are held still.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Normalizer>,
}

impl Pipeline {
    /// A pipeline for `n_envs` environments. Rewards are scaled with a discount of 0.99 unless
    /// `normalize` gives one.
    pub fn new(
        observations: &Layout,
        n_envs: usize,
        normalize: &Normalize,
        frame_stack: usize,
    ) -> Result<Self> {
        check_count(n_envs)?;
        let preparer = Preparer::new(observations, frame_stack)?;
        let frames = Batch::try_new(preparer.frame_layout(), n_envs)?;
        let obs = Batch::try_new(preparer.layout(), n_envs)?;
        let mut pipeline = Self {
            final_frames: frames.clone(),
            frames,
            final_obs: obs.clone(),
            rewards: vec![0.0; n_envs],
            frozen: false,
            state: PipelineState {
                preparer,
                obs,
                monitor: Monitor::new(n_envs),
                reward_scaler: None,
                pending: None,
            },
        };
        pipeline.set_normalize(normalize)?;
        Ok(pipeline)
    }

    /// Changes what is normalised and how, from the next step on. What stays on keeps its statistics.
    pub fn set_normalize(&mut self, normalize: &Normalize) -> Result<()> {
        normalize.check()?;
        let n_envs = self.n_envs();
        let PipelineState { preparer, reward_scaler, pending, .. } = &mut self.state;
        *preparer = match normalize.obs {
            true => preparer.clone().normalizing(normalize.clip_obs, normalize.epsilon)?,
            false => preparer.clone().without_normalizer(),
        };
        pending.take_if(|_| !normalize.obs);
        let (moments, returns) = match reward_scaler.take() {
            Some(old) => (old.moments, old.returns),
            None => (RunningMoments::default(), vec![0.0; n_envs]),
        };
        *reward_scaler = normalize.reward.then(|| RewardScaler {
            moments,
            returns,
            gamma: normalize.gamma.unwrap_or(0.99),
            clip: normalize.clip_reward,
            epsilon: normalize.epsilon,
        });
        Ok(())
    }

    /// Returns the error that [`start_some`](Self::start_some) would give for these observations,
    /// without starting an episode or moving any statistics.
    pub fn check_start(&mut self, obs: &Batch, envs: &[usize]) -> Result<()> {
        check_batch(obs, self.preparer().raw_layout(), self.n_envs(), "observations")?;
        if let Some(env) = envs.iter().find(|&&env| env >= obs.rows()) {
            return Err(Error::Setting(format!("there is no environment {env} to start")));
        }
        envs.iter().try_for_each(|&env| encode(&self.state.preparer, obs, env, &mut self.frames))
    }

    /// Takes the first observation of a new episode in every environment.
    pub fn start(&mut self, obs: &Batch) -> Result<()> {
        self.start_some(obs, &Vec::from_iter(0..self.n_envs()))
    }

    /// Takes the first observation of a new episode in each environment that `envs` lists. The
    /// other environments go on, and their rows of `obs` are not read.
    pub fn start_some(&mut self, obs: &Batch, envs: &[usize]) -> Result<()> {
        // This also encodes them.
        self.check_start(obs, envs)?;

        self.update_normalizer(envs.iter().copied());
        let state = &mut self.state;
        for &env in envs {
            state.preparer.push(self.frames.row_mut(env), true, state.obs.row_mut(env));
            state.reward_scaler.iter_mut().for_each(|scaler| scaler.returns[env] = 0.0);
        }
        state.monitor.restart(envs);
        Ok(())
    }

    /// Takes the outcome of a step. One that is refused changes nothing.
    pub fn advance(&mut self, step: &VecStep) -> Result<()> {
        let n_envs = self.n_envs();
        step.check(self.preparer().raw_layout(), n_envs)?;
        for env in step.moved() {
            if step.ending(env).is_some() {
                encode(&self.state.preparer, &step.final_obs, env, &mut self.final_frames)?;
            }
            encode(&self.state.preparer, &step.obs, env, &mut self.frames)?;
            if !step.filler[env] && !(step.rewards[env] as f32).is_finite() {
                return Err(Error::Reward { env, reward: step.rewards[env] });
            }
        }

        self.update_normalizer((0..n_envs).filter(|&env| !step.filler[env]));
        let PipelineState { preparer, obs, monitor, reward_scaler, .. } = &mut self.state;
        let finished = monitor.record(step);
        if let Some(scaler) = reward_scaler {
            if !self.frozen {
                scaler.update(step);
            }
            scaler.end_episodes(finished);
        }
        for env in step.moved() {
            let ended = step.ending(env).is_some();
            if ended {
                self.final_obs.copy_row(env, obs, env);
                preparer.push(self.final_frames.row_mut(env), false, self.final_obs.row_mut(env));
            }
            preparer.push(self.frames.row_mut(env), ended || step.filler[env], obs.row_mut(env));
        }
        for env in 0..n_envs {
            self.rewards[env] =
                if step.filler[env] { 0.0 } else { self.normalize_reward(step.rewards[env]) };
        }
        Ok(())
    }

    fn update_normalizer(&mut self, envs: impl Iterator<Item = usize> + Clone) {
        let PipelineState { preparer, pending, .. } = &mut self.state;
        let normalizer = pending.as_mut().or(preparer.normalizer_mut());
        if let Some(normalizer) = normalizer.filter(|_| !self.frozen) {
            normalizer.update(envs.map(|env| self.frames.row(env).planes().floats));
        }
    }

    /// How many environments feed it.
    pub fn n_envs(&self) -> usize {
        self.rewards.len()
    }

    /// The prepared observations to act on next.
    pub fn obs(&self) -> &Batch {
        &self.state.obs
    }

    /// Where the latest step ended an episode, its prepared last observation.
    pub fn final_obs(&self) -> &Batch {
        &self.final_obs
    }

    /// The latest step's rewards, normalised if that is on.
    pub fn rewards(&self) -> &[f32] {
        &self.rewards
    }

    /// The episodes that the latest step finished, with raw rewards.
    pub fn finished_episodes(&self) -> &[Episode] {
        self.state.monitor.finished()
    }

    /// What an environment's open episode has come to so far, with raw rewards.
    pub fn open_episode(&self, env: usize) -> Episode {
        self.state.monitor.open(env)
    }

    /// How observations are prepared, with today's statistics.
    pub fn preparer(&self) -> &Preparer {
        &self.state.preparer
    }

    /// A raw reward as today's statistics normalise it.
    pub fn normalize_reward(&self, reward: f64) -> f32 {
        self.state.reward_scaler.as_ref().map_or(reward, |scaler| scaler.scale(reward)) as f32
    }

    /// The moments of the discounted return, if rewards are normalised.
    pub fn return_moments(&self) -> Option<RunningMoments> {
        self.state.reward_scaler.as_ref().map(|scaler| scaler.moments)
    }

    /// The moments of each normalised element of the observation, then those of the discounted
    /// return if rewards are normalised. Any [hold](Self::hold_statistics) is released first.
    pub fn moments_mut(&mut self) -> impl Iterator<Item = &mut RunningMoments> {
        self.release_statistics();
        let PipelineState { preparer, reward_scaler, .. } = &mut self.state;
        let columns = preparer.normalizer_mut().into_iter().flat_map(|own| &mut own.columns);
        columns.flatten().chain(reward_scaler.iter_mut().map(|scaler| &mut scaler.moments))
    }

    /// Stops the statistics from moving, or lets them move again.
    pub fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
    }

    /// Normalises with the statistics of all observations so far, and holds them still, so that a
    /// copy of the policy elsewhere sees what the learner sees. Later observations are counted
    /// aside, and merged in at the next hold or [release](Self::release_statistics).
    pub fn hold_statistics(&mut self) {
        self.release_statistics();
        self.state.pending = self.preparer().normalizer().cloned();
    }

    /// Merges in what was counted during a [hold](Self::hold_statistics), and ends it. Without a
    /// hold, it does nothing.
    #[inline]
    pub fn release_statistics(&mut self) {
        if let Some((pending, own)) =
            self.state.pending.take().zip(self.state.preparer.normalizer_mut())
        {
            own.columns = pending.columns;
        }
    }

    /// Prepares observations as `other` does from now on, and drops what a hold has counted aside.
    /// It is an error if `other` differs in more than its normaliser.
    pub fn set_preparer(&mut self, other: &Preparer) -> Result<()> {
        self.preparer().raw_layout().check_same(other.raw_layout(), "observations")?;
        self.preparer().layout().check_same(other.layout(), "prepared observations")?;
        // Our own layouts stay, because shared ones compare by address.
        let mut own = self.preparer().clone().without_normalizer();
        if let Some(given) = other.normalizer() {
            own = own.normalizing(given.clip, given.epsilon)?;
            own.normalizer_mut().into_iter().for_each(|own| own.clone_from(given));
        }
        (self.state.preparer, self.state.pending) = (own, None);
        Ok(())
    }

    /// The state to save.
    pub fn state(&self) -> &PipelineState {
        &self.state
    }

    /// Continues from the state of a pipeline with the same settings. From one with another number
    /// of environments only the statistics are taken, and [`start`](Self::start) must follow.
    pub fn restore(&mut self, saved: PipelineState) -> Result<()> {
        let PipelineState { preparer, obs, monitor, reward_scaler, pending } = saved;
        let n_envs = self.n_envs();
        let own = &self.state;
        own.preparer.raw_layout().check_same(preparer.raw_layout(), "saved observations")?;
        own.preparer.layout().check_same(obs.layout(), "saved observations")?;
        let consistent = monitor.n_envs() == obs.rows()
            && reward_scaler.is_some() == own.reward_scaler.is_some()
            && reward_scaler.iter().all(|scaler| scaler.returns.len() == obs.rows())
            && pending
                .iter()
                .all(|pending| pending.columns.len() == preparer.frame_layout().widths().floats)
            && preparer.normalizer().is_some() == own.preparer.normalizer().is_some();
        if !consistent {
            return Err(Error::State("it was saved with other settings".into()));
        }

        self.set_preparer(&preparer)?;
        let own = &mut self.state;
        (own.reward_scaler, own.pending) = (reward_scaler, pending);
        if obs.rows() == n_envs {
            own.obs.copy_rows(0, &obs, 0..n_envs);
            own.monitor = monitor;
        } else if let Some(scaler) = &mut own.reward_scaler {
            scaler.returns = vec![0.0; n_envs];
        }
        Ok(())
    }
}

#[inline]
fn encode(preparer: &Preparer, raw: &Batch, env: usize, frames: &mut Batch) -> Result<()> {
    preparer
        .encode(raw.row(env), frames.row_mut(env))
        .map_err(|cause| Error::Observation { env, cause })
}
