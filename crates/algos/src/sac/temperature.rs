use serde::{Deserialize, Serialize};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Optimized, OptimizerSpec, Parameter, Rowwise, is_cpu, scalar, state};
use tolman_train::{Means, Result, check};

use crate::optimizer::TORCH_EPSILON;
use crate::parts::{log_exp, log_loss};

/// SAC's temperature. In a run file, a number, `"auto"`, or `"auto_0.1"` to start from 0.1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "NumberOrWord", into = "NumberOrWord")]
#[non_exhaustive]
pub enum EntCoef {
    /// It never changes.
    Fixed(f64),
    /// It starts here, and adapts to reach the target entropy.
    Auto(f64),
}

/// The entropy that an automatic temperature aims for. In a run file, a number or `"auto"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "NumberOrWord", into = "NumberOrWord")]
#[non_exhaustive]
pub enum TargetEntropy {
    /// This many nats.
    Fixed(f64),
    /// Minus the number of elements in an action, or for a Discrete one 0.89 of the greatest
    /// entropy that its mask allows.
    Auto,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "it must be a number or \"auto\"")]
enum NumberOrWord {
    Number(f64),
    Word(String),
}

impl TryFrom<NumberOrWord> for EntCoef {
    type Error = String;

    fn try_from(given: NumberOrWord) -> Result<Self, String> {
        match given {
            NumberOrWord::Number(value) => Ok(Self::Fixed(value)),
            NumberOrWord::Word(word) if word.eq_ignore_ascii_case("auto") => Ok(Self::Auto(1.0)),
            NumberOrWord::Word(word) => {
                (word.to_lowercase().strip_prefix("auto_").and_then(|start| start.parse().ok()))
                    .map(Self::Auto)
                    .ok_or(format!(
                        "found {word:?}, but it must be a number, \"auto\" or such as \"auto_0.1\""
                    ))
            }
        }
    }
}

impl From<EntCoef> for NumberOrWord {
    fn from(coefficient: EntCoef) -> Self {
        match coefficient {
            EntCoef::Fixed(value) => Self::Number(value),
            EntCoef::Auto(1.0) => Self::Word("auto".into()),
            EntCoef::Auto(start) => Self::Word(format!("auto_{start}")),
        }
    }
}

impl TryFrom<NumberOrWord> for TargetEntropy {
    type Error = String;

    fn try_from(given: NumberOrWord) -> Result<Self, String> {
        match given {
            NumberOrWord::Number(value) => Ok(Self::Fixed(value)),
            NumberOrWord::Word(word) if word.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            NumberOrWord::Word(word) => {
                Err(format!("found {word:?}, but it must be a number or \"auto\""))
            }
        }
    }
}

impl From<TargetEntropy> for NumberOrWord {
    fn from(target: TargetEntropy) -> Self {
        match target {
            TargetEntropy::Fixed(value) => Self::Number(value),
            TargetEntropy::Auto => Self::Word("auto".into()),
        }
    }
}

pub(crate) struct Temperature {
    start: f32,
    /// Its logarithm, if it is learned.
    log: Option<Optimized<Parameter>>,
    target_entropy: f32,
}
state!(Temperature { log: "log_ent_coef" });

impl Temperature {
    pub fn new(
        coefficient: EntCoef,
        target: TargetEntropy,
        action_elements: usize,
        device: &Device,
    ) -> Result<Self> {
        let (EntCoef::Fixed(start) | EntCoef::Auto(start)) = coefficient;
        check::non_negative("ent_coef", start)?;
        let target_entropy = match target {
            TargetEntropy::Fixed(entropy) => entropy,
            TargetEntropy::Auto => -(action_elements as f64),
        };
        let mut log = None;
        if let EntCoef::Auto(_) = coefficient {
            check::positive("the start of ent_coef", start)?;
            check::finite("target_entropy", target_entropy)?;
            let first = Parameter::new(vec![start.ln() as f32], device);
            log = Some(Optimized::new(first, OptimizerSpec::adam(TORCH_EPSILON)));
        }
        Ok(Self { start: start as f32, log, target_entropy: target_entropy as f32 })
    }

    /// Its present value, which it logs.
    pub fn value(&self, means: &mut Means) -> Alpha {
        let Some(log) = self.log.as_ref().map(|log| log.frozen()) else {
            means.add("train/ent_coef", self.start);
            return Alpha::Known(self.start);
        };
        log_exp(means, "train/ent_coef", log.clone());
        match is_cpu(&log.device()) {
            true => Alpha::Known(scalar(&log).exp()),
            false => Alpha::OnGpu(log.exp().unsqueeze().into()),
        }
    }

    /// Cools if the policy's entropy is above its target, and warms if it is below.
    pub fn adapt(
        &mut self,
        log_probs: &Tensor<2>,
        learning_rate: f64,
        means: &mut Means,
    ) -> Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        let entropy = -Rowwise::new(log_probs.clone().without_autodiff()).mean();
        // The loss is the logarithm times this, which is therefore its gradient.
        let surplus = Tensor::from(entropy) - self.target_entropy;
        log_loss(means, "train/ent_coef_loss", &(log.frozen() * surplus.clone()).into());
        Ok(log.descend_along(vec![Some(surplus)], learning_rate)?)
    }
}

/// The temperature of one update.
pub(crate) enum Alpha {
    Known(f32),
    /// Reading it would mean waiting.
    OnGpu(Box<Tensor<2>>),
}

impl Alpha {
    /// A tensor and a number whose product is the temperature times the log-probabilities.
    pub fn times(&self, log_probs: Tensor<2>) -> (Tensor<2>, f32) {
        match self {
            Self::Known(alpha) => (log_probs, *alpha),
            Self::OnGpu(alpha) => (log_probs * (**alpha).clone(), 1.0),
        }
    }
}
