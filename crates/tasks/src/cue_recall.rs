use tolman_env::{
    Env, EnvResult, Info, Picture, Rng, Space, Step, Value, ValueMut, decode_state, encode_state,
};

use crate::action::choice;
use crate::pictures;

/// See a cue, wait, and name it when asked.
///
/// The observation has an entry for each cue, and a last one for the question. An episode shows
/// the cue one-hot, then `delay` observations of zeros, then the question, so it lasts `delay + 2`
/// steps. The action after the question earns 1 if it is the cue, and terminates. Earlier actions
/// do nothing. Without memory, the mean return is 1 / `cues`.
#[derive(Clone, Debug)]
pub struct CueRecall {
    cues: usize,
    delay: u32,
    cue: usize,
    elapsed: u64,
    /// The latest action, only for pictures and the log.
    chosen: Option<usize>,
}

impl CueRecall {
    /// One of `cues` cues, and at least two, must be remembered over `delay` blank observations.
    pub fn new(cues: usize, delay: u32) -> Self {
        Self { cues: cues.max(2), delay, cue: 0, elapsed: 0, chosen: None }
    }

    /// The number of steps before the question shows.
    fn asks_at(&self) -> u64 {
        u64::from(self.delay) + 1
    }

    fn is_over(&self) -> bool {
        self.elapsed > self.asks_at()
    }

    fn is_success(&self) -> bool {
        self.elapsed == self.asks_at() + 1 && self.chosen == Some(self.cue)
    }

    fn observe(&self, mut obs: ValueMut<'_>) -> EnvResult {
        let entries = obs.get_mut::<f32>()?;
        let count = self.cues + 1;
        if entries.len() != count {
            return Err(
                format!("the observation has {} entries, not {count}", entries.len()).into()
            );
        }
        entries.fill(0.0);
        entries[self.cue] = (self.elapsed == 0).into();
        entries[self.cues] = (self.elapsed == self.asks_at()).into();
        Ok(())
    }
}

impl Env for CueRecall {
    fn observation_space(&self) -> Space {
        Space::uniform_box(&[self.cues + 1], 0.0, 1.0)
    }

    fn action_space(&self) -> Space {
        Space::discrete(self.cues)
    }

    fn reset(&mut self, rng: &mut Rng, obs: ValueMut<'_>) -> EnvResult {
        (self.cue, self.elapsed, self.chosen) = (rng.below(self.cues), 0, None);
        self.observe(obs)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, obs: ValueMut<'_>) -> EnvResult<Step> {
        self.chosen = Some(choice(action, self.cues)?);
        self.elapsed += 1;
        self.observe(obs)?;
        Ok(Step::new(self.is_success().into()).terminated_if(self.is_over()))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", self.is_success().into());
    }

    fn render(&self) -> EnvResult<Option<Picture>> {
        let waited = self.elapsed as f64 / self.asks_at() as f64;
        pictures::cue_recall::draw(self.cues, self.cue, waited, self.chosen)
    }

    fn frames_per_second(&self) -> f64 {
        2.0
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(self.cues, self.delay, self.cue, self.elapsed))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (cues, delay, cue, elapsed) = decode_state(state)?;
        if (cues, delay) != (self.cues, self.delay) {
            return Err(format!(
                "the state is for {cues} cues and a delay of {delay}, not {} and {}",
                self.cues, self.delay
            )
            .into());
        }
        if cue >= cues || elapsed > self.asks_at() + 1 {
            return Err(format!("no episode has the cue {cue} at step {elapsed}").into());
        }
        (self.cue, self.elapsed, self.chosen) = (cue, elapsed, None);
        Ok(())
    }
}
