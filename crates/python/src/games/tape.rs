//! What it takes to play a game again, and to tell that it came out the same.

use tolman::env::{Batch, EnvResult, Layout, Value, decode_state, encode_state};

/// A game that goes on for longer is not kept.
const MOST_STEPS: u64 = 200_000;

/// A game's seed, each action since, and a checksum of all that came of them.
pub(super) struct Tape {
    pub seed: u64,
    pub steps: u64,
    /// Those of each agent, in order.
    actions: Vec<Batch>,
    pub checksum: u64,
}

impl Tape {
    pub fn new<'a>(seed: u64, actions: impl Iterator<Item = &'a Layout>) -> Self {
        let actions = actions.map(|layout| Batch::new(layout, 0)).collect();
        Self { seed, steps: 0, actions, checksum: 0 }
    }

    /// Keeps the one action in a batch.
    pub fn push(&mut self, agent: usize, action: &Batch) {
        if self.steps < MOST_STEPS {
            let own = &mut self.actions[agent];
            let row = own.rows();
            own.resize(row + 1);
            own.copy_row(row, action, 0);
        }
    }

    /// The action that an agent took after `earlier` others.
    pub fn action(&self, agent: usize, earlier: usize) -> Option<Value<'_>> {
        self.actions.get(agent).filter(|own| earlier < own.rows()).map(|own| own.row(earlier))
    }

    pub fn note(&mut self, word: u64) {
        self.checksum = (self.checksum.rotate_left(5) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    pub fn note_observation(&mut self, obs: Value<'_>) {
        let planes = obs.planes();
        let (words, rest) = planes.bytes.as_chunks();
        planes.floats.iter().for_each(|number| self.note(number.to_bits().into()));
        planes.ints.iter().for_each(|&number| self.note(number as u64));
        words.iter().for_each(|&word| self.note(u64::from_le_bytes(word)));
        rest.iter().for_each(|&byte| self.note(byte.into()));
    }

    pub fn encode(&self) -> EnvResult<Option<Vec<u8>>> {
        match self.steps <= MOST_STEPS {
            true => encode_state(&(self.seed, self.steps, &self.actions, self.checksum)),
            false => Ok(None),
        }
    }

    pub fn decode(bytes: &[u8]) -> EnvResult<Self> {
        let (seed, steps, actions, checksum) =
            decode_state(bytes).map_err(|_| "another kind of game was saved")?;
        Ok(Self { seed, steps, actions, checksum })
    }
}
