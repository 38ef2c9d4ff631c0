//! Joins the stages into a model.

use std::path::Path;

use tolman_policy::Policy;

use crate::graph::{Graph, IR_VERSION, OPSET};
use crate::proto::{ModelProto, OperatorSetIdProto, StringStringEntryProto};
use crate::{Error, actions, encoder, memory, network, observations};

/// The bytes of an ONNX model that takes the policy's most likely action for a raw observation.
///
/// A policy with a custom encoder gives [`Error::Unsupported`].
pub fn to_onnx(policy: &Policy) -> Result<Vec<u8>, Error> {
    let (mut graph, network) = (Graph::default(), policy.network());
    let (spec, [of_encoder, of_memory, ..]) = (network.spec(), network.parts());
    let fields = encoder::field_specs(policy)?;
    let prepared = observations::prepare(&mut graph, policy.preparer(), &fields, spec.scale_images);
    let mut features = encoder::forward(&mut graph, &fields, of_encoder, &prepared.fields);
    let mut carried = Vec::from_iter(prepared.next_frames);
    if let Some(memory) = &spec.memory {
        let (output, next_memory) = memory::step(&mut graph, memory, of_memory, features);
        features = output;
        carried.push(next_memory);
    }
    let mut head = network::forward(&mut graph, network, features)?;
    if let Some(mask) = prepared.mask {
        head = actions::apply_mask(&mut graph, network.distribution(), mask, head);
    }
    actions::put_out(&mut graph, network.distribution(), head)?;
    for (port, next) in carried {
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
