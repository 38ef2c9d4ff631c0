//! What a header does when something is wrong.

use std::sync::Arc;

use tolman_policy::{
    Activation, CellKind, CustomSpec, Embedding, Encode, Function, Graph, Op, Policy,
};
use tolman_spaces::{ACTION_MASK, Batch, Space};

use crate::policies::{Design, GAUSSIAN, with_weights};
use crate::program::{C, Folder, play};

#[test]
fn a_bad_observation_gives_its_error_and_changes_nothing() {
    let observations = Space::dict([
        (ACTION_MASK, Space::uniform_box(&[2], 0.0, 1.0)),
        ("choice", Space::discrete_from(1, 3)),
        ("level", Space::uniform_box(&[1], 1.0, 2.0)),
        ("token", Space::uniform_box(&[1], 0.0, 2.0)),
    ]);
    let actions = Space::dict([("pick", Space::discrete(2)), ("push", Space::unbounded(&[1]))]);
    let design = Design::new(observations, 2, actions, GAUSSIAN);
    let mut graph = Graph::default();
    let [choice, level, token] = [0, 1, 2].map(|index| design.field(&mut graph, index));
    let root = graph.add("", Op::Function(Function::Power(0.5)), &[level]).unwrap();
    let row = graph.add("", Op::Embedding(Embedding { count: 3, width: 2 }), &[token]).unwrap();
    graph.add("", Op::Concat, &[choice, root, row]).unwrap();
    graph.push("", Op::Memory { kind: CellKind::Lstm, size: 3 }).unwrap();
    let policy = design.finish(graph);

    let good = [1.0, 1.0, 2.0, 1.5, 1.0];
    let faults = [
        (0, 0.5, 1),
        (0, f64::NAN, 1),
        (1, 0.0, 2),
        (2, 0.0, 1),
        (2, 4.0, 1),
        (2, i32::MIN.into(), 1),
        (3, f64::NAN, 1),
        (3, f64::INFINITY, 1),
        (3, -1.0, 3),
        (4, -1.0, 1),
        (4, 0.5, 1),
        (4, 3.0, 1),
        (4, 1e30, 1),
    ];
    let mut rows = vec![good];
    for (place, value, _) in faults {
        let mut row = [0.0, 1.0, 3.0, 1.2, 2.0];
        row[place] = value;
        rows.push(row);
    }
    rows.push(good);
    let layout = policy.observation_layout();
    let mut batch = Batch::new(layout, rows.len());
    for (number, row) in rows.iter().enumerate() {
        for ((leaf, index), &value) in layout.elements().zip(row) {
            batch.row_mut(number).set_element(leaf, index, value);
        }
    }

    let answers = play(&policy, &batch, 100);
    for (answer, fault) in answers[1..].iter().zip(faults) {
        assert_eq!((answer.status, &answer.action), (fault.2, &answers[0].action), "{fault:?}");
    }
    let mut predictor = policy.predictor();
    for answer in [&answers[0], &answers[rows.len() - 1]] {
        let push = predictor.predict(batch.row(0)).unwrap().planes().floats[0];
        assert!(answer.status == 0 && (answer.action[1] - f64::from(push)).abs() < 1e-5);
    }
}

/// What the self-test returns once some text of the header is replaced.
fn self_test_with(policy: &Policy, old: &str, new: &str) -> String {
    let folder = Folder::with(policy);
    let header = folder.read("policy.h");
    assert!(header.contains(old), "{old}");
    folder.write("policy.h", header.replace(old, new));
    folder
        .write("main.c", "#include \"policy.h\"\nint main(void) { return policy_self_test(); }\n");
    folder.compile(C, "main.c");
    String::from_utf8(folder.run("./a.out; echo $?")).unwrap().trim().into()
}

#[test]
fn the_self_test_finds_a_wrong_weight_a_wrong_choice_and_lost_memory() {
    let design = Design::new(Space::unbounded(&[3]), 1, Space::discrete(3), GAUSSIAN);
    let mut graph = design.input();
    graph.push("", Op::Memory { kind: CellKind::Gru, size: 4 }).unwrap();
    let policy = design.finish(graph);
    assert_eq!(self_test_with(&policy, "#endif", "#endif"), "0");
    // This is too little to change a choice.
    let bias = policy.network().weights().last().unwrap();
    assert_eq!(self_test_with(&policy, &format!("{bias:?}f"), &format!("{:?}f", bias + 1e-3)), "1");
    assert_eq!(self_test_with(&policy, "x[i] > x[best]", "x[i] < x[best]"), "1");
    assert_eq!(self_test_with(&policy, "state->memory[i] = s[", "state->memory[i] = 0 * s["), "2");
}

#[test]
fn the_self_test_accepts_any_side_of_a_tie() {
    let design = Design::new(Space::unbounded(&[3]), 1, Space::discrete(3), GAUSSIAN);
    let tied = with_weights(&design.mlp(&[], Activation::Tanh), &[0.25; 12]);
    assert_eq!(self_test_with(&tied, "x[i] > x[best]", "x[i] >= x[best]"), "0");
}

#[test]
fn a_policy_that_cannot_act_is_refused() {
    let design = Design::new(Space::integers(&[1], 5, 9), 1, Space::discrete(2), GAUSSIAN);
    let mut graph = design.input();
    graph.push("", Op::Embedding(Embedding { count: 2, width: 2 })).unwrap();
    graph.push("", Op::Concat).unwrap();
    let error = tolman_c::to_c(&design.finish(graph), "policy").unwrap_err().to_string();
    assert!(error.starts_with("cannot record a self-test: an embedding has rows"), "{error}");
}

#[test]
fn a_custom_encoder_is_refused_by_name() {
    #[derive(Debug)]
    struct Idle;
    impl Encode for Idle {
        fn encode(&self, _: &[f32], _: &Batch, _: &mut Vec<f32>) {}
    }
    let mut graph = Graph::default();
    let custom = CustomSpec::new("attention", vec![true], 6, 2, Arc::new(Idle));
    graph.add("", Op::Custom(custom), &[]).unwrap();
    let policy = Design::new(Space::unbounded(&[3]), 1, Space::discrete(2), GAUSSIAN).finish(graph);
    let error = tolman_c::to_c(&policy, "policy").unwrap_err();
    assert_eq!(error.to_string(), r#"cannot export the custom encoder "attention" to C"#);
}

#[test]
fn no_observation_is_wild_enough_to_override_a_mask() {
    let observations =
        Space::dict([(ACTION_MASK, Space::multi_binary(&[7])), ("x", Space::unbounded(&[1]))]);
    let actions = Space::dict([("a", Space::discrete(3)), ("b", Space::multi_binary(&[2]))]);
    let policy = Design::new(observations, 1, actions, GAUSSIAN).mlp(&[], Activation::Tanh);
    let policy = with_weights(&policy, &[1.0, -1.0, -0.5, 1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let sizes = [1.0, 1e11, f32::MAX];
    let mut batch = Batch::new(policy.observation_layout(), sizes.len());
    for (row, size) in sizes.into_iter().enumerate() {
        let planes = batch.row_mut(row).into_planes();
        planes.bytes.copy_from_slice(&[0, 1, 1, 1, 0, 0, 1]);
        planes.floats[0] = size;
    }
    for answer in play(&policy, &batch, 1) {
        assert_eq!((answer.status, answer.action), (0, vec![2.0, 0.0, 1.0]));
    }
}

#[test]
fn a_bit_is_0_or_1() {
    let design = Design::new(Space::multi_binary(&[2]), 1, Space::discrete(2), GAUSSIAN);
    let policy = design.mlp(&[], Activation::Tanh);
    let mut batch = Batch::new(policy.observation_layout(), 4);
    for (row, bit) in [0, 1, 2, 255].into_iter().enumerate() {
        batch.row_mut(row).into_planes().bytes[1] = bit;
    }
    let statuses = play(&policy, &batch, 1).into_iter().map(|answer| answer.status);
    assert_eq!(Vec::from_iter(statuses), [0, 0, 1, 1]);
}
