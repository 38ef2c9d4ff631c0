//! Which algorithm saved a model. The zip does not say, so its policy and settings must tell.

use crate::data::Data;
use crate::error::{Fault, Result};

/// The algorithms that share one form of policy.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OnPolicy,
    Dqn,
    QrDqn,
    Sac,
    Td3,
}

/// The family, and Tolman's name for the algorithm.
pub fn identify(data: &Data) -> Result<(Family, &'static str)> {
    let class = data.unpickle("policy_class", |class| Ok(class.name()))?;
    match class.rsplit_once('.').unwrap_or_default() {
        (
            "stable_baselines3.common.policies",
            "ActorCriticPolicy" | "MultiInputActorCriticPolicy",
        ) => Ok((Family::OnPolicy, on_policy_name(data)?)),
        ("stable_baselines3.dqn.policies", "DQNPolicy" | "MultiInputPolicy") => {
            Ok((Family::Dqn, "dqn"))
        }
        ("sb3_contrib.qrdqn.policies", "QRDQNPolicy" | "MultiInputPolicy") => {
            Ok((Family::QrDqn, "qrdqn"))
        }
        ("stable_baselines3.sac.policies", "SACPolicy" | "MultiInputPolicy") => {
            Ok((Family::Sac, "sac"))
        }
        ("sb3_contrib.tqc.policies", "TQCPolicy" | "MultiInputPolicy") => Ok((Family::Sac, "tqc")),
        ("stable_baselines3.td3.policies", "TD3Policy" | "MultiInputPolicy") => {
            // SB3's DDPG is its TD3 without the delay and without noise on the target.
            let is_ddpg = data.number("policy_delay")? == Some(1.0)
                && data.number("target_noise_clip")? == Some(0.0);
            Ok((Family::Td3, if is_ddpg { "ddpg" } else { "td3" }))
        }
        (module, name) => {
            let kind = match () {
                () if module.contains("recurrent") => "recurrent policy",
                () if name.ends_with("CnnPolicy") => "CNN policy",
                () => "policy class",
            };
            Err(Fault::Unsupported(format!("the {kind} `{class}`")))
        }
    }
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
    /// How the names begin of the tensors that only training uses.
    fn training_only(self) -> &'static [&'static str] {
        match self {
            Self::OnPolicy => &["mlp_extractor.value_net.", "value_net.", "vf_features_extractor."],
            Self::Dqn => &["q_net_target."],
            Self::QrDqn => &["quantile_net_target."],
            Self::Sac | Self::Td3 => &["critic.", "critic_target.", "actor_target."],
        }
    }

    /// Whether acting uses a tensor. A feature extractor's is refused.
    pub fn acts_with(self, tensor: &str) -> Result<bool> {
        if self.training_only().iter().any(|start| tensor.starts_with(start)) {
            return Ok(false);
        }
        if tensor.contains("features_extractor.") {
            let what = format!("a CNN or another feature extractor with weights (`{tensor}`)");
            return Err(Fault::Unsupported(what));
        }
        Ok(true)
    }
}
