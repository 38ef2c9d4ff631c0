//! The settings that off-policy algorithms have in common.
//!
//! They are spliced in by macros, because a nested struct would put them one level down in run
//! files, and serde's `flatten` cannot refuse unknown keys.

use tolman_policy::Support;
use tolman_train::{Result, check};

/// Defines an off-policy algorithm's settings: the common ones, then its own.
macro_rules! off_policy_settings {
    (
        $(#[$doc:meta])*
        $name:ident(learning_rate = $rate:expr, batch_size = $batch:expr, tau = $tau:expr, train_freq = $freq:expr) {
            $($own:tt)*
        }
    ) => {
        $crate::settings::settings! {
            $(#[$doc])*
            $name {
                /// The optimizer's step size.
                learning_rate: tolman_train::Schedule = $rate.into(),
                /// How many transitions the replay buffer holds.
                buffer_size: usize = 1_000_000,
                /// The steps of random actions before learning begins.
                learning_starts: u64 = 100,
                /// The rows of a minibatch, or with memory its sequences.
                batch_size: usize = $batch,
                /// How far a target network moves toward its network at each of its updates.
                tau: f64 = $tau,
                /// The discount.
                gamma: f64 = 0.99,
                /// How much is collected between updates.
                train_freq: tolman_train::TrainFreq = tolman_train::TrainFreq::Steps($freq),
                /// The minibatches of each update; -1 for one per step collected.
                gradient_steps: i64 = 1,
                /// How many rewards a return sums before it bootstraps.
                n_steps: usize = 1,
                /// How many of the latest episodes the logged means cover.
                stats_window_size: usize = 100,
                /// The episodes between rows of the log.
                log_interval: u64 = 4,
                /// How the replay buffer is sampled.
                replay: tolman_train::ReplaySettings = tolman_train::ReplaySettings::default(),
                /// The share of each minibatch that comes from any demonstrations.
                demonstration_share: f64 = 0.5,
                /// How it treats the policy that it starts from. It is on when that is a clone.
                #[serde(skip_serializing_if = "Option::is_none")]
                fine_tuning: Option<$crate::FineTuning> = None,
                $($own)*
            }
        }

        impl $name {
            /// The most rows of a minibatch.
            fn rows(&self) -> usize {
                self.batch_size.saturating_mul(self.policy.memory.map_or(1, |_| self.replay.sequence_length))
            }

            /// Checks the common settings that the loop does not see, and returns those that it does.
            fn loop_settings(&self) -> tolman_train::Result<tolman_train::OffPolicySettings> {
                use tolman_train::check;
                self.learning_rate.check("learning_rate", check::non_negative)?;
                check::fraction("tau", self.tau)?;
                $crate::parts::Layers::from(&self.policy).check_batch("batch_size", self.batch_size)?;

                let mut settings = tolman_train::OffPolicySettings::default();
                settings.buffer_size = self.buffer_size;
                settings.learning_starts = self.learning_starts;
                settings.batch_size = self.batch_size;
                settings.gamma = self.gamma;
                settings.n_steps = self.n_steps;
                settings.train_freq = self.train_freq;
                settings.gradient_steps = self.gradient_steps;
                settings.log_interval = self.log_interval;
                settings.replay = self.replay.clone();
                settings.demonstration_share = self.demonstration_share;
                settings.policy_at_warmup = self.fine_tuning.is_some();
                Ok(settings)
            }
        }
    };
}

/// Defines the settings of an off-policy algorithm's networks: its own, then the common ones.
macro_rules! off_policy_networks {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        $crate::parts::layers::network_settings! {
            $(#[$doc])*
            $name(activation = tolman_policy::Activation::Relu) {
                $($own)*
                /// Which optimizer to use.
                optimizer_class: $crate::OptimizerClass = $crate::OptimizerClass::Adam,
                /// The optimizer's constants.
                optimizer_kwargs: Option<$crate::OptimizerKwargs> = None,
            }
        }

        impl $name {
            fn optimizer(&self, default_epsilon: f64) -> tolman_train::Result<tolman_nn::OptimizerSpec> {
                self.optimizer_kwargs.unwrap_or_default().resolve(self.optimizer_class, default_epsilon)
            }
        }
    };
}

pub(crate) use {off_policy_networks, off_policy_settings};

/// The returns that a categorical head weighs.
pub(crate) fn support(n_atoms: usize, v_min: f64, v_max: f64) -> Result<Support> {
    check::that(n_atoms >= 2, "n_atoms", n_atoms, "at least 2")?;
    check::finite("v_min", v_min)?;
    check::finite("v_max - v_min", v_max - v_min)?;
    check::that(v_max as f32 > v_min as f32, "v_max", v_max, "above v_min")?;
    Ok(Support { atoms: n_atoms, low: v_min as f32, high: v_max as f32 })
}

/// The midpoints of `count` equal slices of probability: which quantiles a network predicts.
pub(crate) fn quantile_fractions(count: usize) -> Vec<f32> {
    (0..count).map(|index| (index as f32 + 0.5) / count as f32).collect()
}
