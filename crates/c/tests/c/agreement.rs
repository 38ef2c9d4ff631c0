//! Each kind of network, head and space acts in C as it does in the runtime.

use std::collections::HashSet;

use tolman_policy::{
    Activation, Assessment, CellKind, Embedding, Filters, Function, Graph, Head, Op, Places,
    Policy, PoolKind, Products, RowNorm, Sde, Shape, Step, Support, Window,
};
use tolman_spaces::{ACTION_MASK, Batch, Leaf, Plane, Space};

use crate::policies::{Design, GAUSSIAN, draw, with_weights};
use crate::program::play;

const OBSERVATIONS: usize = 10_000;
const EPISODE: usize = 37;
const TOLERANCE: f64 = 1e-5;

/// Compares the actions for [`OBSERVATIONS`] that the runtime acts on. C must refuse the others.
#[track_caller]
fn assert_agrees(policy: &Policy) {
    // About half of the random masks allow nothing.
    let rows = OBSERVATIONS * if policy.preparer().mask_width() > 0 { 3 } else { 1 };
    let observations = draw(policy.observation_layout(), rows);
    let mut predictor = policy.predictor();
    let (mut compared, mut ties, mut largest, mut distinct) = (0, 0, 0f64, HashSet::new());
    for (row, answer) in play(policy, &observations, EPISODE).iter().enumerate() {
        if row % EPISODE == 0 {
            predictor.start_episode(0);
        }
        let Ok(assessment) = predictor.assess(observations.row(row)) else {
            assert_ne!(answer.status, 0, "row {row}");
            continue;
        };
        assert_eq!(answer.status, 0, "row {row}");
        let expected = predictor.predict(observations.row(row)).unwrap();
        for ((leaf, index), &found) in expected.layout().elements().zip(&answer.action) {
            let wanted = expected.element(leaf, index);
            if leaf.plane == Plane::Floats {
                largest = largest.max((found - wanted).abs());
                assert!((found - wanted).abs() <= TOLERANCE, "row {row}: {found}, not {wanted}");
            } else if found != wanted {
                assert!(
                    is_tie(policy, &assessment, leaf, index, found),
                    "row {row}: {found}, not {wanted}"
                );
                ties += 1;
            }
        }
        compared += 1;
        distinct.insert(answer.action[0].to_bits());
    }
    assert!(compared >= OBSERVATIONS && distinct.len() > 1);
    let thread = std::thread::current();
    let name = thread.name().unwrap();
    println!("{name}: {compared} compared, largest difference {largest:.1e}, {ties} ties");
}

/// Whether the runtime would have `found` that integer too, if each of its logits, means or action
/// values were off by at most the tolerance.
fn is_tie(policy: &Policy, assessment: &Assessment, leaf: &Leaf, index: usize, found: f64) -> bool {
    let (distribution, best) = (policy.network().distribution(), assessment.actions());
    let (low, high) = leaf.bounds(index);
    if let Space::Box(_) = leaf.space {
        let boxes = best.layout().elements().filter(|(own, _)| matches!(own.space, Space::Box(_)));
        let place = boxes.take_while(|&(own, at)| (&own.path, at) != (&leaf.path, index)).count();
        let mean = f64::from(assessment.means().unwrap()[place]);
        let confine = |x: f64| match distribution.is_squashed() {
            true => low + 0.5 * (x.tanh() + 1.0) * (high - low),
            false => x.clamp(low, high),
        };
        return (confine(mean - TOLERANCE).round()..=confine(mean + TOLERANCE).round())
            .contains(&found);
    }
    let mut other = best.clone();
    other.row_mut(0).set_element(leaf, index, found);
    let score = |action: &Batch| match policy.network().spec().head {
        Head::Values { .. } => assessment.q_values(action).unwrap()[0],
        _ => assessment.log_probs(action).unwrap()[0],
    };
    f64::from(score(best) - score(&other)) <= 2.0 * TOLERANCE
}

/// A design whose action is the network's output, so that no difference is hidden.
fn transparent(observations: Space, frame_stack: usize) -> Design {
    Design::new(observations, frame_stack, Space::unbounded(&[5]), GAUSSIAN)
}

/// Adds steps that each read the one before, beginning with `input`, and returns the last.
fn chain(graph: &mut Graph, input: usize, ops: impl IntoIterator<Item = Op>) -> usize {
    ops.into_iter().fold(input, |input, op| graph.add("step", op, &[input]).unwrap())
}

fn dense(outputs: usize) -> Op {
    Op::Dense { outputs }
}

fn gather(shape: Shape, axes: &[(usize, usize)]) -> Op {
    Op::Gather { shape, places: Places::strided(0, axes) }
}

/// One array of each kind.
fn mixture() -> Vec<(&'static str, Space)> {
    vec![
        (
            "arm",
            Space::dict([
                ("angle", Space::vector(&[-0.3, 0.0], &[0.5, 2.0])),
                ("gear", Space::discrete_from(-1, 3)),
            ]),
        ),
        ("bits", Space::multi_binary(&[1, 1])),
        ("counts", Space::integers(&[2, 2], -1, 3)),
        ("dials", Space::multi_discrete(&[4, 3])),
        ("huge", Space::discrete_from(1 << 40, 4)),
        ("levels", Space::new_box(Plane::Bytes, &[2], &[0.0], &[4.0])),
    ]
}

#[test]
fn two_layers_of_64_with_a_normaliser() {
    // A mean that is large beside its spread shows any careless rounding.
    let observations = Space::vector(&[-1.0, 1000.0, -8.0], &[1.0, 1000.1, 8.0]);
    assert_agrees(&transparent(observations, 1).normalized().mlp(&[64, 64], Activation::Tanh));
}

#[test]
fn every_activation_and_function() {
    use Activation::{Elu, Gelu, LeakyRelu, Mish, Relu, Sigmoid, Silu, Tanh};
    use Function::{Above, Abs, Affine, Clamp, Cos, Exp, Log, Power, Sin, Softplus, Truncate};
    let design = transparent(Space::uniform_box(&[3], -4.0, 4.0), 1);
    let mut graph = design.input();
    let positive = [Abs, Affine { scale: 0.5, shift: 0.25 }].map(Op::Function);
    let positive = chain(&mut graph, 0, positive);
    let of_any = [Clamp { low: -1.0, high: 2.0 }, Above(-0.5), Truncate, Softplus, Sin, Cos];
    let of_positive = [Power(2.0), Power(0.5), Power(-1.0), Power(1.5), Exp, Log];
    let steps = ([Tanh, Relu, LeakyRelu, Elu, Silu, Gelu, Mish, Sigmoid]
        .map(|kind| (0, Op::Activation(kind)))
        .into_iter())
    .chain(of_any.map(|kind| (0, Op::Function(kind))))
    .chain(of_positive.map(|kind| (positive, Op::Function(kind))));
    let all: Vec<_> = steps.map(|(input, op)| chain(&mut graph, input, [op])).collect();
    graph.add("", Op::Concat, &all).unwrap();
    assert_agrees(&design.finish(graph));
}

#[test]
fn residual_blocks_with_norms_and_tied_weights() {
    let design = transparent(Space::unbounded(&[6]), 1);
    let mut graph = design.input();
    let trunk = chain(&mut graph, 0, [Op::BatchNorm, dense(10)]);
    let layer = chain(&mut graph, trunk, [Op::Norm(RowNorm::Layer), dense(10)]);
    let branch = chain(&mut graph, layer, [Op::Dropout { rate: 0.5 }]);
    graph.add("", Op::Add, &[branch, trunk]).unwrap();
    let mut tied =
        Step::new("again", dense(10), &[graph.push("", Op::Norm(RowNorm::Rms)).unwrap()]);
    tied.tied = Some(layer);
    let again = graph.add_step(tied).unwrap();
    let learned = graph.add("", Op::Weights(10), &[]).unwrap();
    let scaled = graph.add("", Op::Mul, &[learned, again]).unwrap();
    let square = graph.add("", Op::Mul, &[scaled, scaled]).unwrap();
    let fixed = graph.add("", Op::Constant(vec![0.5, -1e-3]), &[]).unwrap();
    graph.add("", Op::Concat, &[square, fixed, trunk, layer, square]).unwrap();
    assert_agrees(&design.finish(graph));
}

#[test]
fn attention_over_embedded_tokens() {
    let design = transparent(Space::integers(&[3], 0, 6), 1);
    let mut graph = design.input();
    let tokens = chain(
        &mut graph,
        0,
        [Op::Embedding(Embedding { count: 7, width: 5 }), Op::Norm(RowNorm::Layer)],
    );
    // Two heads of width 2, over three tokens.
    let by_head = || gather(Shape::Set { count: 6, width: 2 }, &[(2, 2), (3, 4), (2, 1)]);
    let [queries, values] = [(); 2].map(|()| chain(&mut graph, tokens, [dense(4), by_head()]));
    let keys = chain(&mut graph, tokens, [dense(4), gather(Shape::Row(12), &[(4, 1), (3, 4)])]);
    graph
        .add("", Op::Products(Products { rows: 3, depth: 2, columns: 3 }), &[queries, keys])
        .unwrap();
    let shares = graph.push("", Op::Softmax).unwrap();
    let mixed =
        graph.add("", Op::Products(Products { rows: 3, depth: 3, columns: 2 }), &[shares, values]);
    let window = Window { kernel: [1, 3], ..Window::square(1, 1, 0) };
    let along_items =
        [Op::Conv(Filters { count: 5, window }), Op::Pool { kind: PoolKind::Mean, window }];
    chain(&mut graph, mixed.unwrap(), along_items);
    assert_agrees(&design.finish(graph));
}

#[test]
fn convolutions_of_stacked_images() {
    let design = transparent(Space::bytes(&[7, 6, 3]), 2);
    let mut graph = Graph::default();
    let image = graph.add("", Op::Field { index: 0, shape: Shape::image([6, 7, 6]) }, &[]).unwrap();
    let uneven = Window { kernel: [2, 3], stride: [2, 1], padding: [1, 2], dilation: [1, 2] };
    let oblong = Window { kernel: [3, 2], stride: [1, 2], padding: [1, 0], dilation: [1; 2] };
    let steps = [
        Op::Conv(Filters { count: 9, window: uneven }),
        Op::BatchNorm,
        Op::Pool { kind: PoolKind::Max, window: oblong },
        Op::Conv(Filters {
            count: 4,
            window: Window { dilation: [2, 1], ..Window::square(2, 1, 1) },
        }),
        Op::Pool { kind: PoolKind::Mean, window: Window::square(3, 2, 1) },
    ];
    chain(&mut graph, image, steps);
    assert_agrees(&design.finish(graph));
}

#[test]
fn lstms_and_a_gru() {
    let design = transparent(Space::unbounded(&[3]), 1);
    let mut graph = design.input();
    let layers = [(CellKind::Lstm, 6), (CellKind::Gru, 5), (CellKind::Lstm, 7)];
    chain(&mut graph, 0, layers.map(|(kind, size)| Op::Memory { kind, size }));
    assert_agrees(&design.finish(graph));
}

#[test]
fn a_normalised_stack_of_every_kind_of_observation() {
    let images = [("eye", Space::bytes(&[2, 5, 3])), ("map", Space::bytes(&[1, 2, 5]))];
    let observations = Space::dict(mixture().into_iter().chain(images));
    assert_agrees(&transparent(observations, 3).normalized().mlp(&[], Activation::Relu));
}

#[test]
fn every_kind_of_action_with_a_mask_memory_and_a_field_for_critics() {
    let observations = Space::dict([
        (ACTION_MASK, Space::multi_binary(&[16])),
        ("critic_only", Space::unbounded(&[4])),
        ("seen", Space::unbounded(&[4])),
    ]);
    let design = Design::new(observations, 2, Space::dict(mixture()), GAUSSIAN).normalized();
    let mut graph = Graph::default();
    let seen = design.field(&mut graph, 1);
    let memory = chain(&mut graph, seen, [Op::Memory { kind: CellKind::Gru, size: 4 }]);
    graph.add("", Op::Concat, &[memory, seen]).unwrap();
    assert_agrees(&design.finish(graph));
}

#[test]
fn squashed_actions_of_every_kind_with_clipped_means() {
    let head = Head::Sde { squash: true, sde: Sde::default(), period: None, clip_mean: Some(0.8) };
    let design = Design::new(Space::unbounded(&[4]), 1, Space::dict(mixture()), head);
    assert_agrees(&design.mlp(&[8], Activation::Relu));
}

#[test]
fn heads_of_continuous_actions() {
    for head in [Head::MeanAndStd, Head::Deterministic, Head::Mode { squash: false }] {
        let actions = Space::vector(&[-2.0, 0.0], &[2.0, 0.5]);
        let design = Design::new(Space::multi_discrete(&[9, 11]), 1, actions, head);
        assert_agrees(&design.mlp(&[8], Activation::Relu));
    }
}

#[test]
fn action_values_of_unscaled_images() {
    for support in [None, Some(Support { atoms: 11, low: -3.0, high: 5.0 })] {
        let head = Head::Values { support, epsilon: 0.1 };
        let mut design = Design::new(Space::bytes(&[2, 2, 1]), 1, Space::discrete(5), head);
        design.scale_images = false;
        let mut graph = design.input();
        graph.push("", Op::Function(Function::Affine { scale: 0.02, shift: -2.5 })).unwrap();
        assert_agrees(&design.finish(graph));
    }
}

#[test]
fn only_a_near_tie_excuses_another_integer() {
    let values = Head::Values { support: None, epsilon: 0.0 };
    let cases = [
        (Space::discrete(2), GAUSSIAN, 0.0),
        (Space::discrete(2), values, 0.0),
        (Space::multi_binary(&[1]), GAUSSIAN, 0.0),
        (Space::integers(&[1], 0, 1), GAUSSIAN, 0.5),
    ];
    for (actions, head, edge) in cases {
        let policy =
            Design::new(Space::unbounded(&[1]), 1, actions, head).mlp(&[], Activation::Tanh);
        // The last output is the observation, and any other is 0.
        let mut weights = vec![0.0; policy.network().weights().len()];
        weights[policy.network().spec().graph.outputs() - 1] = 1.0;
        let policy = with_weights(&policy, &weights);
        for (margin, is_near) in [(5e-6, true), (5e-5, false)] {
            let assessment = policy.predictor().assess_floats(&[edge + margin]).unwrap();
            let leaf = &policy.action_layout().leaves()[0];
            assert_eq!(is_tie(&policy, &assessment, leaf, 0, 0.0), is_near, "{}", leaf.space);
        }
    }
}
