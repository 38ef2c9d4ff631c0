use serde::{Deserialize, Serialize};
use tolman_policy::CellKind;

/// Recurrent layers between the encoder and the dense layers: a run file's `policy.memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Memory {
    /// LSTM or GRU.
    pub kind: CellKind,
    /// The width of each layer.
    pub size: usize,
    /// How many layers there are.
    pub layers: usize,
    /// What an on-policy critic remembers.
    pub critic: CriticMemory,
}

/// What an on-policy critic remembers when its actor has [`Memory`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CriticMemory {
    /// It has recurrent layers of its own.
    #[default]
    Own,
    /// It reads the actor's, and passes no gradient to them.
    Shared,
    /// Nothing.
    None,
    /// Nothing, and a linear layer of the memory's size takes its place, as in sb3-contrib.
    Linear,
}

impl Default for Memory {
    /// sb3-contrib's.
    fn default() -> Self {
        Self::new(CellKind::Lstm, 256)
    }
}

impl Memory {
    /// One layer.
    pub fn new(kind: CellKind, size: usize) -> Self {
        Self { kind, size, layers: 1, critic: CriticMemory::Own }
    }
}
