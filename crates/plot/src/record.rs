//! Playing an episode into a GIF.

use std::io::Write;
use std::path::Path;

use tolman_env::VecEnv;
use tolman_policy::Policy;
use tolman_train::Play;

use crate::animation::{GifEncoder, MAX_FRAMES_PER_SECOND};
use crate::{Error, Result, output};

/// How long the last frame stays, so that a viewer sees where the loop begins again.
const PAUSE_SECONDS: f64 = 1.0;

/// How to record an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordOptions {
    /// The source of its randomness. The episode is the first of an evaluation with this seed.
    pub seed: u64,
    /// Whether to take the most likely actions, not random ones.
    pub deterministic: bool,
    /// The number of steps after which an episode that has not ended is cut.
    pub max_steps: u64,
}

impl Default for RecordOptions {
    /// Seed 0, the most likely actions, and at most 5,000 steps.
    fn default() -> Self {
        Self { seed: 0, deterministic: true, max_steps: 5_000 }
    }
}

/// What a recording shows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recorded {
    /// The steps that were taken.
    pub steps: u64,
    /// The frames in the file: one before each step, or fewer above 50 steps a second.
    pub frames: u64,
    /// The return, from raw rewards.
    pub total_reward: f64,
    /// Whether the episode was still going on after [`RecordOptions::max_steps`].
    pub cut: bool,
}

/// Plays one episode in a vector of one environment, and writes it to `path` as a GIF that loops.
///
/// If anything fails, `path` is left as it was.
pub fn record(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    options: &RecordOptions,
    path: impl AsRef<Path>,
) -> Result<Recorded> {
    let path = path.as_ref();
    let policy = tolman_train::fit_policy(policy, envs)?;
    output::extension(path, &["gif"])?;
    if envs.n_envs() != 1 {
        let count = envs.n_envs();
        return Err(Error::Setting(format!("a recording needs one environment, not {count}")));
    }
    if options.max_steps == 0 {
        return Err(Error::Setting("max_steps is 0, but must be at least 1".into()));
    }
    let mut recorded = Recorded { steps: 0, frames: 0, total_reward: 0.0, cut: true };
    let mut bytes = Vec::new();
    play(&policy, envs, options, &mut bytes, &mut recorded)?;
    tolman_store::write_bytes(path, &bytes)?;
    Ok(recorded)
}

fn play(
    policy: &Policy,
    envs: &mut dyn VecEnv,
    options: &RecordOptions,
    out: &mut dyn Write,
    recorded: &mut Recorded,
) -> Result<()> {
    // A fast environment keeps its rate by showing only some of its steps.
    let rate = envs.frames_per_second();
    let stride = ((rate / MAX_FRAMES_PER_SECOND).ceil() as u64).max(1);
    let mut gif = GifEncoder::new(out, rate / stride as f64)?;

    let mut play = Play::start(policy, envs, options.seed, options.deterministic)?;
    for _ in 0..options.max_steps {
        let picture = match recorded.steps.is_multiple_of(stride) {
            true => Some(play.envs().render(0)?.ok_or(Error::NoPicture)?),
            false => None,
        };
        play.step()?;
        if play.latest_step().filler[0] {
            continue;
        }
        if let Some(picture) = picture {
            gif.push(picture)?;
            recorded.frames += 1;
        }
        recorded.steps += 1;
        recorded.total_reward += play.latest_step().rewards[0];
        if let Some(episode) = play.finished_episodes().iter().find(|episode| !episode.unscored) {
            (recorded.total_reward, recorded.cut) = (episode.total_reward, false);
            break;
        }
    }
    gif.pause(PAUSE_SECONDS);
    gif.finish().map(drop)
}
