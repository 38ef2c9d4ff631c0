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
use tolman_policy::{
    Activation, CellKind, CnnKind, CnnSpec, CustomSpec, Encode, EncoderSpec, FieldSpec, Graph,
    Head, MemorySpec, MlpSpec, Network, NetworkSpec, Origin, Policy,
};
use tolman_spaces::transform::Preparer;
use tolman_spaces::{ACTION_MASK, Batch, Layout, Space};

fn policy(observations: &Space, actions: &Space, frame_stack: usize) -> Policy {
    policy_with(observations, actions, frame_stack, None, None)
}

/// Any memory has two layers of 5. The weights count up from 0, so each tells where it came from.
fn policy_with(
    observations: &Space,
    actions: &Space,
    frame_stack: usize,
    encoder: Option<EncoderSpec>,
    memory: Option<CellKind>,
) -> Policy {
    let preparer = Preparer::new(&Layout::new(observations).unwrap(), frame_stack).unwrap();
    // Only some spaces can be normalised.
    let preparer = preparer.clone().normalizing(10.0, 1e-8).unwrap_or(preparer);
    let (actions, head) = (Layout::new(actions).unwrap(), Head::Independent { squash: false });
    let distribution = head.distribution(&actions).unwrap();
    let mut graph = encoder.map_or(Graph::input(preparer.features()), Graph::try_from).unwrap();
    if let Some(kind) = memory {
        graph =
            graph.then(&MemorySpec::new(kind, graph.outputs(), 5, 2).try_into().unwrap()).unwrap();
    }
    let mut mlp =
        MlpSpec::new(graph.outputs(), &[4], head.outputs(&distribution), Activation::Tanh);
    mlp.layer_norm = true;
    let graph = graph.then(&mlp.try_into().unwrap()).unwrap();
    let count = graph.parameters() + distribution.gaussians();
    let weights: Vec<_> = (0..count).map(|index| index as f32).collect();
    let spec = NetworkSpec::new(graph, head, true);
    let network = Network::new(spec, &actions, &weights).unwrap();
    let mut origin = Origin::default();
    (origin.algo, origin.steps) = ("ppo".into(), 1234);
    Policy::new(origin, preparer, Arc::new(network)).unwrap()
}

fn plain() -> Policy {
    policy(&Space::unbounded(&[2, 3]), &Space::discrete_from(-1, 3), 1)
}

/// Reads stacks of two 36×40 colour images.
fn convolutional(kind: CnnKind) -> Policy {
    let encoder = EncoderSpec::Fields(vec![FieldSpec::Cnn(CnnSpec::new(kind, [6, 36, 40], 7))]);
    policy_with(&Space::bytes(&[36, 40, 3]), &Space::discrete(3), 2, Some(encoder), None)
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
        [(&graph.input, "obs.", "frames"), (&graph.output, "action.", "next_frames")]
    {
        let mut found = signature(ports);
        assert_eq!(found.pop().unwrap(), (state, FLOAT, vec![two_frames]));
        found.iter_mut().for_each(|(name, ..)| *name = name.strip_prefix(root).unwrap());
        assert_eq!(found, fields);
    }
    assert_well_formed(&graph);
}

/// TensorRT refuses any other use of them.
#[test]
fn bytes_are_only_cast_from_inputs_and_to_outputs() {
    let graph = graph(&policy(&mixture(), &mixture(), 3));
    let casts = graph.node.iter().filter(|node| node.op_type == "Cast");
    let to_bytes = casts.filter(|cast| cast.attribute[0].i == Some(UINT8.into()));
    let made: Vec<_> = to_bytes.map(|cast| &*cast.output[0]).collect();
    assert_eq!(made, ["action.bits", "action.eye"]);
    for node in &graph.node {
        if node.input.iter().any(|name| ["obs.bits", "obs.eye"].contains(&&**name)) {
            assert_eq!(node.op_type, "Cast");
        }
    }
}

#[test]
fn each_convolutional_network_has_its_operators() {
    let counts =
        [(CnnKind::Nature, [3, 0, 4]), (CnnKind::Impala, [15, 3, 14]), (CnnKind::Small, [1, 0, 2])];
    for (kind, expected) in counts {
        let graph = graph(&convolutional(kind));
        let count = |op| graph.node.iter().filter(|node| node.op_type == op).count();
        assert_eq!(["Conv", "MaxPool", "Relu"].map(count), expected, "{kind:?}");
        assert_eq!(signature(&graph.input)[0], ("obs", UINT8, vec![36, 40, 3]));
        assert_well_formed(&graph);
    }
}

#[test]
fn kernels_are_by_filter_channel_row_and_column() {
    let graph = graph(&convolutional(CnnKind::Small));
    let conv = graph.node.iter().find(|node| node.op_type == "Conv").unwrap();
    let kernels = graph.initializer.iter().find(|constant| constant.name == conv.input[1]).unwrap();
    assert_eq!(kernels.dims, [16, 6, 3, 3]);
    let (filter, channel, row, column) = (11, 4, 2, 1);
    let theirs = ((filter * 6 + channel) * 3 + row) * 3 + column;
    let ours = ((row * 3 + column) * 6 + channel) * 16 + filter;
    assert_eq!(kernels.raw_data[4 * theirs..][..4], (ours as f32).to_le_bytes());
}

#[test]
fn memory_has_ports_of_its_own_after_those_of_a_stack() {
    for (kind, width) in [(CellKind::Lstm, 20), (CellKind::Gru, 10)] {
        let policy = policy_with(&Space::unbounded(&[3]), &Space::discrete(2), 3, None, Some(kind));
        assert_eq!(policy.predictor().memories().next().unwrap().len() as i64, width);
        let graph = graph(&policy);
        let inputs = [("frames", FLOAT, vec![6]), ("memory", FLOAT, vec![width])];
        let outputs = [("next_frames", FLOAT, vec![6]), ("next_memory", FLOAT, vec![width])];
        assert_eq!(signature(&graph.input)[1..], inputs);
        assert_eq!(signature(&graph.output)[1..], outputs);
        assert_well_formed(&graph);
    }
}

#[test]
fn fields_for_critics_are_neither_inputs_nor_part_of_the_state() {
    let space = Space::dict([
        ("a", Space::unbounded(&[7])),
        (ACTION_MASK, Space::multi_binary(&[3])),
        ("b", Space::unbounded(&[2])),
        ("c", Space::bytes(&[4, 5, 3])),
    ]);
    let specs = vec![FieldSpec::Unread, FieldSpec::Flat(4), FieldSpec::Unread];
    let encoder = Some(EncoderSpec::Fields(specs));
    let graph = graph(&policy_with(&space, &Space::discrete(3), 2, encoder, None));
    let inputs = [
        ("obs.action_mask", UINT8, vec![3]),
        ("obs.b", FLOAT, vec![2]),
        ("frames", FLOAT, vec![2]),
    ];
    assert_eq!(signature(&graph.input), inputs);
    assert_well_formed(&graph);
}

#[test]
fn a_custom_encoder_is_refused_by_name() {
    #[derive(Debug)]
    struct Idle;
    impl Encode for Idle {
        fn encode(&self, _: &[f32], _: &Batch, _: &mut Vec<f32>) {}
    }
    let custom = CustomSpec::new("attention", vec![true], 6, 2, Arc::new(Idle));
    let encoder = Some(EncoderSpec::Custom(custom));
    let policy = policy_with(&Space::unbounded(&[3]), &Space::discrete(2), 1, encoder, None);
    let error = to_onnx(&policy).unwrap_err();
    assert_eq!(error.to_string(), r#"cannot export the custom encoder "attention" to ONNX"#);
}

#[test]
fn awkward_keys_get_names_of_their_own() {
    let leaf = || Space::discrete(2);
    let keys = ["", "Reshape_2", "a.b", "a.b_2", "n\0", "n_", "frames", "é /"];
    let fields = keys.map(|key| (key, leaf())).into_iter();
    let space = Space::dict(fields.chain([("a", Space::dict([("b", leaf())]))]));
    let graph = graph(&policy(&space, &space, 2));

    let paths = ["", "Reshape_2", "a.b", "a.b_3", "a.b_2", "frames", "n__2", "n_", "é /"];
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
fn saving_replaces_an_earlier_model_and_leaves_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.onnx");
    save_onnx(&convolutional(CnnKind::Small), &path).unwrap();
    save_onnx(&plain(), &path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), to_onnx(&plain()).unwrap());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn saving_keeps_a_file_of_another_kind_or_producer() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.onnx");
    let foreign = ModelProto { producer_name: "pytorch".into(), ..model(&plain()) };
    for own in [b"notes".to_vec(), foreign.encode_to_vec()] {
        fs::write(&path, &own).unwrap();
        let error = save_onnx(&plain(), &path).unwrap_err().to_string();
        assert!(error.contains("is not an ONNX model that Tolman exported"), "{error}");
        assert_eq!(fs::read(&path).unwrap(), own);
    }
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
