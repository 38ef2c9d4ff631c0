//! Algorithms that learn from recorded episodes alone.

mod bc;
pub(crate) mod cql;
pub(crate) mod iql;
mod td3_bc;

pub use bc::{Bc, BcPolicy};
pub use cql::Cql;
pub use iql::Iql;
pub use td3_bc::Td3Bc;
use tolman_train::{Error, Result, Setup};

use crate::NetArch;
use crate::action_values::{Design, Estimator};
use crate::off_policy::off_policy_networks;
use crate::optimizer::TORCH_EPSILON;
use crate::parts;

/// Defines the settings of an offline algorithm that learns values, the common ones and then its
/// own, and makes them an algorithm around its `build`.
macro_rules! offline_settings {
    ($(#[$doc:meta])* $name:ident($algo:literal, learning_rate = $rate:expr) { $($own:tt)* }) => {
        $crate::settings::settings! {
            $(#[$doc])*
            $name {
                /// The actor's step size.
                learning_rate: tolman_train::Schedule = $rate.into(),
                /// The critics' step size.
                critic_learning_rate: tolman_train::Schedule = 3e-4.into(),
                /// The rows of a minibatch, or with memory its sequences.
                batch_size: usize = 256,
                /// How far a target network moves toward its network at each of its updates.
                tau: f64 = 0.005,
                /// The discount.
                gamma: f64 = 0.99,
                /// How many rewards a return sums before it bootstraps.
                n_steps: usize = 1,
                $($own)*
                /// The updates between rows of the log.
                log_interval: u64 = 1000,
                /// How sequences are drawn for a network with memory.
                replay: tolman_train::SequenceSettings = Default::default(),
                /// The networks.
                policy: $crate::OfflinePolicy = Default::default(),
            }
        }

        impl $name {
            /// The most rows of a minibatch.
            fn rows(&self) -> usize {
                self.batch_size.saturating_mul(self.policy.memory.map_or(1, |_| self.replay.sequence_length))
            }

            /// The actor's step size, which it logs, and the critics'.
            fn rates(&self, progress: f64, means: &mut tolman_train::Means) -> [f64; 2] {
                means.add("train/learning_rate", self.learning_rate.at(progress));
                [&self.learning_rate, &self.critic_learning_rate].map(|rate| rate.at(progress))
            }
        }

        impl tolman_train::Algorithm for $name {
            const NAMES: &'static [&'static str] = &[$algo];

            fn gamma(&self) -> f64 {
                self.gamma
            }

            fn is_offline(&self) -> bool {
                true
            }

            fn learner(
                &self,
                setup: &tolman_train::Setup<'_>,
            ) -> tolman_train::Result<Box<dyn tolman_train::Learner>> {
                use tolman_train::{OfflineSettings, check};
                self.learning_rate.check("learning_rate", check::non_negative)?;
                self.critic_learning_rate.check("critic_learning_rate", check::non_negative)?;
                check::fraction("tau", self.tau)?;
                $crate::parts::Layers::from(&self.policy).check_batch("batch_size", self.batch_size)?;
                let mut settings = OfflineSettings::new(self.batch_size, self.log_interval, self.replay);
                settings.returns = Some((self.gamma, self.n_steps));
                self.build(settings, setup)
            }
        }
    };
}
use offline_settings;

off_policy_networks! {
    /// The networks of TD3+BC, IQL and CQL: a run file's `[policy]`.
    OfflinePolicy {
        /// The widths of the hidden layers.
        net_arch: NetArch = NetArch::separate(&[256, 256]),
        /// How many critics judge continuous actions. Targets take the least of their values.
        n_critics: usize = 2,
        /// The keys of a Dict observation that the actor does not read.
        critic_only_keys: Vec<String> = Vec::new(),
        /// Give those critics `layer_norm`, whatever the actor has, as ReBRAC does.
        critic_layer_norm: bool = false,
    }
}

/// How many numbers an action has, if critics can take it.
fn continuous_elements(algo: &str, setup: &Setup<'_>) -> Result<usize> {
    parts::continuous_elements(algo, setup).map_err(|_| {
        let space = setup.actions.space();
        Error::Setting(format!(
            "{algo} cannot learn actions in {space}: td3-bc, iql and cql take a Box with finite \
             bounds, cql a Discrete too, and bc any"
        ))
    })
}

impl OfflinePolicy {
    fn design(&self) -> Result<Design<'_>> {
        Ok(Design {
            layers: self.into(),
            optimizer: self.optimizer(TORCH_EPSILON)?,
            net_arch: &self.net_arch,
            n_critics: self.n_critics,
            critic_only_keys: &self.critic_only_keys,
            critic_layer_norm: self.critic_layer_norm,
            critic_dropout: 0.0,
            actor_renorm: true,
            target_critics: true,
            joint_batch: false,
            atoms: None,
            estimator: Estimator::Least,
        })
    }
}
