//! The settings that off-policy algorithms have in common.
//!
//! They are spliced in by macros, because a nested struct would put them one level down in run
//! files, and serde's `flatten` cannot refuse unknown keys.

use tolman_nn::{Init, Network};
use tolman_train::{Result, Setup, check};

use crate::NetArch;
use crate::parts::{Builder, Critics, Layers, Loader, MAX_CRITICS};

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

/// The actor and the critics of TD3 and SAC.
pub(crate) struct Design<'a> {
    pub layers: Layers,
    pub net_arch: &'a NetArch,
    pub critic_only_keys: &'a [String],
    pub n_critics: usize,
    pub actor_outputs: usize,
    pub critic_outputs: usize,
}

impl Design<'_> {
    pub fn build(&self, rows: usize, setup: &Setup<'_>) -> Result<(Network, Critics, Loader)> {
        let layers = &self.layers;
        let (pi, qf) = self.net_arch.unshared()?;
        let allowed = format!("from 1 to {MAX_CRITICS}");
        check::that(
            (1..=MAX_CRITICS).contains(&self.n_critics),
            "n_critics",
            self.n_critics,
            &allowed,
        )?;
        let trunks = [layers.trunk(self.critic_only_keys, setup)?, layers.trunk(&[], setup)?];
        let actor = layers.dense(trunks[0].outputs(), pi, self.actor_outputs)?;
        let critic = layers.dense(
            trunks[1].outputs() + setup.actions.features(),
            qf,
            self.critic_outputs,
        )?;

        let alike = layers.onto(trunks[1].clone(), qf, self.critic_outputs)?;
        let mut builder = Builder::new(layers, &alike, rows.saturating_mul(self.n_critics), setup)?;
        let [of_actor, of_critics] = trunks.map(|trunk| builder.build(trunk, Init::Uniform));
        let actor = of_actor?.then(&builder.build(actor, Init::Uniform)?)?;
        let critics =
            Critics::new(of_critics?, &critic, self.n_critics, setup.actions, &mut builder)?;
        Ok((actor, critics, builder.loader))
    }
}

/// The midpoints of `count` equal slices of probability: which quantiles a network predicts.
pub(crate) fn quantile_fractions(count: usize) -> Vec<f32> {
    (0..count).map(|index| (index as f32 + 0.5) / count as f32).collect()
}

/// The root mean square of some critics' errors, from the sum of their half squares.
pub(crate) fn error_size(half_squares: f32, n_critics: usize) -> f32 {
    (2.0 * half_squares / n_critics as f32).sqrt()
}
