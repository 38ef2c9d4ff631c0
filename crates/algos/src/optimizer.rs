use serde::{Deserialize, Serialize};
use tolman_nn::OptimizerSpec;
use tolman_train::{Error, Result, check};

/// Which optimizer to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OptimizerClass {
    /// Adam.
    #[serde(rename = "adam")]
    Adam,
    /// Adam with decoupled weight decay.
    #[serde(rename = "adamw")]
    AdamW,
    /// Rectified Adam.
    #[serde(rename = "radam")]
    RAdam,
    /// RMSprop as PyTorch has it.
    #[serde(rename = "rmsprop")]
    RmsProp,
    /// RMSprop as TensorFlow has it: the mean square starts at 1, and `eps` goes under the root.
    #[serde(rename = "rmsprop-tf-like")]
    RmsPropTfLike,
}

/// An optimizer's constants. Those left out have the algorithm's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OptimizerKwargs {
    /// Keeps the step's divisor above 0.
    pub eps: Option<f64>,
    /// Adam's two decays; 0.9 and 0.999.
    pub betas: Option<[f64; 2]>,
    /// RMSprop's decay; 0.99.
    pub alpha: Option<f64>,
    /// Adds this much of each weight to its gradient; 0. AdamW instead takes this share of each
    /// weight away, times the learning rate; 0.01.
    pub weight_decay: Option<f64>,
}

/// PyTorch's own default for `eps`.
pub(crate) const TORCH_EPSILON: f64 = 1e-8;

impl OptimizerKwargs {
    /// Checks them, and fills in the defaults.
    pub fn resolve(&self, class: OptimizerClass, default_epsilon: f64) -> Result<OptimizerSpec> {
        let epsilon = self.eps.unwrap_or(default_epsilon);
        let is_decoupled = class == OptimizerClass::AdamW;
        let weight_decay = self.weight_decay.unwrap_or(if is_decoupled { 0.01 } else { 0.0 });
        check::positive("optimizer_kwargs.eps", epsilon)?;
        check::non_negative("optimizer_kwargs.weight_decay", weight_decay)?;
        let decay = |name, value: f64| {
            check::that((0.0..1.0).contains(&value), name, value, "at least 0 and below 1")
        };
        let misplaced = |name, owner| {
            Err(Error::Setting(format!("optimizer_kwargs.{name} is only for {owner}")))
        };

        let is_adam = !matches!(class, OptimizerClass::RmsProp | OptimizerClass::RmsPropTfLike);
        match (is_adam, self.betas, self.alpha) {
            (true, _, Some(_)) => misplaced("alpha", "rmsprop"),
            (true, betas, None) => {
                let betas = betas.unwrap_or([0.9, 0.999]);
                betas
                    .into_iter()
                    .try_for_each(|beta| decay("one of optimizer_kwargs.betas", beta))?;
                Ok(match class {
                    OptimizerClass::AdamW => OptimizerSpec::AdamW { betas, epsilon, weight_decay },
                    OptimizerClass::RAdam => OptimizerSpec::RAdam { betas, epsilon, weight_decay },
                    _ => OptimizerSpec::Adam { betas, epsilon, weight_decay },
                })
            }
            (_, Some(_), _) => misplaced("betas", "adam"),
            (_, None, alpha) => {
                let alpha = alpha.unwrap_or(0.99);
                let tf_like = class == OptimizerClass::RmsPropTfLike;
                decay("optimizer_kwargs.alpha", alpha)?;
                Ok(OptimizerSpec::RmsProp { alpha, epsilon, weight_decay, tf_like })
            }
        }
    }
}
