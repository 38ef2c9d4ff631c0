//! Conservative Q-learning (Kumar and others, 2020): the values of actions that were not recorded
//! are pushed down.

pub(crate) mod continuous;
mod discrete;

use tolman_spaces::Space;
use tolman_train::{Learner, Offline, OfflineSettings, Result, Setup, check};

use super::offline_settings;

offline_settings! {
    /// CQL's settings, for a Discrete action or continuous ones with finite bounds. The defaults are
    /// d3rlpy's for continuous actions. A Discrete action has one network, with the critics' step
    /// size and widths.
    Cql("cql", learning_rate = 1e-4) {
        /// The weight of the conservative term. Without it, 5, or 1 for a Discrete action.
        conservative_weight: Option<f64> = None,
        /// The updates between those of the targets.
        target_update_interval: u64 = 1,
        /// How many continuous actions that term tries from each of three sources.
        n_action_samples: usize = 10,
        /// A learned factor on that term rises while it is above this, and falls while below.
        alpha_threshold: f64 = 10.0,
        /// That factor's step size. With 0 it stays 1.
        alpha_learning_rate: f64 = 1e-4,
        /// The first weight of a continuous actor's entropy.
        initial_temperature: f64 = 1.0,
        /// Its step size. With 0 it stays.
        temp_learning_rate: f64 = 1e-4,
    }
}

impl Cql {
    fn build(&self, settings: OfflineSettings, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        check::non_negative("conservative_weight", self.conservative_weight.unwrap_or(0.0))?;
        check::count("target_update_interval", self.target_update_interval)?;
        check::count("n_action_samples", self.n_action_samples as u64)?;
        check::finite("alpha_threshold", self.alpha_threshold)?;
        check::non_negative("alpha_learning_rate", self.alpha_learning_rate)?;
        check::non_negative("temp_learning_rate", self.temp_learning_rate)?;
        check::finite("initial_temperature", self.initial_temperature)?;
        check::positive("initial_temperature", self.initial_temperature)?;
        Ok(match setup.actions.space() {
            Space::Discrete { .. } => {
                Box::new(Offline::new(self.q_network(setup)?, self.clone(), settings, setup)?)
            }
            _ => Box::new(Offline::new(self.networks(setup)?, self.clone(), settings, setup)?),
        })
    }

    /// Whether the targets follow after this update, counted from 1.
    fn moves_targets(&self, update: u64) -> bool {
        (update - 1).is_multiple_of(self.target_update_interval)
    }
}
