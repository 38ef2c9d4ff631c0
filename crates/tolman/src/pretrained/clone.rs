//! Starting an online algorithm from a clone: a policy that was learned from data alone.

use tolman_policy::{Graph, Head, Network, Op, Policy};
use tolman_train::Agent;
use toml::{Table, Value, toml};

use crate::{Algo, Error, Result, RunFile};

/// The deviation with which it first explores, where an action's bounds are ±1. It is the one that
/// SAC's usual target entropy leads to.
const SPREAD: f64 = 0.1;
/// The keys of a clone's `[policy]` that say nothing of its actor.
const NOT_THE_ACTORS: [&str; 3] = ["n_critics", "optimizer_class", "optimizer_kwargs"];

pub(super) fn is_clone(policy: &Policy) -> bool {
    Algo::named(&policy.origin().algo).is_ok_and(|algo| algo.is_offline())
}

/// A network's outputs are stretched to the bounds, so with others a clone would act otherwise.
pub(super) fn expect_same_actions(policy: &Policy, agent: &Agent) -> Result<()> {
    let (given, own) = (policy.action_layout().space(), agent.action_layout().space());
    if given == own || !is_clone(policy) {
        return Ok(());
    }
    Err(Error::Setting(format!(
        "it was cloned with actions in {given}, but this model's are in {own}. Clone the data \
         again for this environment, by naming it as ENV or giving it to `Dataset.load`, or set \
         action_low and action_high"
    )))
}

/// Changes the part of a run file that makes a clone's network, so that any algorithm can have it.
pub(super) fn adapt_design(design: &mut Table, clone: &Policy) {
    let Some(Value::Table(layers)) = design.get_mut("policy") else { return };
    layers.retain(|key, _| !NOT_THE_ACTORS.contains(&key));
    let squashes = clone.network().distribution().is_squashed();
    layers.insert("squash_output".into(), squashes.into());
    layers.insert("actor_renorm".into(), layers.contains_key("batch_renorm").into());
    layers.extend(squashes.then(|| ("log_std_init".into(), SPREAD.ln().into())));
}

/// Turns fine-tuning on, and makes exploration gentle. A setting that was changed stays.
pub(super) fn make_safe(file: &mut RunFile) -> Result<()> {
    let algo = Algo::named(file.0.get("algo").and_then(Value::as_str).unwrap_or_default())?;
    let mut safe = match &algo {
        Algo::Sac(_) => toml! { ent_coef = "auto_0.01" },
        Algo::Td3(_) => toml! { action_noise = { kind = "normal", sigma = SPREAD } },
        Algo::Dqn(_) | Algo::Pqn(_) => {
            toml! { exploration_initial_eps = 0.02 exploration_final_eps = 0.02 }
        }
        Algo::Cem(_) | Algo::CmaEs(_) => toml! { init_std = 0.002 extra_std = 0.001 },
        Algo::Ars(_) => toml! { delta_std = 0.002 learning_rate = 0.0005 },
        _ => Table::new(),
    };
    let defaults = algo.written()?;
    let own = |key: &str| file.0.get("params")?.get(key);
    safe.retain(|key, _| own(key).is_none_or(|value| defaults.get(key) == Some(value)));

    // Nothing else keeps Q-learning's greedy policy from swinging with each update.
    let is_greedy = matches!(algo, Algo::Dqn(_) | Algo::Pqn(_));
    let mut tuning = if is_greedy {
        toml! { half_life = 50_000 }
    } else {
        Table::new()
    };
    if let Value::Table(given) = own("fine_tuning").cloned().unwrap_or(Table::new().into()) {
        tuning.extend(given);
        safe.insert("fine_tuning".into(), tuning.into());
    }
    file.take_known(toml! { params = safe })
}

/// A clone's graph and its weights, with a last layer that means to `own` what it did to the clone.
pub(super) fn with_last_layer_of(own: &Network, clone: &Network) -> Result<(Graph, Vec<f32>)> {
    let (graph, width) = (&clone.spec().graph, clone.distribution().head_width());
    let mut weights = clone.weights()[..graph.parameters()].to_vec();
    let last_layer = weights.split_off(weights.len() - (graph.latent() + 1) * graph.outputs());
    for (index, row) in last_layer.chunks_exact(graph.outputs()).enumerate() {
        // Any log standard deviations follow the means.
        let means = &row[..width];
        match own.spec().head {
            Head::MeanAndStd => {
                let is_bias = index == graph.latent();
                let log_std = if is_bias { SPREAD.ln() as f32 } else { 0.0 };
                weights.extend(means.iter().copied().chain(vec![log_std; width]));
            }
            // A higher logit tilts an action's returns upward, which keeps the order of actions.
            Head::Values { support: Some(support), .. } => {
                let tilts = (0..support.atoms).map(|atom| atom as f32 / support.atoms as f32 - 0.5);
                weights.extend(means.iter().flat_map(|x| tilts.clone().map(move |tilt| x * tilt)));
            }
            _ => weights.extend(means),
        }
    }
    let outputs = own.spec().head.outputs(clone.distribution());
    Ok((graph.with_op(graph.last(), Op::Dense { outputs })?, weights))
}
