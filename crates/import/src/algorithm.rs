//! Which algorithm saved a model. The zip does not say, so its policy and settings must tell.

use crate::data::Data;
use crate::error::{Fault, Result};

/// The algorithms that share one form of policy in Stable-Baselines3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// PPO in all its forms, A2C and TRPO.
    OnPolicy,
    /// DQN.
    Dqn,
    /// QR-DQN.
    QrDqn,
    /// SAC and TQC.
    Sac,
    /// TD3 and DDPG.
    Td3,
    /// ARS.
    Search,
}

/// What a model's class of policy says of it.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub family: Family,
    /// Tolman's name for the algorithm.
    pub algo: &'static str,
    pub is_masked: bool,
    /// Whether it is ARS's linear policy, whose defaults differ.
    pub is_linear: bool,
}

pub fn identify(data: &Data) -> Result<Kind> {
    let class = data.unpickle("policy_class", |class| Ok(class.name()))?;
    let (module, name) = class.rsplit_once('.').unwrap_or_default();
    let is_actor_critic = |prefix| {
        let own = name.strip_prefix(prefix);
        matches!(
            own,
            Some("ActorCriticPolicy" | "ActorCriticCnnPolicy" | "MultiInputActorCriticPolicy")
        )
    };
    let is_of = |plain| [plain, "CnnPolicy", "MultiInputPolicy"].contains(&name);
    let (family, algo) = match module {
        "stable_baselines3.common.policies" if is_actor_critic("") => {
            (Family::OnPolicy, on_policy_name(data)?)
        }
        "sb3_contrib.common.maskable.policies" if is_actor_critic("Maskable") => {
            (Family::OnPolicy, "ppo")
        }
        "sb3_contrib.common.recurrent.policies" if is_actor_critic("Recurrent") => {
            (Family::OnPolicy, "ppo")
        }
        "sb3_contrib.ars.policies" if ["ARSPolicy", "ARSLinearPolicy"].contains(&name) => {
            (Family::Search, "ars")
        }
        "stable_baselines3.dqn.policies" if is_of("DQNPolicy") => (Family::Dqn, "dqn"),
        "sb3_contrib.qrdqn.policies" if is_of("QRDQNPolicy") => (Family::QrDqn, "qrdqn"),
        "stable_baselines3.sac.policies" if is_of("SACPolicy") => (Family::Sac, "sac"),
        "sb3_contrib.tqc.policies" if is_of("TQCPolicy") => (Family::Sac, "tqc"),
        "stable_baselines3.td3.policies" if is_of("TD3Policy") => {
            // SB3's DDPG is its TD3 without the delay and without noise on the target.
            let is_ddpg = data.number("policy_delay")? == Some(1.0)
                && data.number("target_noise_clip")? == Some(0.0);
            (Family::Td3, if is_ddpg { "ddpg" } else { "td3" })
        }
        _ => return Err(Fault::Unsupported(format!("the policy class `{class}`"))),
    };
    Ok(Kind {
        family,
        algo,
        is_masked: is_actor_critic("Maskable"),
        is_linear: name == "ARSLinearPolicy",
    })
}

fn on_policy_name(data: &Data) -> Result<&'static str> {
    // All three have `normalize_advantage`, so it comes last.
    let marks = [("clip_range", "ppo"), ("cg_max_steps", "trpo"), ("normalize_advantage", "a2c")];
    let found = marks.into_iter().find(|(setting, _)| data.has(setting)).map(|(_, name)| name);
    found.ok_or_else(|| {
        Fault::Unsupported("an on-policy algorithm other than PPO, A2C and TRPO".into())
    })
}

impl Family {
    /// That of one of Tolman's algorithms, or of its nearest relative. QR-DQN's name is DQN's.
    pub fn of_algo(name: &str) -> Self {
        match name {
            "dqn" | "pqn" => Self::Dqn,
            "sac" | "tqc" | "crossq" | "droq" => Self::Sac,
            "td3" | "ddpg" => Self::Td3,
            "ars" | "cem" | "cma-es" => Self::Search,
            _ => Self::OnPolicy,
        }
    }

    /// Whether only training uses a tensor.
    pub(crate) fn only_trains_with(self, tensor: &str) -> bool {
        let starts: &[_] = match self {
            Self::OnPolicy => &[
                "mlp_extractor.value_net.",
                "value_net.",
                "vf_features_extractor.",
                "lstm_critic.",
                "critic.",
            ],
            Self::Dqn => &["q_net_target."],
            Self::QrDqn => &["quantile_net_target."],
            Self::Sac | Self::Td3 => {
                &["critic.", "critic_target.", "actor_target.", crate::TEMPERATURE]
            }
            Self::Search => &[],
        };
        starts.iter().any(|start| tensor.starts_with(start))
    }

    /// What Tolman's names begin with for the arrays that act.
    pub(crate) fn actor(self) -> &'static str {
        if let Self::Dqn | Self::QrDqn = self { "q_net" } else { "actor" }
    }

    /// SB3's name for the feature extractor of what Tolman calls `network`.
    pub(crate) fn extractor(self, network: &str) -> String {
        match (self, network) {
            (Self::OnPolicy, "critic") => "vf_features_extractor".into(),
            (Self::OnPolicy | Self::Search, _) => "features_extractor".into(),
            (Self::QrDqn, _) => {
                format!("{}.features_extractor", network.replace("q_net", "quantile_net"))
            }
            _ => format!("{network}.features_extractor"),
        }
    }

    /// SB3's name for the `nn.Sequential` with that network's layers.
    pub(crate) fn layers(self, network: &str) -> String {
        match (self, network) {
            (Self::OnPolicy, "actor") => "mlp_extractor.policy_net".into(),
            (Self::OnPolicy, "critic") => "mlp_extractor.value_net".into(),
            (Self::OnPolicy, _) => "mlp_extractor.shared_net".into(),
            (Self::Search, _) => "action_net".into(),
            (Self::Dqn, _) => format!("{network}.q_net"),
            (Self::QrDqn, _) => {
                format!("{}.quantile_net", network.replace("q_net", "quantile_net"))
            }
            (Self::Td3, "actor" | "actor_target") => format!("{network}.mu"),
            (Self::Sac, "actor") => "actor.latent_pi".into(),
            (Self::Sac | Self::Td3, _) => network.into(),
        }
    }
}
