//! A policy's network as the actor of an agent.

use tolman_policy::{Graph, Head, MemorySpec, Op, Policy, Step};
use tolman_spaces::ndarray::ArrayD;
use tolman_train::{Agent, Weights};
use toml::{Table, Value, toml};

use super::clone::{is_clone, with_last_layer_of};
use crate::{Algo, Error, Result, RunConfig};

/// The `[policy]` of one that keeps no run file, as far as its steps tell.
pub(super) fn layers_of(policy: &Policy) -> Table {
    let spec = policy.network().spec();
    let steps = spec.graph.steps();
    let is_layer =
        |step: &Step| matches!(step.op, Op::Dense { .. }) && !step.name.contains("encoder.");
    let layers = &steps[steps.iter().position(is_layer).unwrap_or(0)..];
    let mut widths = Vec::from_iter(
        layers.iter().filter(|step| is_layer(step)).map(|step| step.shape.width() as i64),
    );
    widths.pop();
    let scale_images = spec.scale_images;
    let mut table = toml! { net_arch = widths normalize_images = scale_images };
    for step in layers {
        if let Op::Activation(activation) = step.op {
            table.extend(Value::try_from(activation).map(|name| ("activation".into(), name)));
        }
    }
    let features = steps.iter().rfind(|step| step.name.contains("encoder.cnn"));
    table.extend(features.map(|last| ("features_dim".into(), (last.shape.width() as i64).into())));
    table.extend(features.is_none().then(|| ("encoder".into(), "flatten".into())));
    if let Some(MemorySpec { kind, size, layers, .. }) = MemorySpec::of(&spec.graph) {
        let (kind, size, layers) = (kind.name().to_lowercase(), size as i64, layers as i64);
        table.insert("memory".into(), toml! { kind = kind size = size layers = layers }.into());
    }
    table
}

fn refuse<T>(reason: &str) -> Result<T> {
    Err(Error::Setting(reason.into()))
}

/// The weights with which the graph of `own` acts as the policy does, if it can.
pub(super) fn acting_weights(policy: &Policy, own: &Policy) -> Result<Vec<f32>> {
    let (given, network) = (policy.network(), own.network());
    let graph = &network.spec().graph;
    let form = |graph: &Graph| {
        Vec::from_iter(
            graph.steps().iter().map(|step| (step.op.clone(), step.inputs.clone(), step.tied)),
        )
    };
    let [theirs, ours] = [policy, own].map(|one| &one.origin().algo);
    let (given_graph, mut values) = match is_clone(policy) && theirs != ours {
        true => with_last_layer_of(network, given)?,
        false => (given.spec().graph.clone(), given.weights().to_vec()),
    };
    if given.distribution().is_squashed() != network.distribution().is_squashed()
        || given_graph.outputs() != graph.outputs()
    {
        return refuse(&format!(
            "this policy of {theirs} turns its outputs into actions otherwise than {ours} does"
        ));
    }
    if form(&given_graph) != form(graph) || given.spec().scale_images != network.spec().scale_images
    {
        return refuse(
            "its network has other layers than this model's; `tolman inspect` shows them",
        );
    }
    values.truncate(graph.parameters());
    Ok(values)
}

/// The arrays with which an agent's actor, and any target of it, has those acting `values`.
pub(super) fn weights_for(
    policy: &Policy,
    mut values: Vec<f32>,
    agent: &mut Agent,
) -> Result<Weights> {
    let (present, own) = (agent.weights()?, agent.policy());
    let (given, network) = (policy.network(), own.network());
    let graph = &network.spec().graph;
    let log_std = given.weights()[given.spec().graph.parameters()..].to_vec();
    let mut arrays = Vec::new();
    graph
        .visit(&mut values, &mut |name, _, values| arrays.push((name.to_owned(), values.to_vec())));
    if let Some(RunConfig { algo: Algo::Dqn(dqn), .. }) = RunConfig::of_policy(&own)?
        && let [.., (_, weight), (_, bias)] = &mut arrays[..]
    {
        let actions = network.distribution().head_width();
        (*weight, *bias) = (dqn.unfold(weight, actions), dqn.unfold(bias, actions));
    }
    // For acting, a batch norm's statistics were folded into its scales and shifts.
    for step in graph.steps().iter().filter(|step| step.op == Op::BatchNorm) {
        let all = |value| vec![value; step.channels()];
        arrays.extend(
            [("mean", 0.0), ("var", 1.0 - step.epsilon())]
                .map(|(array, value)| (format!("{}.{array}", step.name), all(value))),
        );
    }
    // A clone's spread is that of its errors, which is a scale to explore on only if there is no other.
    let has_own_scale =
        is_clone(policy) && !agent.is_offline() && given.distribution().is_squashed();
    if given.spec().head.sde() == network.spec().head.sde()
        && given.weights().len() == network.weights().len()
        && present.contains_key("log_std")
        && !has_own_scale
    {
        arrays.extend((!log_std.is_empty()).then(|| ("log_std".into(), log_std)));
    }

    let actor = if matches!(network.spec().head, Head::Values { .. }) { "q_net" } else { "actor" };
    let mut weights = Weights::new();
    for (name, values) in arrays {
        let full = [format!("{actor}.{name}"), name.clone()]
            .into_iter()
            .find(|full| present.contains_key(full));
        let array = full
            .as_ref()
            .and_then(|full| ArrayD::from_shape_vec(present[full].shape(), values.clone()).ok());
        let Some((full, array)) = full.zip(array) else {
            // A search may leave its biases out.
            if values.iter().all(|&value| value == 0.0) {
                continue;
            }
            return refuse(&format!(
                "this model has no place for its array `{name}`; a checkpoint of the same algorithm has all that it needs"
            ));
        };
        for copy in [full.replacen('.', "_target.", 1), format!("latest.{full}")] {
            weights.extend(present.contains_key(&copy).then(|| (copy, array.clone())));
        }
        weights.insert(full, array);
    }
    Ok(weights)
}
