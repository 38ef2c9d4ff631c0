//! Playing an episode into a GIF.

use std::path::Path;

use tolman_env::{Picture, VecEnv};
use tolman_policy::Policy;
use tolman_train::Play;
use tolman_train::games::{Games, Player, Seat};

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
    /// The frames in the file: one before each step, or fewer above 50 steps a second, and
    /// for several agents one at the end.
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
    let policy = tolman_train::fit_policy(policy, envs)?;
    if envs.n_envs() != 1 {
        let count = envs.n_envs();
        return Err(Error::Setting(format!("a recording needs one environment, not {count}")));
    }
    film(path.as_ref(), envs.frames_per_second(), options, |film| {
        let mut play = Play::start(&policy, envs, options.seed, options.deterministic)?;
        for _ in 0..options.max_steps {
            let picture = film.wants_frame().then(|| play.envs().render(0)).transpose()?;
            play.step()?;
            if play.latest_step().filler[0] {
                continue;
            }
            picture.into_iter().try_for_each(|picture| film.push(picture))?;
            let recorded = &mut film.recorded;
            recorded.steps += 1;
            recorded.total_reward += play.latest_step().rewards[0];
            if let Some(episode) = play.finished_episodes().iter().find(|episode| !episode.unscored)
            {
                (recorded.total_reward, recorded.cut) = (episode.total_reward, false);
                break;
            }
        }
        Ok(())
    })
}

/// The same for the first of some games of several agents, with the `players` in these `seats`. The last
/// frame shows how the game ended, and the return is that of the first agent.
pub fn record_game(
    games: &mut Games,
    (players, seats): (&[Player], &[Seat]),
    options: &RecordOptions,
    path: impl AsRef<Path>,
) -> Result<Recorded> {
    film(path.as_ref(), games.env(0).frames_per_second(), options, |film| {
        let picture = |games: &Games| games.env(0).render().map_err(tolman_train::Error::Other);
        games.seed(options.seed);
        games.begin(0, seats, 0)?;
        while !games.is_over(0) && film.recorded.steps < options.max_steps {
            if film.wants_frame() {
                film.push(picture(games)?)?;
            }
            games.step(&[0], players)?;
            film.recorded.steps += 1;
        }
        film.recorded.total_reward = games.returns(0)[0].unwrap_or(0.0);
        film.recorded.cut = !games.is_over(0);
        film.push(picture(games)?)
    })
}

/// A recording that is being made.
struct Film {
    gif: GifEncoder<Vec<u8>>,
    /// A fast environment keeps its rate by showing only one of this many steps.
    stride: u64,
    recorded: Recorded,
}

impl Film {
    fn wants_frame(&self) -> bool {
        self.recorded.steps.is_multiple_of(self.stride)
    }

    fn push(&mut self, picture: Option<Picture>) -> Result<()> {
        self.recorded.frames += 1;
        self.gif.push(picture.ok_or(Error::NoPicture)?)
    }
}

/// Writes what `play` films, at `rate` steps a second.
fn film(
    path: &Path,
    rate: f64,
    options: &RecordOptions,
    play: impl FnOnce(&mut Film) -> Result<()>,
) -> Result<Recorded> {
    output::extension(path, &["gif"])?;
    if options.max_steps == 0 {
        return Err(Error::Setting("max_steps is 0, but must be at least 1".into()));
    }
    let stride = ((rate / MAX_FRAMES_PER_SECOND).ceil() as u64).max(1);
    let mut film = Film {
        gif: GifEncoder::new(Vec::new(), rate / stride as f64)?,
        stride,
        recorded: Recorded { steps: 0, frames: 0, total_reward: 0.0, cut: true },
    };
    play(&mut film)?;
    let Film { mut gif, recorded, .. } = film;
    gif.pause(PAUSE_SECONDS);
    tolman_store::write_bytes(path, &gif.finish()?)?;
    Ok(recorded)
}
