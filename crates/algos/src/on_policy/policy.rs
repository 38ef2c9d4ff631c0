use serde::{Deserialize, Serialize};
use tolman_nn::{ActorCriticSpec, EncoderKind, OptimizerSpec};
use tolman_policy::{Activation, Head, Sde};
use tolman_train::{Result, check};

use crate::optimizer::TORCH_EPSILON;
use crate::sde::noise_period;
use crate::{Memory, NetArch, OptimizerClass, OptimizerKwargs};

/// The networks of an on-policy algorithm: SB3's `policy_kwargs`, and a run file's `[policy]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ActorCriticPolicy {
    /// The widths of the hidden layers.
    pub net_arch: NetArch,
    /// What follows each hidden layer.
    #[serde(alias = "activation_fn")]
    pub activation: Activation,
    /// Start from orthogonal weights, not uniform ones.
    pub ortho_init: bool,
    /// The first value of each log standard deviation.
    pub log_std_init: f64,
    /// With gSDE, learn a spread for each feature and action, not for each feature alone.
    pub full_std: bool,
    /// With gSDE, let spreads above 1 grow only like a logarithm.
    pub use_expln: bool,
    /// With gSDE, let the variance pass gradient to the features.
    pub learn_features: bool,
    /// Bring continuous actions within their bounds by `tanh`, not by clipping.
    pub squash_output: bool,
    /// What reads images.
    pub encoder: EncoderKind,
    /// How many features come of each image, if not the encoder's usual number.
    pub features_dim: Option<usize>,
    /// Recurrent layers between the encoder and the hidden layers.
    pub memory: Option<Memory>,
    /// The keys of a Dict observation that the actor does not read.
    pub critic_only_keys: Vec<String>,
    /// If false, actor and critic each have their own encoder and copy of `net_arch.shared`. They
    /// also do with `critic_only_keys`, and have their own copies with `memory`.
    pub share_features_extractor: bool,
    /// Divide pixels by 255.
    pub normalize_images: bool,
    /// Replaces the algorithm's own choice of optimizer.
    pub optimizer_class: Option<OptimizerClass>,
    /// The optimizer's constants. As in SB3, giving any makes Adam's default `eps` 1e-8, not 1e-5.
    pub optimizer_kwargs: Option<OptimizerKwargs>,
}

impl Default for ActorCriticPolicy {
    fn default() -> Self {
        Self {
            net_arch: NetArch::separate(&[64, 64]),
            activation: Activation::Tanh,
            ortho_init: true,
            log_std_init: 0.0,
            full_std: true,
            use_expln: false,
            learn_features: false,
            squash_output: false,
            encoder: EncoderKind::Auto,
            features_dim: None,
            memory: None,
            critic_only_keys: Vec::new(),
            share_features_extractor: true,
            normalize_images: true,
            optimizer_class: None,
            optimizer_kwargs: None,
        }
    }
}

impl ActorCriticPolicy {
    pub(crate) fn head(&self, use_sde: bool, sde_sample_freq: i64) -> Result<Head> {
        let mut sde = Sde::default();
        (sde.full_std, sde.use_expln, sde.learn_features) =
            (self.full_std, self.use_expln, self.learn_features);
        let (squash, period) = (self.squash_output, noise_period(sde_sample_freq)?);
        Ok(if use_sde {
            Head::Sde { squash, sde, period, clip_mean: None }
        } else {
            Head::Independent { squash }
        })
    }

    /// Layers can be shared only if actor and critic get the `same_features`.
    pub(crate) fn layers(&self, head: Head, same_features: bool) -> Result<ActorCriticSpec> {
        check::finite("log_std_init", self.log_std_init)?;
        let NetArch { shared, pi, vf } = &self.net_arch;
        let shares = self.share_features_extractor && same_features;
        let (shared, copied) = shared.split_at(if shares { shared.len() } else { 0 });
        Ok(ActorCriticSpec {
            shared: shared.to_vec(),
            actor: [copied, pi].concat(),
            critic: [copied, vf].concat(),
            activation: self.activation,
            head,
            orthogonal: self.ortho_init,
            log_std_init: self.log_std_init as f32,
        })
    }

    /// `rms_prop_eps` is set if the algorithm's own choice is RMSprop.
    pub(crate) fn optimizer(&self, rms_prop_eps: Option<f64>) -> Result<OptimizerSpec> {
        let (class, epsilon) = match (self.optimizer_class, rms_prop_eps) {
            (None, Some(epsilon)) => (OptimizerClass::RmsProp, epsilon),
            (None | Some(OptimizerClass::Adam), _) if self.optimizer_kwargs.is_none() => {
                (OptimizerClass::Adam, 1e-5)
            }
            (class, _) => (class.unwrap_or(OptimizerClass::Adam), TORCH_EPSILON),
        };
        self.optimizer_kwargs.unwrap_or_default().resolve(class, epsilon)
    }
}
