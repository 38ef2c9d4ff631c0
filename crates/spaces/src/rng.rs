use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng as _, RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

/// What a random stream is for. Streams of one seed differ by purpose and index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stream {
    /// The caller's own use.
    General = 0,
    /// An environment's starts and dynamics.
    Dynamics = 1,
    /// The actions taken in one environment.
    Actions = 2,
    /// A network's first weights.
    Weights = 3,
    /// Minibatches and noise in updates.
    Updates = 4,
    /// Seeds for evaluations.
    Evaluation = 5,
    /// Seeds for environments that restart after a load.
    Restarts = 6,
    /// Draws from a replay buffer.
    Replay = 7,
    /// Warm-up actions and action noise in one environment.
    Exploration = 8,
    /// In games of several agents, the players that do not learn and the choice of opponents.
    Opponents = 9,
    /// Seeds for the further learners of such games.
    Learners = 10,
}

/// A random generator (xoshiro256++) that can be cloned and saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Saved")]
pub struct Rng(Xoshiro256PlusPlus);

#[derive(Deserialize)]
struct Saved(Xoshiro256PlusPlus);

impl TryFrom<Saved> for Rng {
    type Error = &'static str;

    fn try_from(Saved(state): Saved) -> Result<Self, Self::Error> {
        // Only the state of all zeros leads to itself, and some draws would loop on it for ever.
        let mut next = state.clone();
        next.next_u64();
        if next == state { Err("a random generator's state is all zeros") } else { Ok(Self(state)) }
    }
}

impl Rng {
    /// A generator for the caller's own use.
    pub fn new(seed: u64) -> Self {
        Self::stream(seed, Stream::General, 0)
    }

    /// One of a seed's streams. No two triples of arguments give the same state.
    pub fn stream(seed: u64, purpose: Stream, index: u64) -> Self {
        let mut words = [seed, purpose as u64, index, 0];
        // Each step can be undone, so different arguments stay different while they are mixed.
        for step in 0..12 {
            words[(step + 1) % 4] ^= Xoshiro256PlusPlus::seed_from_u64(words[step % 4]).next_u64();
        }
        let mut bytes = [0; 32];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        Self(Xoshiro256PlusPlus::from_seed(bytes))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        self.0.random()
    }

    /// Uniform between `low` and `high`.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// Standard normal.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    /// Uniform in `0..count`; 0 if `count` is 0.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        self.0.random_range(0..count.max(1))
    }

    /// Uniform from `low` to `high`, both included; `low` if `high` is smaller.
    pub fn integer(&mut self, low: i64, high: i64) -> i64 {
        self.0.random_range(low..=high.max(low))
    }

    /// Puts the items in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }
}
