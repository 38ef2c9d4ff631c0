use serde::{Deserialize, Serialize};
use tolman_nn::burn::tensor::Device;
use tolman_policy::{CellKind, MemorySpec};
use tolman_spaces::{Rng, check_memory};
use tolman_train::{Result, Setup};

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

    /// Layers with fresh weights, unless they could not learn from `rows` rows at once.
    pub(crate) fn build(
        &self,
        inputs: usize,
        rows: usize,
        setup: &Setup<'_>,
        rng: &mut Rng,
        device: &Device,
    ) -> Result<tolman_nn::Recurrent> {
        // Weights have a gradient, moments and copies; each row keeps its gates and its states.
        const COPIES: u128 = 16;
        let spec = MemorySpec::new(self.kind, inputs, self.size, self.layers);
        spec.check()?;
        setup.reserve_weights(spec.parameters())?;
        let numbers = rows as u128 * spec.memory_width() as u128 + spec.parameters() as u128 / 2;
        let what = format!("training memory of size {} on {rows} rows at once", self.size);
        check_memory(numbers * COPIES * size_of::<f32>() as u128, &what)?;
        Ok(tolman_nn::Recurrent::new(spec, rng, device)?)
    }
}
