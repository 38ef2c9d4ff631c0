//! Methods that search for a policy's weights without a gradient.

mod ars;
mod cem;
mod cloud;
mod cma_es;
mod policy;

pub use ars::Ars;
pub use cem::Cem;
pub use cma_es::CmaEs;
pub use policy::SearchPolicy;

/// Defines a search's settings, its own and then the common ones, and makes them an algorithm.
macro_rules! search_settings {
    (
        $(#[$doc:meta])*
        $name:ident($algo:literal, zero_policy = $zero:expr, policy = $policy:expr) { $($own:tt)* }
    ) => {
        $crate::settings::settings! {
            $(#[$doc])*
            $name {
                $($own)*
                /// Start from weights of 0, not random ones.
                zero_policy: bool = $zero,
                /// The episodes of each candidate. Its fitness is the sum of their returns.
                n_eval_episodes: usize = 1,
                /// Added to the fitness for each step: −1 cancels a reward of 1 for staying alive.
                alive_bonus_offset: f64 = 0.0,
                /// How many of the latest episodes the logged means cover.
                stats_window_size: usize = 100,
                /// The generations between rows of the log.
                log_interval: u64 = 1,
                /// The network.
                policy: $crate::SearchPolicy = $policy,
            }
        }

        impl tolman_train::Algorithm for $name {
            const NAMES: &'static [&'static str] = &[$algo];

            fn gamma(&self) -> f64 {
                1.0
            }

            fn stats_window_size(&self) -> usize {
                self.stats_window_size
            }

            fn learner(
                &self,
                setup: &tolman_train::Setup<'_>,
            ) -> tolman_train::Result<Box<dyn tolman_train::Learner>> {
                let (space, mut mean) = self.policy.space($algo, setup)?;
                if self.zero_policy {
                    mean.fill(0.0);
                }
                let mut settings = tolman_train::PopulationSettings::default();
                settings.n_eval_episodes = self.n_eval_episodes;
                settings.alive_bonus_offset = self.alive_bonus_offset;
                settings.log_interval = self.log_interval;
                let search = self.search(mean)?;
                Ok(Box::new(tolman_train::Population::new(space, search, settings, setup)?))
            }
        }
    };
}
use search_settings;
