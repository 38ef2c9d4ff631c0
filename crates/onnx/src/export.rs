//! Joins the stages into a model.

use std::path::Path;

use tolman_policy::{Op, Policy};

use crate::graph::{Graph, IR_VERSION, OPSET};
use crate::proto::{ModelProto, OperatorSetIdProto, StringStringEntryProto};
use crate::{Error, actions, network, observations};

/// The bytes of an ONNX model that takes the policy's most likely action for a raw observation.
///
/// A policy with a custom encoder gives [`Error::Unsupported`].
pub fn to_onnx(policy: &Policy) -> Result<Vec<u8>, Error> {
    let mut graph = Graph::default();
    let network = policy.network();
    let spec = network.spec();
    let is_read = |field: usize| {
        spec.graph.has(|op| match op {
            Op::Field { index, .. } => *index == field,
            other => matches!(other, Op::Input(_) | Op::Custom(_)),
        })
    };
    let prepared = observations::prepare(&mut graph, policy.preparer(), is_read, spec.scale_images);
    let mut read = prepared.fields.into_iter();
    let fields = tolman_policy::fields(policy.preparer().layout()).enumerate();
    let fields: Vec<_> = fields.map(|(field, _)| is_read(field).then(|| read.next())?).collect();
    let (output, next_memory) = network::forward(&mut graph, network, &fields)?;
    let mut head = network::head(&mut graph, network, output)?;
    if let Some(mask) = prepared.mask {
        head = actions::apply_mask(&mut graph, network.distribution(), mask, head);
    }
    actions::put_out(&mut graph, network.distribution(), head)?;
    for (port, next) in prepared.next_frames.into_iter().chain(next_memory) {
        graph.output(&port, next);
    }

    let model = ModelProto {
        ir_version: IR_VERSION,
        producer_name: "tolman".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: Some(graph.finish("policy")),
        opset_import: vec![OperatorSetIdProto { domain: Some(String::new()), version: OPSET }],
        metadata_props: metadata(policy),
    };
    model.to_bytes()
}

/// Writes the model of [`to_onnx`] to a file, atomically.
pub fn save_onnx(policy: &Policy, path: impl AsRef<Path>) -> Result<(), Error> {
    Ok(tolman_store::write_bytes(path.as_ref(), &to_onnx(policy)?)?)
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
