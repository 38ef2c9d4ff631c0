//! PEARL (Rakelly and others, 2019): SAC whose networks also read a latent for the task, which an
//! encoder infers from a few of its steps.

mod model;
mod posterior;

use model::Networks;
use tolman_train::{Algorithm, Learner, Meta, MetaSettings, Result, Schedule, Setup, check};

use crate::off_policy::off_policy_networks;
use crate::settings::settings;
use crate::{EntCoef, NetArch, TargetEntropy};

settings! {
    /// PEARL's settings, for continuous actions with finite bounds in a family of tasks.
    Pearl {
        /// The optimizers' step size.
        learning_rate: Schedule = 3e-4.into(),
        /// The trials, of any environments, between rounds of updates.
        n_trials: u64 = 1,
        /// The minibatches of each round.
        gradient_steps: u64 = 50,
        /// The most steps of earlier trials that are kept.
        buffer_size: usize = 1_000_000,
        /// The trials that a minibatch draws from.
        meta_batch_size: usize = 16,
        /// The steps of each that the actor and the critics learn from.
        batch_size: usize = 16,
        /// The steps of each, drawn apart from those, that its latent is inferred from.
        context_size: usize = 32,
        /// How many numbers a latent has.
        latent_length: usize = 5,
        /// The weight of the latents' KL divergence from their prior, beside the critics' loss.
        kl_coef: f64 = 0.1,
        /// How far the target critics move toward the critics at each update.
        tau: f64 = 0.005,
        /// The discount.
        gamma: f64 = 0.99,
        /// The temperature: the weight of the entropy bonus.
        ent_coef: EntCoef = EntCoef::Auto(1.0),
        /// The entropy that an automatic temperature aims for.
        target_entropy: TargetEntropy = TargetEntropy::Auto,
        /// How many of the latest episodes the logged means cover.
        stats_window_size: usize = 100,
        /// The rounds between rows of the log.
        log_interval: u64 = 10,
        /// The networks.
        policy: PearlPolicy = PearlPolicy::default(),
    }
}

off_policy_networks! {
    /// PEARL's networks: a run file's `[policy]`.
    PearlPolicy {
        /// The widths of the hidden layers.
        net_arch: NetArch = NetArch::separate(&[256, 256]),
        /// Those of the encoder of steps.
        context_net_arch: Vec<usize> = vec![128, 128],
    }
}

impl Algorithm for Pearl {
    const NAMES: &'static [&'static str] = &["pearl"];

    fn gamma(&self) -> f64 {
        self.gamma
    }

    fn stats_window_size(&self) -> usize {
        self.stats_window_size
    }

    fn learner(&self, setup: &Setup<'_>) -> Result<Box<dyn Learner>> {
        self.learning_rate.check("learning_rate", check::non_negative)?;
        for (name, count) in [
            ("meta_batch_size", self.meta_batch_size),
            ("batch_size", self.batch_size),
            ("context_size", self.context_size),
            ("latent_length", self.latent_length),
        ] {
            check::count(name, count as u64)?;
        }
        check::non_negative("kl_coef", self.kl_coef)?;
        check::fraction("tau", self.tau)?;
        let mut settings = MetaSettings::new(self.n_trials, self.log_interval);
        (settings.gradient_steps, settings.buffer_size) = (self.gradient_steps, self.buffer_size);
        Ok(Box::new(Meta::new(Networks::new(self, setup)?, settings, setup)?))
    }
}
