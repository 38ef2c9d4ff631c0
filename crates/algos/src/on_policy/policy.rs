use serde::{Deserialize, Serialize};
use tolman_nn::{ActorCriticSpec, OptimizerSpec};
use tolman_policy::{Activation, Head, Sde};
use tolman_train::{Result, check};

use crate::optimizer::TORCH_EPSILON;
use crate::sde::noise_period;
use crate::{NetArch, OptimizerClass, OptimizerKwargs};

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
    /// If false, actor and critic each have their own copy of `net_arch.shared`.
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
            share_features_extractor: true,
            normalize_images: true,
            optimizer_class: None,
            optimizer_kwargs: None,
        }
    }
}

impl ActorCriticPolicy {
    pub(crate) fn spec(&self, use_sde: bool, sde_sample_freq: i64) -> Result<ActorCriticSpec> {
        check::finite("log_std_init", self.log_std_init)?;

        let mut sde = Sde::default();
        (sde.full_std, sde.use_expln, sde.learn_features) =
            (self.full_std, self.use_expln, self.learn_features);
        let (squash, period) = (self.squash_output, noise_period(sde_sample_freq)?);

        let NetArch { shared, pi, vf } = &self.net_arch;
        let (shared, copied) =
            shared.split_at(if self.share_features_extractor { shared.len() } else { 0 });
        Ok(ActorCriticSpec {
            shared: shared.to_vec(),
            actor: [copied, pi].concat(),
            critic: [copied, vf].concat(),
            activation: self.activation,
            head: if use_sde {
                Head::Sde { squash, sde, period, clip_mean: None }
            } else {
                Head::Independent { squash }
            },
            orthogonal: self.ortho_init,
            log_std_init: self.log_std_init as f32,
            scale_images: self.normalize_images,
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
