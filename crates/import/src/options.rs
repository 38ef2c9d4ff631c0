//! The `policy_kwargs`, which say what the tensors do not.

use tolman_policy::{Activation, Sde};

use crate::algorithm::Family;
use crate::data::Data;
use crate::error::{Fault, Result};

/// The arguments that are read here, that the tensors' shapes repeat, or that only training uses.
const KNOWN: [&str; 17] = [
    "activation_fn",
    "clip_mean",
    "features_extractor_class",
    "features_extractor_kwargs",
    "full_std",
    "log_std_init",
    "n_critics",
    "n_quantiles",
    "net_arch",
    "normalize_images",
    "optimizer_class",
    "optimizer_kwargs",
    "ortho_init",
    "share_features_extractor",
    "squash_output",
    "use_expln",
    "use_sde",
];

/// The feature extractors that only flatten, unless they have weights.
const FLATTENERS: [&str; 2] = [
    "stable_baselines3.common.torch_layers.FlattenExtractor",
    "stable_baselines3.common.torch_layers.CombinedExtractor",
];

pub struct Options {
    pub activation: Activation,
    pub scale_images: bool,
    pub squash: bool,
    pub sde: Option<Sde>,
    pub sde_period: Option<u64>,
    pub clip_mean: Option<f32>,
    pub quantiles: usize,
    pub epsilon: f32,
}

impl Options {
    pub fn read(data: &Data, family: Family) -> Result<Self> {
        let arguments = data.dict("policy_kwargs")?;
        let uses_sde = data.flag("use_sde", false)?;
        refuse_unknown(&arguments, uses_sde)?;
        let is_sac = family == Family::Sac;
        let mut sde = Sde::default();
        sde.full_std = arguments.flag("full_std", true)?;
        sde.use_expln = arguments.flag("use_expln", false)?;
        sde.learn_features = is_sac;
        let clip_mean = arguments.number("clip_mean")?.unwrap_or(2.0);
        Ok(Self {
            activation: activation(&arguments, family)?,
            scale_images: arguments.flag("normalize_images", true)?,
            squash: is_sac || arguments.flag("squash_output", false)?,
            sde: uses_sde.then_some(sde),
            sde_period: data.number("sde_sample_freq")?.filter(|&n| n >= 1.0).map(|n| n as u64),
            clip_mean: (is_sac && clip_mean > 0.0).then_some(clip_mean as f32),
            quantiles: arguments.number("n_quantiles")?.unwrap_or(200.0) as usize,
            epsilon: data.number("exploration_rate")?.unwrap_or(0.0) as f32,
        })
    }
}

fn refuse_unknown(arguments: &Data, uses_sde: bool) -> Result<()> {
    if let Some(class) = arguments.name("features_extractor_class")
        && !FLATTENERS.contains(&class.as_str())
    {
        return Err(Fault::Unsupported(format!("the feature extractor `{class}`")));
    }
    // 1.x's `sde_net_arch` does nothing when it is `None`, or without gSDE.
    let matters = |key: &str| arguments.has(key) && (uses_sde || key != "sde_net_arch");
    match arguments.keys().find(|key| !KNOWN.contains(key) && matters(key)) {
        Some(key) => Err(Fault::Unsupported(format!("the policy argument `{key}`"))),
        None => Ok(()),
    }
}

fn activation(arguments: &Data, family: Family) -> Result<Activation> {
    let Some(class) = arguments.name("activation_fn") else {
        return Ok(if family == Family::OnPolicy { Activation::Tanh } else { Activation::Relu });
    };
    match class.strip_prefix("torch.nn.modules.activation.") {
        Some("Tanh") => Ok(Activation::Tanh),
        Some("ReLU") => Ok(Activation::Relu),
        Some("LeakyReLU") => Ok(Activation::LeakyRelu),
        Some("ELU") => Ok(Activation::Elu),
        Some("SiLU") => Ok(Activation::Silu),
        Some("GELU") => Ok(Activation::Gelu),
        Some("Mish") => Ok(Activation::Mish),
        _ => Err(Fault::Unsupported(format!("the activation `{class}`"))),
    }
}
