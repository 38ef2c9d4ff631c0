//! Changing an agent between steps. A change that is refused leaves it as it was.

use std::sync::Arc;

use tolman_buffers::ReplayBuffer;
use tolman_env::Normalize;
use tolman_kernels::Helper;
use tolman_policy::CHECKPOINT_FORMAT;
use tolman_spaces::Goal;
use tolman_spaces::transform::RunningMoments;
use tolman_store::Reader;

use super::weights::check_moments;
use super::{Agent, Inheritance, Phase, check_common, new_learner, normalize_for};
use crate::{Algorithm, Error, Interrupt, Result, check};

impl Agent {
    /// Goes on with other settings of the same algorithm and networks, and of normalisation.
    /// A part-filled rollout is dropped if its length changes, but recurrent memory goes on.
    pub fn reconfigure<A: Algorithm>(&mut self, algorithm: &A, normalize: Normalize) -> Result<()> {
        self.expect_whole()?;
        check_common(algorithm)?;
        let mut pipeline = self.pipeline.clone();
        pipeline.set_normalize(&normalize_for(normalize, algorithm, self.observation_layout()))?;
        let encoded = tolman_store::encode_value(algorithm)?;
        if encoded != self.algorithm {
            self.replace_learner(algorithm)?;
            self.history.set_window(algorithm.stats_window_size());
        }
        (self.algo, self.algorithm, self.gamma) = (algorithm.name(), encoded, algorithm.gamma());
        (self.pipeline, self.settings.normalize) = (pipeline, normalize);
        Ok(())
    }

    fn replace_learner<A: Algorithm>(&mut self, algorithm: &A) -> Result<()> {
        let mut learner = new_learner(
            algorithm,
            &self.pipeline,
            self.action_layout(),
            (self.seed, self.device()),
            Inheritance { most_weights: None, replay_buffer: self.replay_buffer().is_some() },
        )?;
        let state =
            tolman_store::save_to_bytes(CHECKPOINT_FORMAT, |file| self.learner.write(file))?;
        let networks = [self.learner.network(), learner.network()];
        let [old, new] = networks.each_ref().map(|network| network.spec());
        let fits = A::NAMES.contains(&self.algo)
            && old.graph == new.graph
            && old.head.sde() == new.head.sde()
            && networks[0].distribution() == networks[1].distribution()
            && learner.read(&mut Reader::from_bytes(&state)?).is_ok();
        if !fits {
            return Err(Error::Setting(
                "these settings need other networks than the model has".into(),
            ));
        }
        learner.set_goal(self.goal.clone())?;
        self.data.iter().try_for_each(|data| learner.set_data(data))?;
        if let Some(buffer) = self.learner.replay_buffer_mut() {
            learner.swap_replay_buffer(buffer)?;
        }
        learner.hold_updates(self.holds_updates);
        self.learner = learner;
        if self.phase == Phase::Acted {
            self.phase = Phase::Ready;
        }
        self.set_goal(self.goal.clone())
    }

    /// Replaces the running statistics, in the order of [`Pipeline::moments_mut`](tolman_env::Pipeline::moments_mut).
    pub fn set_moments(&mut self, moments: &[RunningMoments]) -> Result<()> {
        let needed = self.pipeline.moments_mut().count();
        check::that(
            moments.len() == needed,
            "the number of running statistics",
            moments.len(),
            &needed.to_string(),
        )?;
        moments.iter().try_for_each(check_moments)?;
        self.pipeline.moments_mut().zip(moments).for_each(|(own, given)| *own = *given);
        Ok(())
    }

    /// Stops the running statistics from moving, or lets them move again. Checkpoints do not keep this.
    pub fn set_moments_frozen(&mut self, frozen: bool) {
        self.pipeline.set_frozen(frozen);
    }

    /// The replay buffer of an off-policy algorithm, to add to or draw from.
    pub fn replay_buffer_mut(&mut self) -> Option<&mut ReplayBuffer> {
        self.learner.replay_buffer_mut()
    }

    /// Replaces the stored transitions with another buffer's. The agent's own settings stay.
    pub fn set_replay_buffer(&mut self, mut buffer: ReplayBuffer) -> Result<()> {
        self.learner.swap_replay_buffer(&mut buffer)?;
        self.set_goal(self.goal.clone())
    }

    /// Gives it the rules of a goal-conditioned task, which hindsight replay needs and a
    /// checkpoint cannot hold. A [`Trainer`](crate::Trainer) takes them from its environments.
    pub fn set_goal(&mut self, goal: Option<Arc<dyn Goal>>) -> Result<()> {
        self.learner.set_goal(goal.clone())?;
        self.goal = goal;
        Ok(())
    }

    /// Changes the run's length. Schedules follow the new one, and the log's rate starts anew.
    pub fn set_total_steps(&mut self, steps: u64) -> Result<()> {
        check::count("steps", steps)?;
        (self.settings.steps, self.history.clock.total_steps) = (steps, steps);
        self.logs.stop_clock();
        Ok(())
    }

    /// Counts on from these steps, episodes and updates, as for a model that has learned elsewhere.
    /// `epsilon` is how often a policy of action values explores until the next step.
    pub fn set_past(&mut self, [steps, episodes, updates]: [u64; 3], epsilon: f32) -> Result<()> {
        check::fraction("exploration_rate", epsilon.into())?;
        let mut history = self.history.clone();
        (history.clock.steps, history.clock.episodes, history.clock.updates) =
            (steps, episodes, updates);
        check::that(
            history.is_sound(),
            "the count of steps, episodes or updates",
            steps.max(episodes).max(updates),
            "below 2⁶²",
        )?;
        self.history = history;
        self.learner.set_epsilon(epsilon);
        Ok(())
    }

    /// Says whether an on-policy update waits when its [rollout](Self::rollout_mut) is full, until
    /// the next step is asked for. Checkpoints do not keep this.
    pub fn hold_updates(&mut self, holds: bool) {
        self.holds_updates = holds;
        self.learner.hold_updates(holds);
    }

    /// Counts steps and episodes from 0 again, so that schedules and warm-up start over.
    pub fn set_clock_back(&mut self) {
        self.history.set_back();
        self.logs.stop_clock();
    }

    /// Replaces what the logged means of recent episodes cover: the return and length of each, and
    /// `is_success` of those that have it.
    pub fn set_recent_episodes(&mut self, episodes: &[(f64, u64)], successes: &[f64]) {
        self.history.set_recent(episodes, successes);
    }

    /// Starts the agent's random streams anew, and those of environments at their next restart.
    pub fn reseed(&mut self, seed: u64) {
        (self.seed, self.settings.seed) = (seed, Some(seed));
        self.learner.reseed(seed);
    }

    /// Changes how many of the latest episodes it keeps.
    pub fn set_store_episodes(&mut self, count: usize) {
        self.settings.store_episodes = count;
        self.episodes.set_keep(count);
    }

    /// Lets the learner keep up to this many threads busy, where that helps. The default is 1, and
    /// no result depends on it.
    pub fn set_threads(&mut self, threads: usize) -> Result<()> {
        check::count("threads", threads as u64)?;
        self.for_acting = Helper::new(threads);
        self.for_updates = Helper::new(threads);
        Ok(())
    }

    /// Lets something end a long update early.
    pub fn set_interrupt(&mut self, interrupt: Interrupt) {
        self.interrupt = interrupt;
    }

    /// Sets a note that is saved with every policy and checkpoint, as in [`Settings::labels`](crate::Settings::labels).
    pub fn set_label(&mut self, name: &str, text: &str) {
        self.settings.labels.insert(name.into(), text.into());
    }
}
