//! The form of exported models. What they compute is tested against onnxruntime, in
//! `crates/python/tests/test_onnx.py`.

#[allow(dead_code)]
#[path = "../../src/proto.rs"]
mod proto;

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;

use prost::Message;
use proto::{FLOAT, GraphProto, INT64, ModelProto, TensorProto, UINT8, ValueInfoProto};
use tolman_onnx::{Error, save_onnx, to_onnx};
use tolman_policy::{Activation, Head, MlpSpec, Network, NetworkSpec, Origin, Policy};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{Layout, Space};

fn policy(observations: &Space, actions: &Space, frame_stack: usize) -> Policy {
    let preparer = Preparer::new(&Layout::new(observations).unwrap(), frame_stack).unwrap();
    // Only some spaces can be normalised.
    let preparer = preparer.clone().normalizing(10.0, 1e-8).unwrap_or(preparer);
    let (actions, head) = (Layout::new(actions).unwrap(), Head::Independent { squash: false });
    let distribution = head.distribution(&actions).unwrap();
    let (inputs, outputs) = (preparer.layout().features(), head.outputs(&distribution));
    let mut mlp = MlpSpec::new(inputs, &[4], outputs, Activation::Tanh);
    mlp.layer_norm = true;
    let weights = vec![0.5; mlp.parameters() + distribution.gaussians()];
    let network = Network::new(NetworkSpec::new(mlp, head, true), &actions, &weights).unwrap();
    let mut origin = Origin::default();
    (origin.algo, origin.steps) = ("ppo".into(), 1234);
    Policy::new(origin, preparer, Arc::new(network)).unwrap()
}

fn plain() -> Policy {
    policy(&Space::unbounded(&[2, 3]), &Space::discrete_from(-1, 3), 1)
}

fn mixture() -> Space {
    Space::dict([
        ("bits", Space::multi_binary(&[2, 2])),
        ("arm", Space::tuple([Space::uniform_box(&[2], -1.0, 1.0), Space::discrete(3)])),
        ("counts", Space::integers(&[2], -5, 5)),
        ("dials", Space::multi_discrete(&[2, 2, 3])),
        ("eye", Space::bytes(&[4, 5, 3])),
    ])
}

fn model(policy: &Policy) -> ModelProto {
    ModelProto::decode(&to_onnx(policy).unwrap()[..]).unwrap()
}

fn graph(policy: &Policy) -> GraphProto {
    model(policy).graph.unwrap()
}

/// Each port's name, type and shape after the batch axis, which it must have.
fn signature(ports: &[ValueInfoProto]) -> Vec<(&str, i32, Vec<i64>)> {
    let mut signature = Vec::new();
    for port in ports {
        let tensor = port.r#type.as_ref().unwrap().tensor_type.as_ref().unwrap();
        let (batch, rest) = tensor.shape.as_ref().unwrap().dim.split_first().unwrap();
        assert_eq!(batch.dim_param.as_deref(), Some("batch"));
        let shape = rest.iter().map(|axis| axis.dim_value.unwrap()).collect();
        signature.push((&*port.name, tensor.elem_type, shape));
    }
    signature
}

fn names(ports: &[ValueInfoProto]) -> Vec<&str> {
    ports.iter().map(|port| &*port.name).collect()
}

/// Every tensor must be defined once, before it is read, and must be read or put out.
fn assert_well_formed(graph: &GraphProto) {
    let (mut defined, mut read) = (HashSet::new(), HashSet::new());
    let constants = graph.initializer.iter().map(|constant| &*constant.name);
    for name in constants.chain(names(&graph.input)) {
        assert!(defined.insert(name), "{name} is defined twice");
    }
    for node in &graph.node {
        for name in &node.input {
            assert!(defined.contains(&**name), "{name} is read too early");
            read.insert(&**name);
        }
        assert!(defined.insert(&node.output[0]), "{:?} is defined twice", node.output);
    }
    read.extend(names(&graph.output));
    assert_eq!(defined, read);
}

#[test]
fn plain_spaces_have_one_input_and_one_output() {
    let graph = graph(&plain());
    assert_eq!(signature(&graph.input), [("obs", FLOAT, vec![2, 3])]);
    assert_eq!(signature(&graph.output), [("action", INT64, vec![])]);
    assert_well_formed(&graph);
}

#[test]
fn fields_keep_their_shapes_and_types_and_a_stack_adds_a_state() {
    let graph = graph(&policy(&mixture(), &mixture(), 3));
    let fields = [
        ("arm.0", FLOAT, vec![2]),
        ("arm.1", INT64, vec![]),
        ("bits", UINT8, vec![2, 2]),
        ("counts", INT64, vec![2]),
        ("dials", INT64, vec![3]),
        ("eye", UINT8, vec![4, 5, 3]),
    ];
    let two_frames = 2 * (2 + 3 + 4 + 2 + 7 + 60);
    for (ports, root, state) in
        [(&graph.input, "obs.", "state"), (&graph.output, "action.", "next_state")]
    {
        let mut found = signature(ports);
        assert_eq!(found.pop().unwrap(), (state, FLOAT, vec![two_frames]));
        found.iter_mut().for_each(|(name, ..)| *name = name.strip_prefix(root).unwrap());
        assert_eq!(found, fields);
    }
    assert_well_formed(&graph);
}

#[test]
fn awkward_keys_get_names_of_their_own() {
    let leaf = || Space::discrete(2);
    let keys = ["", "Reshape_2", "a.b", "a.b_2", "n\0", "n_", "state", "é /"];
    let fields = keys.map(|key| (key, leaf())).into_iter();
    let space = Space::dict(fields.chain([("a", Space::dict([("b", leaf())]))]));
    let graph = graph(&policy(&space, &space, 2));

    let paths = ["", "Reshape_2", "a.b", "a.b_3", "a.b_2", "n__2", "n_", "state", "é /"];
    assert_eq!(names(&graph.input)[..9], paths.map(|path| format!("obs.{path}")));
    assert_eq!(names(&graph.output)[..9], paths.map(|path| format!("action.{path}")));
    assert_well_formed(&graph);
}

#[test]
fn the_model_says_what_it_is() {
    let policy = plain();
    let model = model(&policy);
    assert_eq!((model.ir_version, model.opset_import[0].version), (7, 13));
    let metadata: Vec<_> =
        model.metadata_props.iter().map(|entry| (&*entry.key, &*entry.value)).collect();
    let expected = [
        ("algo", "ppo"),
        ("steps", "1234"),
        ("observation_space", "Box(-inf, inf, [2, 3], f32)"),
        ("action_space", "Discrete(3, start=-1)"),
        ("frame_stack", "1"),
        ("weights_hash", &policy.weights_hash()),
    ];
    assert_eq!(metadata, expected);
}

#[test]
fn saving_replaces_the_file_and_leaves_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.onnx");
    fs::write(&path, "older").unwrap();
    save_onnx(&plain(), &path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), to_onnx(&plain()).unwrap());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_failure_to_save_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let error = save_onnx(&plain(), folder.path().join("missing/policy.onnx")).unwrap_err();
    assert!(matches!(error, Error::File(_)));
    assert!(error.to_string().contains("policy.onnx"), "{error}");
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_model_of_two_gibibytes_is_refused() {
    // Zeros that are never touched take no memory, as the weights of a real policy would.
    let constant = TensorProto { raw_data: vec![0; 1 << 31], ..TensorProto::default() };
    let graph = GraphProto { initializer: vec![constant], ..GraphProto::default() };
    let model = ModelProto { graph: Some(graph), ..ModelProto::default() };
    let error = model.to_bytes().map(|bytes| bytes.len()).unwrap_err();
    assert!(matches!(error, Error::TooLarge { bytes } if bytes > 1 << 31));
    assert!(error.to_string().contains("smaller than 2 GiB"), "{error}");
}
