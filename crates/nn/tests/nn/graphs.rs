//! Graphs on the fused path and in forward mode, against the same in plain burn operations.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::ops::{Ran, Weights};
use tolman_nn::{
    Init, Input, Linearized, Network, Observations, Packing, Pixels, ops, plain, read, scalar,
};
use tolman_policy::{
    Activation, CellKind, CnnKind, CnnSpec, Embedding, EncoderSpec, FieldSpec, Filters, Function,
    Graph, Grid, MlpSpec, Op, Places, Plan, PoolKind, Products, Renorm, RowNorm, Shape, Step,
    Window,
};
use tolman_spaces::{Batch, Layout, Rng, Space};

use crate::twins::{assert_close, assert_twins, awkward, flat, random};

const ACTIVATIONS: &[Activation] = &[
    Activation::Tanh,
    Activation::Relu,
    Activation::LeakyRelu,
    Activation::Elu,
    Activation::Silu,
    Activation::Gelu,
    Activation::Mish,
    Activation::Sigmoid,
];

type Masks = Option<Vec<Vec<f32>>>;

fn run(
    is_fused: bool,
    graph: &Graph,
    weights: &[Tensor<2>],
    masks: &Masks,
    input: Input<'_>,
) -> Ran {
    let statistics = graph.steps().last().unwrap().statistics.end;
    let running = flat(random(&mut Rng::new(0), 1, statistics.max(1)).abs());
    let one = |values: &Tensor<2>| Weights {
        values: flat(values.clone()),
        masks: masks.clone(),
        running: masks.as_ref().map(|_| (running.clone(), 1)),
    };
    let weights = weights.iter().map(one).collect();
    match is_fused {
        true => {
            ops::network(&Arc::new(Plan::new(graph.clone())), weights, input, true, &Device::flex())
        }
        false => plain::network(graph, weights, input, true),
    }
}

fn assert_rows_agree(graph: &Graph, masks: &Masks, inputs: [Tensor<2>; 2], tracked: u8) {
    let of = |is_fused, [p, x]: [Tensor<2>; 2]| run(is_fused, graph, &[p], masks, x.into());
    let [fused, plain] = [true, false].map(|is_fused| of(is_fused, inputs.clone()).moments);
    assert_eq!(fused.len(), plain.len());
    fused.iter().zip(&plain).for_each(|(fused, plain)| assert_close(&read(fused), &read(plain)));
    assert_twins(inputs, tracked, |x| of(true, x).output, |x| of(false, x).output);
}

#[test]
fn an_mlp_that_runs_in_halves_and_blocks() {
    for (hidden, rows) in [([64, 64], 100), ([256, 256], 64), ([400, 304], 37), ([300, 200], 17)] {
        for (activation, tracked) in
            [(Activation::Relu, 3), (Activation::Tanh, 3), (Activation::Relu, 2)]
        {
            let (graph, rng) = (
                Graph::try_from(MlpSpec::new(5, &hidden, 2, activation)).unwrap(),
                &mut Rng::new(0),
            );
            let inputs = [random(rng, 1, graph.parameters()) * 0.1, random(rng, rows, 5)];
            assert_rows_agree(&graph, &None, inputs, tracked);
        }
    }
}

#[test]
fn a_pair_of_mlps() {
    for (hidden, outputs, rows) in [([64, 64], 1, 100), ([256, 256], 25, 17), ([7, 3], 2, 1)] {
        for tracked in 0..8 {
            let graph =
                Graph::try_from(MlpSpec::new(5, &hidden, outputs, Activation::Relu)).unwrap();
            let rng = &mut Rng::new(0);
            let [first, second] = [(); 2].map(|()| random(rng, 1, graph.parameters()) * 0.1);
            let of = |is_fused, [a, b, x]: [Tensor<2>; 3]| {
                run(is_fused, &graph, &[a, b], &None, x.into()).output
            };
            assert_twins(
                [first, second, random(rng, rows, 5)],
                tracked,
                |x| of(true, x),
                |x| of(false, x),
            );
        }
    }
}

/// A graph of every kind of step on rows, in which results are read more than once.
fn tangle(width: usize, rng: &mut Rng) -> Graph {
    let mut graph = Graph::input(width).unwrap();
    for _ in 0..1 + rng.below(5) {
        let (last, earlier) = (graph.last(), rng.below(graph.steps().len()));
        let outputs = graph.steps()[earlier].shape.width();
        let layer = graph.push("", Op::Dense { outputs }).unwrap();
        let op = match rng.below(6) {
            0 => Op::Norm(RowNorm::Layer),
            1 => Op::Norm(RowNorm::Rms),
            2 => Op::BatchNorm,
            3 => Op::Dropout { rate: 0.25 },
            _ => Op::Activation(ACTIVATIONS[rng.below(ACTIVATIONS.len())]),
        };
        let mut step = Step::new("", op, &[layer]);
        if step.op == Op::BatchNorm && outputs.is_multiple_of(2) {
            // A pass follows one other, so half of them correct.
            step.renorm.insert(Renorm::default()).warmup_steps = (outputs as u64 / 2) % 2;
        }
        let latest = graph.add_step(step).unwrap();
        match rng.below(6) {
            0 => graph.add("", Op::Add, &[latest, earlier]),
            1 => graph.add("", Op::Add, &[layer, latest]),
            2 => graph.add("", Op::Add, &[latest, latest]),
            3 => graph.add("", Op::Concat, &[last, latest, earlier]),
            _ => Ok(latest),
        }
        .unwrap();
    }
    graph
}

/// A graph of every kind of step on grids and sets, with random sizes.
fn weave(rng: &mut Rng) -> Graph {
    let mut size = |least: usize, most: usize| least + rng.below(most + 1 - least);
    let grid = Grid { height: size(5, 8), width: size(5, 9), channels: size(1, 5) };
    let (filters, width) = (size(1, 19), size(4, 9));
    let mut pair = |least, most| [size(least, most), size(least, most)];
    let window = Window {
        kernel: pair(1, 3),
        stride: pair(1, 2),
        padding: pair(1, 2),
        dilation: pair(1, 2),
    };
    let pooling =
        Window { kernel: pair(2, 2), stride: pair(1, 2), padding: pair(0, 1), dilation: [1; 2] };
    let kind = [PoolKind::Max, PoolKind::Mean][rng.below(2)];
    let functions = [
        Function::Abs,
        Function::Exp,
        Function::Softplus,
        Function::Sin,
        Function::Cos,
        Function::Power(2.0),
        Function::Clamp { low: -0.3, high: 0.4 },
    ];

    let mut graph = Graph::default();
    graph.add("", Op::Input(Shape::Map(grid)), &[]).unwrap();
    graph.push("", Op::Conv(Filters { count: filters, window })).unwrap();
    graph.push("", Op::BatchNorm).unwrap();
    graph.push("", Op::Pool { kind, window: pooling }).unwrap();
    let count = graph.outputs() / filters;
    let places = Places::strided(0, &[(count * filters, 1)]);
    graph.push("", Op::Gather { shape: Shape::Set { count, width: filters }, places }).unwrap();
    graph.push("", Op::Dense { outputs: width }).unwrap();
    let items = graph.push("", Op::Function(functions[rng.below(functions.len())])).unwrap();
    let owner = graph.push("", Op::Dense { outputs: width }).unwrap();
    let mut tied = Step::new("", Op::Dense { outputs: width }, &[owner]);
    tied.tied = Some(owner);
    graph.add_step(tied).unwrap();
    let places = Places::strided(0, &[(width, 1), (count, width)]);
    let keys = graph.push("", Op::Gather { shape: Shape::Row(count * width), places }).unwrap();
    graph
        .add(
            "",
            Op::Products(Products { rows: count, depth: width, columns: count }),
            &[items, keys],
        )
        .unwrap();
    let shares = graph.push("", Op::Softmax).unwrap();
    let mixed = graph
        .add(
            "",
            Op::Products(Products { rows: count, depth: count, columns: width }),
            &[shares, items],
        )
        .unwrap();

    graph.add("", Op::Weights(1), &[]).unwrap();
    let places = Places::strided(0, &[(count * width, 0)]);
    let scale = graph.push("", Op::Gather { shape: Shape::Row(count * width), places }).unwrap();
    let scaled = graph.add("", Op::Mul, &[mixed, scale]).unwrap();
    graph.add("", Op::Constant(vec![0.5, 3.0]), &[]).unwrap();
    let logs = graph.push("", Op::Function(Function::Log)).unwrap();
    graph.add("", Op::Function(Function::Above(0.0)), &[0]).unwrap();
    graph.push("", Op::Function(Function::Affine { scale: 2.0, shift: 0.5 })).unwrap();
    graph.push("", Op::Function(Function::Truncate)).unwrap();
    let embedded = graph.push("", Op::Embedding(Embedding { count: 3, width: 2 })).unwrap();
    graph.add("", Op::Concat, &[scaled, logs, embedded]).unwrap();
    graph
}

/// u · (J v) in forward mode is (Jᵀ u) · v in burn's reverse mode.
fn assert_modes_agree(graph: &Graph, rows: usize, rng: &mut Rng) {
    let [weights, v] = [(); 2].map(|()| random(rng, 1, graph.parameters()) * 0.5);
    let (x, u) =
        (random(rng, rows, graph.steps()[0].shape.width()), random(rng, rows, graph.outputs()));
    let local = Linearized::new(graph, &read(&weights), x.clone().into(), &Device::flex()).unwrap();

    let leaf = weights.autodiff().require_grad();
    let output = run(false, graph, std::slice::from_ref(&leaf), &None, x.into()).output;
    assert_close(&read(&local.output()), &read(&output));
    let terms = leaf.grad(&(output * u.clone()).sum().backward()).unwrap() * v.clone();
    let (ours, theirs) =
        (scalar(&(local.change(&read(&v)) * u).sum()), scalar(&terms.clone().sum()));
    assert!((ours - theirs).abs() <= 1e-5 * scalar(&terms.abs().sum()), "{ours} for {theirs}");
}

fn observations(
    space: &Space,
    rows: usize,
    byte: impl Fn(&mut Rng) -> u8,
    scaled: bool,
    rng: &mut Rng,
) -> Observations {
    let mut batch = Batch::new(&Layout::new(space).unwrap(), rows);
    batch.planes_mut().bytes.fill_with(|| byte(rng));
    batch.planes_mut().floats.fill_with(|| rng.uniform(-1.0, 1.0) as f32);
    Observations::new(&batch, scaled, &Device::flex())
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn mlp(
        sizes in prop::collection::vec(awkward(), 2..5),
        rows in awkward(),
        activation in select(ACTIVATIONS),
        activate_output: bool,
        layer_norm: bool,
        tracked in 0u8..4,
        seed: u64,
    ) {
        let (mut spec, rng) = (MlpSpec::hidden(sizes[0], &sizes[1..], activation), &mut Rng::new(seed));
        // A norm over very few numbers is too ill-conditioned to compare in `f32`.
        (spec.activate_output, spec.layer_norm) = (activate_output, layer_norm && sizes[1..].iter().all(|&size| size > 3));
        let graph = Graph::try_from(spec).unwrap();
        let inputs = [random(rng, 1, graph.parameters()) * 0.3, random(rng, rows, sizes[0])];
        assert_rows_agree(&graph, &None, inputs, tracked);
    }

    #[test]
    fn any_graph_on_rows(width in 6usize..35, rows in select(&[9, 17, 200][..]), is_training: bool, tracked in 0u8..4, seed: u64) {
        let rng = &mut Rng::new(seed);
        let graph = tangle(width, rng);
        let mask = |len| (0..len).map(|_| 2.0 * rng.below(2) as f32).collect();
        let masks = is_training.then(|| graph.steps().iter().map(|step| rows * step.shape.width()).map(mask).collect());
        let inputs = [random(rng, 1, graph.parameters()) * 0.5, random(rng, rows, width)];
        assert_rows_agree(&graph, &masks, inputs, tracked);
    }

    #[test]
    fn forward_mode(width in 6usize..20, rows in 1usize..6, seed: u64) {
        let rng = &mut Rng::new(seed);
        assert_modes_agree(&tangle(width, rng), rows, rng);
    }

    #[test]
    fn memory(
        kind in select(&[CellKind::Lstm, CellKind::Gru][..]),
        [inputs, size] in [awkward(), awkward()],
        lengths in prop::collection::vec(0usize..6, 0..8),
        layers in 1usize..3,
        tracked in 0u8..4,
        seed: u64,
    ) {
        let (mut graph, rng) = (Graph::input(inputs).unwrap(), &mut Rng::new(seed));
        (0..layers).for_each(|_| _ = graph.push("", Op::Memory { kind, size }).unwrap());
        let lengths = [&lengths[..], &[1]].concat();
        let (packing, first) = (Packing::new(&lengths), random(rng, lengths.len(), graph.memory_width()));
        let inputs = [random(rng, 1, graph.parameters()) * 0.3, random(rng, lengths.iter().sum(), inputs)];
        let of = |is_fused, [p, x]: [Tensor<2>; 2]| run(is_fused, &graph, &[p], &None, Input::from(x).in_sequences(&packing, first.clone()));
        let states = [true, false].map(|is_fused| of(is_fused, inputs.clone()).memory.unwrap());
        assert_close(&read(&states[0]), &read(&states[1]));
        assert_twins(inputs, tracked, |x| of(true, x).output, |x| of(false, x).output);
    }
}

proptest! {
    #![proptest_config(Config { cases: 30, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_graph_on_grids_and_sets(rows in select(&[1, 3, 18][..]), tracked in 1u8..4, seed: u64) {
        let rng = &mut Rng::new(seed);
        let graph = weave(rng);
        let inputs = [random(rng, 1, graph.parameters()) * 0.5, random(rng, rows, graph.steps()[0].shape.width())];
        assert_rows_agree(&graph, &None, inputs, tracked);
        assert_modes_agree(&graph, rows, rng);
    }

    #[test]
    fn images(
        kind in select(&[CnnKind::Nature, CnnKind::Impala, CnnKind::Small][..]),
        channels in 1usize..5,
        extra in [0usize..14, 0usize..14],
        rows in 1usize..4,
        // Plain areas make ties in pooling.
        is_plain: bool,
        scaled: bool,
        tracked in 0u8..2,
        seed: u64,
    ) {
        let ([height, width], rng) = (extra.map(|extra| kind.least_side() + extra), &mut Rng::new(seed));
        let byte = |rng: &mut Rng| if is_plain { 200 } else { rng.below(256) as u8 };
        let bytes: Vec<u8> = (0..rows * channels * height * width).map(|_| byte(rng)).collect();
        let pixels = Pixels::new(bytes.chunks(bytes.len() / rows), [channels, height, width], scaled, &Device::flex());
        let numbers: Vec<f32> = bytes.iter().map(|&byte| f32::from(byte) / if scaled { 255.0 } else { 1.0 }).collect();
        for unpack in [ops::unpack, plain::unpack] {
            assert_close(&read(&unpack(&pixels)), &numbers);
        }

        let space = Space::dict([("a", Space::unbounded(&[3])), ("b", Space::bytes(&[channels, height, width])), ("c", Space::unbounded(&[2]))]);
        let obs = observations(&space, rows, byte, scaled, rng);
        let fields = vec![FieldSpec::Unread, FieldSpec::Cnn(CnnSpec::new(kind, [channels, height, width], 9)), FieldSpec::Flat(2)];
        let graph = Graph::try_from(EncoderSpec::Fields(fields)).unwrap();
        let of = |is_fused, weights: [Tensor<2>; 1]| run(is_fused, &graph, &weights, &None, (&obs).into()).output;
        assert_twins([random(rng, 1, graph.parameters()) * 0.1], tracked, |p| of(true, p), |p| of(false, p));
    }
}

#[test]
fn images_in_halves() {
    let rng = &mut Rng::new(0);
    let obs = observations(&Space::bytes(&[2, 12, 12]), 19, |rng| rng.below(256) as u8, true, rng);
    let cnn = FieldSpec::Cnn(CnnSpec::new(CnnKind::Small, [2, 12, 12], 16));
    let graph = Graph::try_from(EncoderSpec::Fields(vec![cnn])).unwrap();
    let of = |is_fused, weights: [Tensor<2>; 1]| {
        run(is_fused, &graph, &weights, &None, (&obs).into()).output
    };
    assert_twins([random(rng, 1, graph.parameters()) * 0.1], 1, |p| of(true, p), |p| of(false, p));
}

/// The input and the first map are each read by a dense layer, and then by a convolution.
#[test]
fn maps_in_strips() {
    let rng = &mut Rng::new(0);
    let shape = Shape::Map(Grid { height: 14, width: 14, channels: 16 });
    let conv = Op::Conv(Filters { count: 32, window: Window::square(3, 1, 1) });
    let mut graph = Graph::default();
    for (op, inputs) in [
        (Op::Input(shape), &[][..]),
        (Op::Dense { outputs: 2 }, &[0]),
        (conv.clone(), &[0]),
        (Op::Activation(Activation::Tanh), &[2]),
        (Op::Dense { outputs: 2 }, &[3]),
        (conv, &[3]),
        (Op::Dense { outputs: 2 }, &[5]),
        (Op::Concat, &[1, 4, 6]),
    ] {
        graph.add("", op, inputs).unwrap();
    }
    for (rows, strips) in [(5, 5), (37, 16)] {
        assert_eq!(Plan::new(graph.clone()).strips(rows), strips);
        for tracked in 1..4 {
            let weights = random(rng, 1, graph.parameters()) * 0.05;
            assert_rows_agree(&graph, &None, [weights, random(rng, rows, shape.width())], tracked);
        }
    }
}

#[test]
fn a_step_that_nothing_reads_is_refused() {
    let mut graph = Graph::input(2).unwrap();
    (0..2).for_each(|_| _ = graph.add("", Op::Dense { outputs: 1 }, &[0]).unwrap());
    let error = Network::new(graph, Init::Uniform, &mut Rng::new(0), &Device::flex()).unwrap_err();
    assert_eq!(error.to_string(), "nothing reads step 1 of the network");
}
