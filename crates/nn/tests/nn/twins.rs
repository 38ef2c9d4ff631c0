use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_distributions::{Distribution, Row};
use tolman_kernels::Cell;
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::ops::Mean;
use tolman_nn::{AdamStep, Pixels, RmsPropStep, Rows, matrix, ops, plain, read};
use tolman_policy::{Activation, CellKind, CnnKind, CnnSpec, MlpSpec};
use tolman_spaces::{Layout, Rng, Space};

pub fn random(rng: &mut Rng, rows: usize, columns: usize) -> Tensor<2> {
    matrix(
        (0..rows * columns).map(|_| rng.uniform(-1.0, 1.0) as f32).collect(),
        columns,
        &Device::flex(),
    )
}

fn flat(tensor: Tensor<2>) -> Tensor<1> {
    tensor.flatten(0, 1)
}

#[track_caller]
pub fn assert_close(fused: &[f32], plain: &[f32]) {
    assert_eq!(fused.len(), plain.len());
    let scale = plain.iter().fold(1e-3f32, |scale, x| scale.max(x.abs()));
    for (index, (fused, plain)) in fused.iter().zip(plain).enumerate() {
        assert!((fused - plain).abs() <= 3e-5 * scale, "element {index}: {fused} for {plain}");
    }
}

/// Compares two functions' outputs, and their gradients under a random weighting of the outputs.
/// The inputs whose bits are set in `tracked` get gradients.
fn assert_twins<const N: usize>(
    inputs: [Tensor<2>; N],
    tracked: u8,
    fused: impl Fn([Tensor<2>; N]) -> Tensor<2>,
    plain: impl Fn([Tensor<2>; N]) -> Tensor<2>,
) {
    let results = |function: &dyn Fn([Tensor<2>; N]) -> Tensor<2>| {
        let leaves: [Tensor<2>; N] = std::array::from_fn(|i| match tracked >> i & 1 {
            1 => inputs[i].clone().autodiff().require_grad(),
            _ => inputs[i].clone(),
        });
        let output = function(leaves.clone());
        let ([rows, columns], mut results) = (output.dims(), vec![read(&output).to_vec()]);
        if output.is_tracked() {
            let gradients = (output * random(&mut Rng::new(1), rows, columns)).sum().backward();
            for leaf in leaves.iter().filter(|leaf| leaf.is_tracked()) {
                results.push(
                    read(&leaf.grad(&gradients).unwrap_or_else(|| leaf.zeros_like())).to_vec(),
                );
            }
        }
        results
    };
    let (fused, plain) = (results(&fused), results(&plain));
    assert!(fused.len() >= plain.len());
    fused.iter().zip(&plain).for_each(|(fused, plain)| assert_close(fused, plain));
    // A plain twin leaves the graph alone where the output does not depend on an input.
    assert!(fused[plain.len()..].iter().flatten().all(|&slope| slope == 0.0));
}

#[test]
fn an_mlp_that_runs_in_halves_and_blocks() {
    for (hidden, rows) in [([64, 64], 100), ([256, 256], 64), ([400, 304], 37), ([300, 200], 17)] {
        for (activation, tracked) in
            [(Activation::Relu, 3), (Activation::Tanh, 3), (Activation::Relu, 2)]
        {
            let (spec, rng) = (MlpSpec::new(5, &hidden, 2, activation), &mut Rng::new(0));
            let inputs = [random(rng, 1, spec.parameters()) * 0.1, random(rng, rows, 5)];
            assert_twins(
                inputs,
                tracked,
                |[p, x]| ops::mlp(&spec, flat(p), x),
                |[p, x]| plain::mlp(&spec, flat(p), x),
            );
        }
    }
}

#[test]
fn a_pair_of_mlps() {
    for (hidden, outputs, rows) in [([64, 64], 1, 100), ([256, 256], 25, 17), ([7, 3], 2, 1)] {
        for tracked in 0..8 {
            let (spec, rng) =
                (MlpSpec::new(5, &hidden, outputs, Activation::Relu), &mut Rng::new(0));
            let [first, second] = [(); 2].map(|()| random(rng, 1, spec.parameters()) * 0.1);
            assert_twins(
                [first, second, random(rng, rows, 5)],
                tracked,
                |[a, b, x]| ops::mlp_pair(&spec, [flat(a), flat(b)], x),
                |[a, b, x]| plain::mlp_pair(&spec, [flat(a), flat(b)], x),
            );
        }
    }
}

fn awkward() -> impl Strategy<Value = usize> {
    prop_oneof![1usize..9, 15usize..19, 31usize..35, 63usize..67]
}

fn action_space() -> impl Strategy<Value = Space> {
    let part = prop_oneof![
        (1usize..20).prop_map(Space::discrete),
        prop::collection::vec(1usize..5, 1..4).prop_map(|counts| Space::multi_discrete(&counts)),
        (1usize..5).prop_map(|bits| Space::multi_binary(&[bits])),
        (1usize..5).prop_map(|len| Space::uniform_box(&[len], -1.0, 1.0)),
    ];
    prop::collection::vec(part, 1..4).prop_map(Space::tuple)
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn mlp(
        sizes in prop::collection::vec(awkward(), 2..5),
        rows in awkward(),
        activation in prop::sample::select(&[Activation::Tanh, Activation::Relu, Activation::LeakyRelu, Activation::Elu][..]),
        activate_output: bool,
        layer_norm: bool,
        tracked in 0u8..4,
        seed: u64,
    ) {
        let (mut spec, rng) = (MlpSpec::hidden(sizes[0], &sizes[1..], activation), &mut Rng::new(seed));
        // A norm over very few numbers is too ill-conditioned to compare in `f32`.
        (spec.activate_output, spec.layer_norm) = (activate_output, layer_norm && sizes[1..].iter().all(|&size| size > 3));
        let inputs = [random(rng, 1, spec.parameters()) * 0.3, random(rng, rows, sizes[0])];
        assert_twins(inputs, tracked, |[p, x]| ops::mlp(&spec, flat(p), x), |[p, x]| plain::mlp(&spec, flat(p), x));
    }

    #[test]
    fn recur(
        kind in prop::sample::select(&[CellKind::Lstm, CellKind::Gru][..]),
        [inputs, size] in [awkward(), awkward()],
        mut counts in prop::collection::vec(1usize..9, 1..6),
        idle in 0usize..2,
        tracked in 0u8..4,
        seed: u64,
    ) {
        let (cell, rng) = (Cell { kind, inputs, size }, &mut Rng::new(seed));
        counts.sort_by(|a, b| b.cmp(a));
        let first = random(rng, counts[0] + idle, cell.memory_width());
        let [p, x] = [random(rng, 1, cell.parameters()) * 0.3, random(rng, counts.iter().sum(), inputs)];
        let states = [ops::recur, plain::recur].map(|recur| recur(cell, flat(p.clone()), x.clone(), &first, &counts).1);
        assert_close(&read(&states[0]), &read(&states[1]));
        assert_twins([p, x], tracked, |[p, x]| ops::recur(cell, flat(p), x, &first, &counts).0, |[p, x]| plain::recur(cell, flat(p), x, &first, &counts).0);
    }

    #[test]
    fn log_prob_and_entropy(space in action_space(), rows in awkward(), squash: bool, shared_std: bool, tracked in 0u8..4, seed: u64) {
        let (d, rng) = (Distribution::new(&Layout::new(&space).unwrap(), squash).unwrap(), &mut Rng::new(seed));
        let mut samples = vec![0.0; rows * d.sample_width()];
        for sample in samples.chunks_mut(d.sample_width()) {
            d.sample(Row { head: &vec![0.0; d.head_width()], log_std: &vec![0.0; d.gaussians()] }, rng, sample);
        }
        let samples = matrix(samples, d.sample_width(), &Device::flex());
        let inputs = [random(rng, rows, d.head_width()), random(rng, if shared_std { 1 } else { rows }, d.gaussians().max(1))];
        let of = |[head, log_std]: [Tensor<2>; 2]| Rows { head, log_std: (d.gaussians() > 0).then_some(log_std) };

        assert_twins(inputs.clone(), tracked, |x| ops::log_prob(&d, &of(x), &samples), |x| plain::log_prob(&d, &of(x), &samples));
        if !d.is_squashed() {
            assert_twins(inputs, tracked, |x| ops::entropy(&d, &of(x)).unwrap(), |x| plain::entropy(&d, &of(x)).unwrap());
        }
    }

    #[test]
    fn losses(rows in awkward(), clip in 0.01f32..0.6, tracked in 0u8..8, seed: u64) {
        let rng = &mut Rng::new(seed);
        let [x, a, b] = [(); 3].map(|()| random(rng, rows, 1));
        let surrogate = |log_probs| Mean::ClippedSurrogate { log_probs, old_log_probs: &a, advantages: &b, clip_range: clip };
        assert_twins([x.clone()], 1, |[x]| ops::mean_squared_error(x, &a).unsqueeze(), |[x]| plain::mean(Mean::SquaredError(x, &a)).unsqueeze());
        assert_twins([x.clone()], 1, |[x]| ops::weighted_mean(x, &a).unsqueeze(), |[x]| plain::mean(Mean::Weighted(x, &a)).unsqueeze());
        assert_twins([x], 1, |[x]| ops::clipped_surrogate(x, &a, &b, clip).unsqueeze(), |[x]| plain::mean(surrogate(x)).unsqueeze());

        let terms = |[x, y, z]: [Tensor<2>; 3]| [(1.0, surrogate(x)), (-clip, Mean::Negated(y)), (3.0, Mean::SquaredError(z, &b))];
        let inputs = [(); 3].map(|()| random(rng, rows, 1));
        assert_twins(inputs.clone(), tracked, |x| ops::weighted_sum(terms(x)).0.unsqueeze(), |x| plain::weighted_sum(terms(x)).0.unsqueeze());
        assert_twins(inputs, 0, |x| ops::weighted_sum(terms(x)).1.unsqueeze(), |x| plain::weighted_sum(terms(x)).1.unsqueeze());
    }

    #[test]
    fn losses_per_row(rows in awkward(), width in awkward(), targets in awkward(), delta in prop::sample::select(&[1.0, f32::INFINITY][..]), seed: u64) {
        let rng = &mut Rng::new(seed);
        let (x, one, many) = (random(rng, rows, width) * 2.0, random(rng, rows, 1), random(rng, rows, targets));
        let fractions = read(&random(rng, 1, width).abs()).to_vec();
        assert_twins([x.clone()], 1, |[x]| ops::huber(x, &one, delta), |[x]| plain::huber(x, &one, delta));
        assert_twins([x], 1, |[x]| ops::quantile_huber(x, &fractions, &many), |[x]| plain::quantile_huber(x, &fractions, &many));
    }

    #[test]
    fn soft_minimum(rows in awkward(), width in 1usize..5, tracked in 0u8..4, seed: u64) {
        let rng = &mut Rng::new(seed);
        let inputs = [random(rng, rows, width), random(rng, rows, 1)];
        assert_twins(inputs.clone(), tracked, |[x, y]| ops::soft_minimum(x, y, 0.3), |[x, y]| plain::soft_minimum(x, y, 0.3));
        assert_twins(inputs, tracked, |[x, _]| ops::mean(Mean::Negated(x)).unsqueeze(), |[x, _]| plain::mean(Mean::Negated(x)).unsqueeze());
    }

    #[test]
    fn side_by_side(rows in awkward(), widths in [awkward(), awkward()], tracked in 0u8..4, seed: u64) {
        let rng = &mut Rng::new(seed);
        let inputs = widths.map(|width| random(rng, rows, width));
        assert_twins(inputs, tracked, |[a, b]| ops::side_by_side(a, b), |[a, b]| plain::side_by_side(a, b));
    }

    #[test]
    fn squashed_gaussian(rows in awkward(), width in 1usize..7, tracked in 0u8..2, seed: u64) {
        let rng = &mut Rng::new(seed);
        // Wide enough that some log deviations pass their upper limit.
        let (head, draws) = (random(rng, rows, 2 * width) * 2.5, random(rng, rows, width));
        let joined = |(actions, log_probs)| Tensor::cat(vec![actions, log_probs], 1);
        assert_twins([head], tracked, |[x]| joined(ops::squashed_gaussian(x, &draws)), |[x]| joined(plain::squashed_gaussian(x, &draws)));
    }

    #[test]
    fn optimizer_steps(len in awkward(), constants in prop::array::uniform7(0.01f32..0.9), seed: u64) {
        let rng = &mut Rng::new(seed);
        let [gradient_scale, weight_decay, mean_rate, square_rate, step_size, a, b] = constants;
        let adam = AdamStep { gradient_scale, weight_decay, mean_rate, square_rate, step_size, root_correction: a, epsilon: b };
        let rms_prop = RmsPropStep { gradient_scale, weight_decay, square_rate, step_size, inner_epsilon: a, outer_epsilon: b };
        let [p, m, v, gradient] = [(); 4].map(|()| flat(random(rng, 1, len)));
        let mut fused = [p, m, v.abs()];
        let mut twin = fused.clone();

        ops::adam(adam, fused.each_mut(), &gradient);
        plain::adam(adam, twin.each_mut(), &gradient);
        ops::rms_prop(rms_prop, fused.get_disjoint_mut([0, 2]).unwrap(), &gradient);
        plain::rms_prop(rms_prop, twin.get_disjoint_mut([0, 2]).unwrap(), &gradient);
        ops::blend(&mut fused[1], &gradient, a);
        plain::blend(&mut twin[1], &gradient, a);
        fused.iter().zip(&twin).for_each(|(fused, twin)| assert_close(&read(fused), &read(twin)));
        assert_close(&[ops::sum_of_squares(&[&gradient, &twin[0]])], &[plain::sum_of_squares(&[&gradient, &twin[0]])]);
    }
}

proptest! {
    #![proptest_config(Config { cases: 30, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn images(
        kind in prop::sample::select(&[CnnKind::Nature, CnnKind::Impala, CnnKind::Small][..]),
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
        let spec = CnnSpec::new(kind, [channels, height, width], 1);
        let bytes: Vec<u8> = (0..rows * spec.pixels()).map(|_| if is_plain { 200 } else { rng.below(256) as u8 }).collect();
        let pixels = Pixels::new(bytes.chunks(spec.pixels()), spec.image, scaled, &Device::flex());
        let numbers: Vec<f32> = bytes.iter().map(|&byte| f32::from(byte) / if scaled { 255.0 } else { 1.0 }).collect();
        for unpack in [ops::unpack, plain::unpack] {
            assert_close(&read(&unpack(&pixels)), &numbers);
        }
        let inputs = [random(rng, 1, spec.conv_parameters()) * 0.1];
        assert_twins(inputs, tracked, |[p]| ops::convolutions(&spec, flat(p), &pixels), |[p]| plain::convolutions(&spec, flat(p), &pixels));
    }
}
