use serde::{Deserialize, Serialize};

use crate::VecStep;

/// The totals of one episode, with rewards as the environment gave them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    /// The index of its environment.
    pub env: usize,
    /// The sum of its rewards.
    pub total_reward: f64,
    /// Its number of steps.
    pub length: u64,
    /// Whether logs and evaluations [leave it out](crate::Info::set_unscored).
    #[serde(skip)]
    pub unscored: bool,
}

/// Adds up the episodes of a vector of environments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Monitor {
    open: Vec<Episode>,
    #[serde(skip)]
    finished: Vec<Episode>,
}

impl Monitor {
    /// A monitor at the start of every environment's episode.
    pub fn new(n_envs: usize) -> Self {
        let open = (0..n_envs).map(|env| Episode { env, ..Episode::default() }).collect();
        Self { open, finished: Vec::with_capacity(n_envs) }
    }

    /// Counts a step, and returns the episodes that it finished.
    ///
    /// Panics if the step has fewer rows than there are environments.
    pub fn record(&mut self, step: &VecStep) -> &[Episode] {
        self.finished.clear();
        for (env, episode) in self.open.iter_mut().enumerate().filter(|(env, _)| !step.filler[*env])
        {
            episode.total_reward += step.rewards[env];
            episode.length = episode.length.saturating_add(1);
            if step.endings[env].is_some() {
                let info = &step.infos[env];
                let (total_reward, length) =
                    info.totals.unwrap_or((episode.total_reward, episode.length));
                self.finished.push(Episode { env, total_reward, length, unscored: info.unscored });
                *episode = Episode { env, ..Episode::default() };
            }
        }
        &self.finished
    }

    /// The episodes that the latest step finished.
    pub fn finished(&self) -> &[Episode] {
        &self.finished
    }

    /// What an environment's open episode has come to so far.
    pub(crate) fn open(&self, env: usize) -> Episode {
        self.open[env]
    }

    /// Drops the open episodes of these environments.
    pub(crate) fn restart(&mut self, envs: &[usize]) {
        self.finished.clear();
        envs.iter().for_each(|&env| self.open[env] = Episode { env, ..Episode::default() });
    }

    pub(crate) fn n_envs(&self) -> usize {
        self.open.len()
    }
}
