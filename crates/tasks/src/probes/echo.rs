use tolman_env::spaces::Leaf;
use tolman_env::{
    Batch, Env, EnvResult, Info, Layout, Rng, Space, Step, Value, ValueMut, decode_state,
    encode_state,
};

use crate::Error;

// The rows of `Echo::values`.
const TARGET: usize = 0;
const ANSWER: usize = 1;

/// Tests a policy on any bounded space: the observation is a random sample of it, and the best
/// action repeats that sample. The only step terminates.
///
/// The reward is a mean over all elements. A discrete or binary one scores 1 if it is right and
/// otherwise 0. One of a Box scores 1 − |difference| / (high − low), or 1 if its bounds are equal.
/// So the best return is 1, and under the best policy V = 1.
///
/// An action outside the space is an error. `is_success` reports a reward above 0.9.
#[derive(Clone, Debug)]
pub struct Echo {
    values: Batch,
    reward: f64,
}

impl Echo {
    /// The probe, with `space` for both observations and actions. Its bounds must be finite.
    pub fn new(space: Space) -> Result<Self, Error> {
        let layout = Layout::new(&space)?;
        if !layout.leaves().iter().all(Leaf::is_bounded) {
            return Err(Error::Unbounded { space: space.to_string() });
        }
        Ok(Self { values: Batch::new(&layout, 2), reward: 0.0 })
    }

    fn score(&self, leaf: &Leaf, index: usize) -> f64 {
        let element = |row| self.values.row(row).element(leaf, index);
        let difference = (element(ANSWER) - element(TARGET)).abs();
        let (low, high) = leaf.bounds(index);
        match leaf.space {
            _ if difference == 0.0 => 1.0,
            Space::Box(_) => 1.0 - difference / (high - low),
            _ => 0.0,
        }
    }
}

impl Env for Echo {
    fn observation_space(&self) -> Space {
        self.values.layout().space().clone()
    }

    fn action_space(&self) -> Space {
        self.observation_space()
    }

    fn reset(&mut self, rng: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult {
        self.values.row_mut(TARGET).sample(rng);
        Ok(obs.copy_from(self.values.row(TARGET))?)
    }

    fn step(&mut self, action: Value<'_>, _: &mut Rng, mut obs: ValueMut<'_>) -> EnvResult<Step> {
        // A copy is checked against this space, whichever space the action claims to be from.
        self.values.row_mut(ANSWER).copy_from(action)?;
        (self.values.row(ANSWER).check())
            .map_err(|error| format!("the action is outside its space: {error}"))?;

        let mut total = 0.0;
        let mut count = 0;
        for leaf in self.values.layout().leaves() {
            total += (0..leaf.range.len()).map(|index| self.score(leaf, index)).sum::<f64>();
            count += leaf.range.len();
        }
        self.reward = total / count as f64;
        obs.copy_from(self.values.row(TARGET))?;
        Ok(Step::new(self.reward).terminated_if(true))
    }

    fn info(&self, info: &mut Info) {
        info.record("is_success", f64::from(self.reward > 0.9));
    }

    fn save_state(&self) -> EnvResult<Option<Vec<u8>>> {
        encode_state(&(&self.values, self.reward))
    }

    fn load_state(&mut self, state: &[u8]) -> EnvResult {
        let (values, reward): (Batch, f64) = decode_state(state)?;
        self.values.layout().check_same(values.layout(), "saved observation")?;
        if values.rows() != self.values.rows() {
            return Err("the state was not saved by an `Echo`".into());
        }
        *self = Self { values, reward };
        Ok(())
    }
}
