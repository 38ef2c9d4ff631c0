use toml::Value;

use super::{Algo, RunConfig};
use crate::Result;

/// Settings that count only while a switch's value starts with some text, or with one of several.
const DEPENDENT: [(&[&str], &str, &str); 7] = [
    (&["policy.n_quantiles"], "policy.head", "quantile|implicit"),
    (&["policy.n_atoms", "policy.v_min", "policy.v_max"], "policy.head", "categorical"),
    (&["policy.noisy_std_init"], "policy.noisy", "true"),
    (&["replay.alpha", "replay.beta"], "replay.kind", "prioritized"),
    (&["replay.goal_selection_strategy", "replay.n_sampled_goal"], "replay.kind", "hindsight"),
    (&["params.target_entropy"], "params.ent_coef", "auto"),
    (
        &[
            "params.sde_sample_freq",
            "policy.full_std",
            "policy.use_expln",
            "policy.learn_features",
            "policy.clip_mean",
        ],
        "params.use_sde",
        "true",
    ),
];

impl RunConfig {
    /// What is allowed but probably not meant: changed settings that have no effect, and a run too
    /// short to learn.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let own = self.flattened()?;
        let defaults = Self::new(Algo::named(self.algo.name())?, self.env.clone()).flattened()?;
        let get = |key: &str| own.iter().find(|(name, _)| name == key).map(|(_, value)| value);
        let changed = || own.iter().filter(|entry| !defaults.contains(entry)).map(|(name, _)| name);

        let mut warnings = Vec::new();
        for (keys, switch, needed) in DEPENDENT {
            let is_off = |value: &&Value| {
                !needed.split('|').any(|own| value.to_string().trim_matches('"').starts_with(own))
            };
            if let Some(value) = get(switch).filter(is_off) {
                let idle = changed().filter(|name| keys.iter().any(|key| name.starts_with(key)));
                warnings.extend(
                    idle.map(|name| format!("{name} has no effect while {switch} is {value}")),
                );
            }
        }
        let mut warn_of = |keys: &[&str], reason: &str| {
            let idle = changed().filter(|name| keys.contains(&name.as_str()));
            warnings.extend(idle.map(|name| format!("{name} has no effect {reason}")));
        };
        if get("policy.memory.kind").is_none() {
            warn_of(&["replay.sequence_length", "replay.burn_in"], "without policy.memory");
        }
        if get("policy.net_arch").and_then(Value::as_array).is_some_and(Vec::is_empty)
            && get("policy.residual_blocks").and_then(Value::as_integer).unwrap_or(0) == 0
        {
            let keys =
                ["policy.dropout", "policy.layer_norm", "policy.rms_norm", "policy.batch_norm"];
            warn_of(&keys, "without hidden layers, which policy.net_arch gives");
        }
        if get("policy.n_atoms").is_none() {
            warn_of(&["policy.v_min", "policy.v_max"], "without policy.n_atoms");
        }
        if matches!(&self.algo, Algo::Sac(sac) if !sac.policy.target_critics) {
            warn_of(
                &["params.tau", "params.target_update_interval"],
                "without policy.target_critics",
            );
        }
        if self.algo.is_offline() {
            warn_of(&["n_envs", "checkpoint.store_episodes"], "offline");
        }
        if self.data.is_none() {
            warn_of(&["params.demonstration_share"], "without [data]");
        }
        if get("params.actor_beta").is_some() {
            warn_of(&["params.alpha"], "beside params.actor_beta");
        }
        if self.algo.name() == "npg" {
            warn_of(&["params.line_search_shrinking_factor"], "without a line search");
        }
        if matches!(self.algo, Algo::Cem(_) | Algo::CmaEs(_) | Algo::Ars(_)) {
            let keys = ["normalize.reward", "normalize.clip_reward", "normalize.gamma"];
            warn_of(&keys, "on a search, which compares raw returns");
            // Memory is off by default, so each of its keys counts as changed.
            if get("policy.memory.critic").and_then(Value::as_str) != Some("own") {
                warn_of(&["policy.memory.critic"], "on a search, which has no critic");
            }
        }
        let learning_starts = get("params.learning_starts").and_then(Value::as_integer);
        if let Some(start) = learning_starts.filter(|&start| self.steps <= start as u64) {
            warnings.push(format!(
                "the run's {} steps do not pass params.learning_starts ({start})",
                self.steps
            ));
        }
        Ok(warnings)
    }
}
