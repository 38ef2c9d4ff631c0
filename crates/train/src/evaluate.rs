use std::collections::BTreeMap;

use tolman_buffers::ReplayBuffer;
use tolman_env::{AFTER, BEFORE, Episode, VecEnv};
use tolman_policy::Policy;

use tolman_spaces::{Rng, Stream};

use crate::agent::SUCCESS;
use crate::episodes::EpisodeLog;
use crate::{Agent, Play, Result, check};

/// The steps after which an episode is cut, where nothing says that it will ever end.
const ENDLESS: u64 = 10_000;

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
    /// The steps after which an episode is cut. Without it, episodes with a time limit run to their
    /// end. Others are cut after 10,000 steps, or twice the longest of [training](Self::of).
    pub max_steps: Option<u64>,
    longest_in_training: u64,
}

impl Evaluation {
    /// This many episodes with the most likely actions, from seed 0.
    pub fn new(episodes: usize) -> Self {
        Self { episodes, seed: 0, deterministic: true, max_steps: None, longest_in_training: 0 }
    }

    /// The same for an agent's policy, allowing for episodes as long as its recent ones.
    #[must_use]
    pub fn of(self, agent: &Agent) -> Self {
        let longest = agent.recent_episodes().map(|(_, length)| length).max();
        Self { longest_in_training: longest.unwrap_or(0), ..self }
    }

    /// The steps after which an episode with no time limit is cut.
    pub fn cut_after(longest_in_training: u64) -> u64 {
        ENDLESS.max(longest_in_training.saturating_mul(2))
    }

    /// How many of its episodes each environment plays.
    pub(crate) fn shares(&self, n_envs: usize) -> Vec<usize> {
        let share = |env| self.episodes / n_envs + usize::from(env < self.episodes % n_envs);
        (0..n_envs).map(share).collect()
    }

    pub(crate) fn step_limit(&self, has_time_limit: bool) -> u64 {
        self.max_steps.unwrap_or(match has_time_limit {
            true => u64::MAX,
            false => Self::cut_after(self.longest_in_training),
        })
    }
}

/// The episodes of an evaluation, with raw rewards. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    pub(crate) episodes: Vec<Episode>,
    pub(crate) successes: Vec<f64>,
    pub(crate) cut: usize,
    adaptation: BTreeMap<String, Vec<f64>>,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

impl Scores {
    pub(crate) fn empty() -> Self {
        Self { episodes: Vec::new(), successes: Vec::new(), cut: 0, adaptation: BTreeMap::new() }
    }

    pub(crate) fn count(&mut self, name: String, value: f64) {
        self.adaptation.entry(name).or_default().push(value);
    }

    /// In a family of tasks, the means over the trials' first episodes and over their last:
    /// `before/reward`, `after/reward`, and the same for any `success_rate`.
    pub fn adaptation(&self) -> impl Iterator<Item = (&str, f64)> {
        let all = self.adaptation.iter().rev();
        all.map(|(name, values)| (name.as_str(), mean(values.iter().copied())))
    }

    /// The episodes, in the order they ended.
    pub fn episodes(&self) -> &[Episode] {
        &self.episodes
    }

    /// How many of them had not ended, and were [cut](Evaluation::max_steps).
    pub fn cut_episodes(&self) -> usize {
        self.cut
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

/// Runs a policy for exactly the episodes asked for.
///
/// Each environment has a fixed share of the episodes, so short ones are not favoured.
pub fn evaluate(policy: &Policy, envs: &mut dyn VecEnv, evaluation: &Evaluation) -> Result<Scores> {
    Ok(score(policy, envs, evaluation, 0, &|| false)?.0)
}

/// The same, but gives up as soon as `gives_up` holds.
pub(crate) fn evaluate_unless(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    evaluation: &Evaluation,
    gives_up: &dyn Fn() -> bool,
) -> Result<Option<Scores>> {
    let (scores, _) = score(policy, envs, evaluation, 0, gives_up)?;
    Ok(Some(scores).filter(|scores| scores.episodes.len() == evaluation.episodes))
}

/// The same, and also returns those episodes in an episodic buffer.
pub fn evaluate_and_store(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    evaluation: &Evaluation,
) -> Result<(Scores, ReplayBuffer)> {
    let (scores, log) = score(policy, envs, evaluation, usize::MAX, &|| false)?;
    Ok((scores, log.to_buffer()?))
}

fn score(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    evaluation: &Evaluation,
    keep: usize,
    gives_up: &dyn Fn() -> bool,
) -> Result<(Scores, EpisodeLog)> {
    let n_envs = envs.n_envs();
    let episodes = evaluation.episodes;
    let limit = evaluation.step_limit(envs.has_time_limit());
    check::count("episodes", episodes as u64)?;
    check::count("max_steps", limit)?;
    let mut log = EpisodeLog::new(keep, envs.observation_layout(), envs.action_layout(), n_envs);
    let mut wanted = evaluation.shares(n_envs);
    let mut scores = Scores::empty();

    // A vector resets only as a whole, so an environment that was cut waits for the next round.
    let mut seed = evaluation.seed;
    while scores.episodes.len() < episodes && !gives_up() {
        let mut play = Play::start(policy, envs, seed, evaluation.deterministic)?;
        log.start(&play.latest_step().obs)?;
        // The steps of each environment's episode so far, if it is one that counts.
        let mut ages: Vec<_> = wanted.iter().map(|&wanted| (wanted > 0).then_some(0)).collect();
        while ages.iter().any(Option::is_some) && !gives_up() {
            play.step()?;
            let step = play.latest_step();
            log.record(play.actions(), step, |env| ages[env].is_some())?;
            for env in (0..n_envs).filter(|&env| !step.filler[env]) {
                ages[env] = ages[env].map(|age| age + 1);
            }
            for episode in play.finished_episodes().iter().filter(|episode| !episode.unscored) {
                let env = episode.env;
                if ages[env].is_some() {
                    wanted[env] -= 1;
                    ages[env] = (wanted[env] > 0).then_some(0);
                    scores.episodes.push(*episode);
                    for (name, value) in step.infos[env].iter() {
                        if name == SUCCESS {
                            scores.successes.push(value);
                        } else if [BEFORE, AFTER].iter().any(|phase| name.starts_with(phase)) {
                            scores.count(name.into(), value);
                        }
                    }
                }
            }
            for (env, age) in ages.iter_mut().enumerate() {
                if age.take_if(|age| *age >= limit).is_some() {
                    wanted[env] -= 1;
                    scores.episodes.push(play.open_episode(env));
                    scores.cut += 1;
                    log.cut(env);
                }
            }
        }
        seed = Rng::stream(seed, Stream::Restarts, 0).next_u64();
    }
    Ok((scores, log))
}
