use tolman_buffers::ReplayBuffer;
use tolman_env::{Episode, VecEnv};
use tolman_policy::Policy;

use crate::episodes::EpisodeLog;
use crate::{Play, Result, check};

/// How to evaluate a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many episodes to run.
    pub episodes: usize,
    /// The source of their randomness. They never repeat those of training with the same seed.
    pub seed: u64,
    /// Whether to take the most likely actions, not random ones.
    pub deterministic: bool,
}

impl Evaluation {
    /// This many episodes with the most likely actions, from seed 0.
    pub fn new(episodes: usize) -> Self {
        Self { episodes, seed: 0, deterministic: true }
    }
}

/// The episodes of an evaluation, with raw rewards. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    episodes: Vec<Episode>,
    successes: Vec<f64>,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

impl Scores {
    /// The episodes, in the order they ended.
    pub fn episodes(&self) -> &[Episode] {
        &self.episodes
    }

    /// The mean of their returns.
    pub fn mean_return(&self) -> f64 {
        mean(self.episodes.iter().map(|episode| episode.total_reward))
    }

    /// The population standard deviation of their returns.
    pub fn std_return(&self) -> f64 {
        let centre = self.mean_return();
        mean(self.episodes.iter().map(|episode| (episode.total_reward - centre).powi(2))).sqrt()
    }

    /// The mean of their lengths.
    pub fn mean_length(&self) -> f64 {
        mean(self.episodes.iter().map(|episode| episode.length as f64))
    }

    /// The mean of `is_success`, if the environment reports it.
    pub fn success_rate(&self) -> Option<f64> {
        (!self.successes.is_empty()).then(|| mean(self.successes.iter().copied()))
    }
}

/// Runs a policy for exactly the episodes asked for. The environments' episodes must end.
///
/// Each environment has a fixed share of the episodes, so short ones are not favoured.
pub fn evaluate(policy: &Policy, envs: &mut dyn VecEnv, evaluation: &Evaluation) -> Result<Scores> {
    Ok(score(policy, envs, evaluation, 0)?.0)
}

/// The same, and also returns those episodes in an episodic buffer.
pub fn evaluate_and_store(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    evaluation: &Evaluation,
) -> Result<(Scores, ReplayBuffer)> {
    let (scores, log) = score(policy, envs, evaluation, usize::MAX)?;
    Ok((scores, log.to_buffer()?))
}

fn score(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    evaluation: &Evaluation,
    keep: usize,
) -> Result<(Scores, EpisodeLog)> {
    check::count("episodes", evaluation.episodes as u64)?;
    let (n_envs, episodes) = (envs.n_envs(), evaluation.episodes);
    let mut log = EpisodeLog::new(keep, envs.observation_layout(), envs.action_layout(), n_envs);
    let mut play = Play::start(policy, envs, evaluation.seed, evaluation.deterministic)?;
    log.start(&play.latest_step().obs)?;

    let share = |env| episodes / n_envs + usize::from(env < episodes % n_envs);
    let mut wanted: Vec<usize> = (0..n_envs).map(share).collect();
    let mut scores = Scores { episodes: Vec::new(), successes: Vec::new() };
    while scores.episodes.len() < episodes {
        play.step()?;
        let step = play.latest_step();
        log.record(play.actions(), step, |env| wanted[env] > 0)?;
        for episode in play.finished_episodes() {
            if wanted[episode.env] > 0 && !episode.unscored {
                wanted[episode.env] -= 1;
                scores.episodes.push(*episode);
                let info = step.infos[episode.env].iter();
                scores
                    .successes
                    .extend(info.filter(|(name, _)| *name == "is_success").map(|(_, x)| x));
            }
        }
    }
    Ok((scores, log))
}
