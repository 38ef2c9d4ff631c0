//! Joins the stages into a model.

use std::path::Path;

use prost::Message;
use tolman_policy::{Critic, Op, Policy};

use crate::graph::{Graph, IR_VERSION, OPSET};
use crate::opinions::Sources;
use crate::proto::{ModelProto, OperatorSetIdProto, StringStringEntryProto};
use crate::{Error, Output, actions, network, observations};

/// The bytes of an ONNX model that takes the policy's most likely action for a raw observation.
///
/// A policy with a custom encoder gives [`Error::Unsupported`].
pub fn to_onnx(policy: &Policy) -> Result<Vec<u8>, Error> {
    to_onnx_with(policy, &[])
}

/// The same with more outputs, which follow the action's. Values need a policy with its critic.
pub fn to_onnx_with(policy: &Policy, outputs: &[Output]) -> Result<Vec<u8>, Error> {
    let mut graph = Graph::default();
    let network = policy.network();
    let spec = network.spec();
    let critic = policy.critic().filter(|_| outputs.iter().any(|output| output.needs_critic()));
    let is_read = |field: usize| {
        let reads = |op: &Op| match op {
            Op::Field { index, .. } => *index == field,
            other => matches!(other, Op::Input(_) | Op::Custom(_)),
        };
        spec.graph.has(reads) || critic.is_some_and(|critic| critic.graph().has(reads))
    };
    let prepared = observations::prepare(&mut graph, policy.preparer(), is_read, spec.scale_images);
    let mut read = prepared.fields.into_iter();
    let fields = tolman_policy::fields(policy.preparer().layout()).enumerate();
    let fields: Vec<_> = fields.map(|(field, _)| is_read(field).then(|| read.next())?).collect();
    let actor =
        network::forward(&mut graph, (&spec.graph, network.weights()), &fields, None, "memory")?;
    let mut head = network::head(&mut graph, network, actor.output)?;
    if let Some(mask) = prepared.mask {
        head = actions::apply_mask(&mut graph, network.distribution(), mask, head);
    }
    actions::put_out(&mut graph, network.distribution(), head)?;

    let judge = |critic: &Critic| {
        let action = critic.reads_actions(policy.preparer().layout()).then(|| {
            let means = graph.slice(head, 1, 0..network.distribution().sample_width());
            graph.op("Tanh", &[means])
        });
        let steps = (critic.graph(), critic.weights());
        network::forward(&mut graph, steps, &fields, action, "critic_memory")
    };
    let judged = critic.map(judge).transpose()?;
    let sources =
        Sources { policy, actor: &actor, head, judged: judged.as_ref().map(|own| own.output) };
    for (index, &output) in outputs.iter().enumerate() {
        if !outputs[..index].contains(&output) {
            sources.put_out(&mut graph, output)?;
        }
    }
    let memories = [Some(actor), judged].into_iter().filter_map(|results| results?.next_memory);
    for (port, next) in prepared.next_frames.into_iter().chain(memories) {
        graph.output(&port, next);
    }

    let model = ModelProto {
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: Some(graph.finish("policy")),
        opset_import: vec![OperatorSetIdProto { domain: Some(String::new()), version: OPSET }],
        metadata_props: metadata(policy),
        ..signature()
    };
    model.to_bytes()
}

/// Writes the model of [`to_onnx`] to a file, atomically.
///
/// It replaces only what [`expect_replaceable`] allows.
pub fn save_onnx(policy: &Policy, path: impl AsRef<Path>) -> Result<(), Error> {
    save_onnx_with(policy, &[], path)
}

/// The same for the model of [`to_onnx_with`].
pub fn save_onnx_with(
    policy: &Policy,
    outputs: &[Output],
    path: impl AsRef<Path>,
) -> Result<(), Error> {
    expect_replaceable(&path)?;
    Ok(tolman_store::write_bytes(path, &to_onnx_with(policy, outputs)?)?)
}

/// Checks that any file at `path` is empty or an exported model, so that a program can refuse
/// before any work what [`save_onnx`] would.
pub fn expect_replaceable(path: impl AsRef<Path>) -> Result<(), Error> {
    let start = signature().encode_to_vec();
    Ok(tolman_policy::expect_replaceable_by_export(path.as_ref(), "an ONNX model", &start)?)
}

/// The fields that every exported model begins with.
fn signature() -> ModelProto {
    ModelProto { ir_version: IR_VERSION, producer_name: "tolman".into(), ..ModelProto::default() }
}

fn metadata(policy: &Policy) -> Vec<StringStringEntryProto> {
    let entries = [
        ("algo", policy.origin().algo.clone()),
        ("steps", policy.origin().steps.to_string()),
        ("observation_space", policy.observation_layout().space().to_string()),
        ("action_space", policy.action_layout().space().to_string()),
        ("frame_stack", policy.preparer().frame_stack().to_string()),
        ("weights_hash", policy.weights_hash()),
    ];
    entries.map(|(key, value)| StringStringEntryProto { key: key.into(), value }).into()
}
