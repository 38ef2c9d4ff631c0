//! A policy's name and its `policy_kwargs` as a run file's `[policy]`.

use tolman_import::Family;
use toml::{Table, Value, toml};

use crate::{Error, Result};

/// What a policy's name stands for, where that is not the algorithm's own default. `encoder` is one
/// that takes the place of the Nature CNN.
pub fn policy_defaults(name: &str, algo: &str, encoder: Option<&str>) -> Result<Table> {
    let mut table = Table::new();
    match name.replace("Lstm", "").as_str() {
        "MlpPolicy" | "MultiInputPolicy" => {}
        "LinearPolicy" => table = toml! { net_arch = [] with_bias = false squash_output = false },
        // As in SBX, whose AdamW decays less than PyTorch's.
        "SimbaPolicy" => {
            table = toml! { simba = true optimizer_class = "adamw" optimizer_kwargs.weight_decay = 1e-4 };
        }
        "CnnPolicy" => {
            let encoder = encoder.unwrap_or("nature");
            table.insert("encoder".into(), encoder.into());
            let has_layers = matches!(Family::of_algo(algo), Family::Sac | Family::Td3);
            let widths = if has_layers { vec![256, 256] } else { Vec::new() };
            table.extend((encoder != "flatten").then(|| ("net_arch".into(), widths.into())));
            table.extend((encoder == "nature").then(|| ("features_dim".into(), 512.into())));
        }
        _ => return Err(Error::Setting(format!("there is no policy {name:?}"))),
    }
    Ok(table)
}

/// Moves the arguments of sb3-contrib's recurrent policies into the table `memory`.
pub fn take_memory(policy: &mut Table) -> Result<()> {
    let mut flag = |key| policy.remove(key).map(|on| on != false.into() && on != 0.into());
    let critic = match (flag("shared_lstm"), flag("enable_critic_lstm")) {
        (Some(true), Some(true)) => {
            return Err(Error::Setting(
                "shared_lstm and enable_critic_lstm cannot both be True".into(),
            ));
        }
        (Some(true), _) => Some(("shared_lstm", "shared")),
        (_, Some(is_own)) => Some(("enable_critic_lstm", if is_own { "own" } else { "linear" })),
        (Some(false), None) => Some(("shared_lstm", "own")),
        (None, None) => None,
    };
    let mut changes = Vec::from_iter(critic.map(|(source, kind)| (source, "critic", kind.into())));
    for (source, key) in [("lstm_hidden_size", "size"), ("n_lstm_layers", "layers")] {
        changes.extend(policy.remove(source).map(|value| (source, key, value)));
    }
    for (source, key, value) in changes {
        let Value::Table(memory) = policy.entry("memory").or_insert(Table::new().into()) else {
            return Err(Error::Setting(format!("{source} needs memory to be a table")));
        };
        if let Some(other) = memory.insert(key.into(), value.clone()).filter(|own| *own != value) {
            return Err(Error::Setting(format!(
                "{source} makes {key} {value}, but it is also given as {other}"
            )));
        }
    }
    Ok(())
}
