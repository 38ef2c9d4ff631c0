//! The settings that off-policy algorithms have in common.
//!
//! They are spliced in by macros, because a nested struct would put them one level down in run
//! files, and serde's `flatten` cannot refuse unknown keys.

use tolman_nn::burn::tensor::Device;
use tolman_nn::{EncoderPlan, Extras, Init, Stack, Trunk};
use tolman_policy::{Activation, MlpSpec};
use tolman_spaces::Rng;
use tolman_train::{Result, Setup};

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
            /// Checks the common settings that the loop does not see, and returns those that it does.
            fn loop_settings(&self) -> tolman_train::Result<tolman_train::OffPolicySettings> {
                use tolman_train::check;
                self.learning_rate.check("learning_rate", check::non_negative)?;
                check::fraction("tau", self.tau)?;
                let enough = !self.policy.batch_norm || self.batch_size > 1;
                check::that(enough, "batch_size", self.batch_size, "at least 2 with batch_norm")?;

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
        $crate::settings::settings! {
            $(#[$doc])*
            $name {
                $($own)*
                /// What follows each hidden layer.
                #[serde(alias = "activation_fn")]
                activation: tolman_policy::Activation = tolman_policy::Activation::Relu,
                /// Normalise each row before each hidden layer's activation.
                layer_norm: bool = false,
                /// Normalise each column of a minibatch there. Acting and targets use running statistics.
                batch_norm: bool = false,
                /// What reads images.
                encoder: tolman_nn::EncoderKind = tolman_nn::EncoderKind::Auto,
                /// How many features come of each image, if not the encoder's usual number.
                features_dim: Option<usize> = None,
                /// Divide pixels by 255.
                normalize_images: bool = true,
                /// Which optimizer to use.
                optimizer_class: $crate::OptimizerClass = $crate::OptimizerClass::Adam,
                /// The optimizer's constants.
                optimizer_kwargs: Option<$crate::OptimizerKwargs> = None,
            }
        }

        impl $name {
            /// `rows` is how many rows pass through such layers in one update.
            fn layers<'a>(&self, rows: usize, setup: &tolman_train::Setup<'a>) -> tolman_train::Result<$crate::off_policy::Layers<'a>> {
                let Self { activation, layer_norm, batch_norm, .. } = *self;
                tolman_train::check::that(!(layer_norm && batch_norm), "batch_norm", true, "false with layer_norm")?;
                let mut extras = tolman_nn::Extras::default();
                extras.batch_norm = batch_norm;
                Ok($crate::off_policy::Layers { activation, layer_norm, extras, rows, setup: *setup })
            }

            /// The plan for an encoder that reads all but the `unread` keys.
            fn plan(&self, unread: &[String], setup: &tolman_train::Setup<'_>) -> tolman_train::Result<tolman_nn::EncoderPlan> {
                $crate::inputs::plan((self.encoder, self.features_dim, self.normalize_images), unread, setup)
            }

            fn optimizer(&self, default_epsilon: f64) -> tolman_train::Result<tolman_nn::OptimizerSpec> {
                self.optimizer_kwargs.unwrap_or_default().resolve(self.optimizer_class, default_epsilon)
            }
        }
    };
}

pub(crate) use {off_policy_networks, off_policy_settings};

/// The form of a network's layers, whatever their widths.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub activation: Activation,
    pub layer_norm: bool,
    pub extras: Extras,
    pub rows: usize,
    pub setup: Setup<'a>,
}

impl Layers<'_> {
    /// An encoder with no memory after it.
    pub fn trunk(self, plan: &EncoderPlan, rng: &mut Rng, device: &Device) -> Result<Trunk> {
        Ok(Trunk::new(plan.build(Init::Uniform, self.rows, &self.setup, rng, device)?, None))
    }

    pub fn build(
        self,
        inputs: usize,
        hidden: &[usize],
        outputs: usize,
        rng: &mut Rng,
        device: &Device,
    ) -> Result<Stack> {
        let mut spec = MlpSpec::new(inputs, hidden, outputs, self.activation);
        spec.layer_norm = self.layer_norm;
        self.setup.reserve(&spec)?;
        spec.check_training_memory(self.rows)?;
        Ok(Stack::new(spec, self.extras, rng, device)?)
    }
}
