//! What DQN, TD3 and SAC share: their common settings, their minibatches and their critics.

mod critics;
mod network;
mod replayed;
mod settings;

pub(crate) use critics::{Critics, MAX_CRITICS, continuous_elements};
pub(crate) use network::Network;
pub(crate) use replayed::{Replayed, Transitions, normal_draws};
pub(crate) use settings::{Layers, off_policy_networks, off_policy_settings};

/// The midpoints of `count` equal slices of probability: which quantiles a network predicts.
pub(crate) fn quantile_fractions(count: usize) -> Vec<f32> {
    (0..count).map(|index| (index as f32 + 0.5) / count as f32).collect()
}
