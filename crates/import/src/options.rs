//! The `policy_kwargs`, which say what the tensors do not.

use tolman_policy::{Activation, Head, Sde};
use tolman_spaces::{Layout, Space};

use crate::algorithm::{Family, Kind};
use crate::data::Data;
use crate::error::{Fault, Result};

/// The arguments that are read here, that the tensors' shapes repeat, or that only training uses.
const KNOWN: [&str; 22] = [
    "activation_fn",
    "clip_mean",
    "enable_critic_lstm",
    "features_extractor_class",
    "features_extractor_kwargs",
    "full_std",
    "log_std_init",
    "lstm_hidden_size",
    "n_critics",
    "n_lstm_layers",
    "n_quantiles",
    "net_arch",
    "normalize_images",
    "optimizer_class",
    "optimizer_kwargs",
    "ortho_init",
    "share_features_extractor",
    "shared_lstm",
    "squash_output",
    "use_expln",
    "use_sde",
    "with_bias",
];

/// SB3's own feature extractors, whose tensors say all about them.
const EXTRACTORS: [&str; 3] = [
    "stable_baselines3.common.torch_layers.FlattenExtractor",
    "stable_baselines3.common.torch_layers.CombinedExtractor",
    "stable_baselines3.common.torch_layers.NatureCNN",
];

#[derive(Clone, Debug)]
pub struct Options {
    pub arguments: Data,
    /// The class of a feature extractor of the script's own.
    pub extractor: Option<String>,
    pub activation: Activation,
    pub scale_images: bool,
    pub squash: bool,
    pub sde: Option<Sde>,
    pub sde_period: Option<u64>,
    pub clip_mean: Option<f32>,
    pub epsilon: f32,
}

impl Options {
    pub fn read(data: &Data, Kind { family, is_linear, .. }: Kind) -> Result<Self> {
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
            squash: is_sac
                || arguments.flag("squash_output", family == Family::Search && !is_linear)?,
            sde: uses_sde.then_some(sde),
            sde_period: data.number("sde_sample_freq")?.filter(|&n| n >= 1.0).map(|n| n as u64),
            clip_mean: (is_sac && clip_mean > 0.0).then_some(clip_mean as f32),
            epsilon: data.number("exploration_rate")?.unwrap_or(0.0) as f32,
            extractor: arguments
                .name("features_extractor_class")
                .filter(|class| !EXTRACTORS.contains(&class.as_str())),
            arguments,
        })
    }

    /// What the acting network's outputs mean.
    pub fn head(&self, family: Family, actions: &Layout) -> Result<Head> {
        let &Self { squash, sde, sde_period: period, clip_mean, epsilon, .. } = self;
        Ok(match (family, sde) {
            (Family::Dqn | Family::QrDqn, _) => Head::Values { support: None, epsilon },
            (Family::Td3, _) => Head::Deterministic,
            (Family::Search, _) => Head::Mode { squash },
            (_, Some(sde)) => Head::Sde { squash, sde, period, clip_mean },
            (Family::Sac, None) => Head::MeanAndStd,
            // 1.x allowed this, and stretched the actions without any `tanh`.
            (Family::OnPolicy, None) if squash && matches!(actions.space(), Space::Box(_)) => {
                return Err(Fault::Unsupported("`squash_output` without gSDE".into()));
            }
            (Family::OnPolicy, None) => Head::Independent { squash: false },
        })
    }
}

fn refuse_unknown(arguments: &Data, uses_sde: bool) -> Result<()> {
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
        Some("Sigmoid") => Ok(Activation::Sigmoid),
        _ => Err(Fault::Unsupported(format!("the activation `{class}`"))),
    }
}
