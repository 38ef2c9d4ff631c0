//! A trial as one episode.

use std::iter::repeat_n;

use serde_bytes::ByteBuf;
use tolman_spaces::{Batch, Layout, Rng, Space, Value, ValueMut};

use crate::extended::Extended;
use crate::{Env, EnvResult, Info, Picture, Result, Step, decode_state, encode_state};

const LAST_ACTION: &str = "last_action";
const LAST_REWARD: &str = "last_reward";
const EPISODE_ENDED: &str = "episode_ended";

/// Joins each trial into one episode, so that a recurrent policy's memory lasts for the trial and
/// can learn the task: RL² (Duan and others, 2016).
///
/// It wraps [`Trials`](crate::Trials), or any environment that sets [`Info::trial`]. The
/// observation is a Dict: the fields of the task's own if that is a Dict, and otherwise all of it
/// as `observation`, beside these Boxes, which are zeros at a trial's start.
///
/// | Key | Value |
/// |---|---|
/// | `last_action` | The latest action, with choices one-hot and other numbers as they were given |
/// | `last_reward` | Its reward |
/// | `episode_ended` | 1 if it ended an episode. Unless that was the trial's last, the task's fields show the start of the next |
///
/// The joined episode terminates, and reports the numbers of the trial's last episode. It has no
/// [`goal`](Env::goal), since hindsight could not change the rewards that were observed.
#[derive(Clone, Debug)]
pub struct Rl2<E> {
    env: E,
    obs: Extended,
    /// A copy of the latest action, which so has a known layout.
    action: Batch,
    /// The return and length of the open inner episode.
    open: (f64, u64),
    /// The sums of what logs would report for the trial's ended episodes.
    scored: (f64, u64),
    /// Reused, so that steps do not allocate.
    scratch: Info,
}

impl<E: Env> Rl2<E> {
    /// The observations must have none of the keys that this adds.
    pub fn new(env: E) -> Result<Self> {
        let actions = Layout::new(&env.action_space())?;
        let added = [
            (LAST_ACTION, flat_space(&actions)),
            (LAST_REWARD, Space::unbounded(&[1])),
            (EPISODE_ENDED, Space::uniform_box(&[1], 0.0, 1.0)),
        ];
        let obs = Extended::new("an Rl2", &Layout::new(&env.observation_space())?, added)?;
        let action = Batch::new(&actions, 1);
        Ok(Self { env, obs, action, open: (0.0, 0), scored: (0.0, 0), scratch: Info::default() })
    }

    /// Scores the inner episode that ended, and returns whether it was the trial's last.
    fn end_episode(&mut self) -> EnvResult<bool> {
        self.scratch.clear();
        self.env.info(&mut self.scratch);
        let place = self.scratch.trial.ok_or(
            "an Rl2 needs an environment that sets `info.trial`, but an episode ended without it: \
             wrap a `TaskFamily` in `Trials`, with any `TimeLimit` inside",
        )?;
        let open = std::mem::take(&mut self.open);
        if !self.scratch.unscored {
            self.scored = add(self.scored, self.scratch.totals.unwrap_or(open));
        }
        Ok(place.is_last())
    }

    /// Writes all but the last action.
    fn observe(&self, reward: f64, ended: bool, mut obs: ValueMut<'_>) -> EnvResult {
        self.obs.copy_to(&mut obs)?;
        obs.field(LAST_REWARD)?.set(&[reward as f32])?;
        Ok(obs.field(EPISODE_ENDED)?.set(&[f32::from(ended)])?)
    }
}

fn add(totals: (f64, u64), (reward, length): (f64, u64)) -> (f64, u64) {
    (totals.0 + reward, totals.1.saturating_add(length))
}

/// Boxes lose their bounds, which may exclude zero, and which a raw action may pass.
fn flat_space(actions: &Layout) -> Space {
    let bounds = actions.leaves().iter().flat_map(|leaf| match leaf.space {
        Space::Box(_) => repeat_n((f32::NEG_INFINITY, f32::INFINITY), leaf.features),
        _ => repeat_n((0.0, 1.0), leaf.features),
    });
    let (low, high): (Vec<_>, Vec<_>) = bounds.unzip();
    Space::vector(&low, &high)
}

/// Like [`Value::flatten`], which allocates. An unknown choice, if the task takes it, is all zeros.
fn flatten(action: Value<'_>, out: &mut [f32]) {
    let mut out = out.iter_mut();
    for (leaf, index) in action.layout().elements() {
        let value = action.element(leaf, index);
        match leaf.choices(index) {
            Some((start, count)) => (start..)
                .zip(out.by_ref().take(count))
                .for_each(|(choice, x)| *x = (choice as f64 == value).into()),
            None => out.by_ref().take(1).for_each(|x| *x = value as f32),
        }
    }
}

impl<E: Env> Env for Rl2<E> {
    fn observation_space(&self) -> Space {
        self.obs.space()
    }

    fn action_space(&self) -> Space {
        self.env.action_space()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        (self.open, self.scored) = ((0.0, 0), (0.0, 0));
        self.env.reset(rng, self.obs.inner())?;
        obs.field(LAST_ACTION)?.get_mut::<f32>()?.fill(0.0);
        self.observe(0.0, false, obs)
    }

    fn step(&mut self, action: Value<'_>, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        self.action.row_mut(0).copy_from(action)?;
        let Step { reward, ending } = self.env.step(action, rng, self.obs.inner())?;
        self.open = add(self.open, (reward, 1));
        let ended = ending.is_some();
        let is_over = ended && self.end_episode()?;
        if ended && !is_over {
            self.env.reset(rng, self.obs.inner())?;
        }
        flatten(self.action.row(0), obs.field(LAST_ACTION)?.get_mut()?);
        self.observe(reward, ended, obs)?;
        Ok(Step::new(reward).terminated_if(is_over))
    }

    fn info(&self, info: &mut Info) {
        self.env.info(info);
        info.trial = None;
        // Totals that the task set are for its last episode alone.
        info.totals = info.totals.map(|_| add(self.scored, self.open));
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        self.env.render()
    }

    fn has_time_limit(&self) -> bool {
        self.env.has_time_limit()
    }

    fn frames_per_second(&self) -> f64 {
        self.env.frames_per_second()
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        match self.env.save_state()? {
            Some(inner) => encode_state(&(self.open, self.scored, ByteBuf::from(inner))),
            None => Ok(None),
        }
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (open, scored, inner): ((f64, u64), (f64, u64), ByteBuf) = decode_state(state)?;
        if let Some(bad) = [open.0, scored.0].into_iter().find(|total| !total.is_finite()) {
            return Err(format!("the state has the return {bad}").into());
        }
        self.env.load_state(&inner)?;
        (self.open, self.scored) = (open, scored);
        Ok(())
    }
}
