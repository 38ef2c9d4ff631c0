use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_distributions::{Distribution, Row};
use tolman_kernels::{AdamStep, Dense, RmsPropStep};
use tolman_nn::burn::tensor::{Device, Tensor};
use tolman_nn::{Loss, Rows, Rowwise, matrix, ops, plain, read};
use tolman_policy::{Graph, Op, Support};
use tolman_spaces::{Layout, Rng, Space};

pub fn random(rng: &mut Rng, rows: usize, columns: usize) -> Tensor<2> {
    matrix(
        (0..rows * columns).map(|_| rng.uniform(-1.0, 1.0) as f32).collect(),
        columns,
        &Device::flex(),
    )
}

pub fn flat(tensor: Tensor<2>) -> Tensor<1> {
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
pub fn assert_twins<const N: usize>(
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

pub fn awkward() -> impl Strategy<Value = usize> {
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

#[test]
fn projection_splits_mass_between_neighbours_and_keeps_it_at_the_ends() {
    let row = |values: &[f32]| matrix(values.to_vec(), values.len(), &Device::flex());
    let support = Support { atoms: 4, low: -2.0, high: 4.0 };
    let logits = row(&[0.125, 0.25, 0.5, 0.125]).log();
    for targets in [ops::categorical_targets, plain::categorical_targets] {
        // The returns become −4.5, 0.5, 5.5 and 10.5.
        let spread = targets(&logits, &row(&[0.5]), &row(&[2.5]), support);
        assert_close(&read(&spread), &[0.125, 0.1875, 0.0625, 0.625]);
    }
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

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
    fn losses(rows in awkward(), clip in 0.01f32..0.6, tracked in 0u8..16, seed: u64) {
        let rng = &mut Rng::new(seed);
        let [x, a, b] = [(); 3].map(|()| random(rng, rows, 1));
        assert_twins([x.clone()], 1, |[x]| ops::mean_squared_error(x, &a).unsqueeze(), |[x]| (x - a.clone()).square().mean().unsqueeze());
        assert_twins([x], 1, |[x]| ops::weighted_mean(x, &a).unsqueeze(), |[x]| (x * a.clone()).mean().unsqueeze());

        let sum = |of: fn(Tensor<2>) -> Rowwise, [w, x, y, z]: [Tensor<2>; 4]| {
            let ratio = (of(w) - &a).exp();
            let surrogate = -(ratio.clone() * &b).min(ratio.clamp(1.0 - clip, 1.0 + clip) * &b).mean();
            let error = ((of(y) - &a).clamp(-clip, clip) + &b).square().mean();
            let loss = surrogate + of(x.clone()).mean() * f64::from(clip) + error * 3.0 + of(z).square().mean();
            Tensor::from(loss + Loss::from(x.sum())).unsqueeze()
        };
        let inputs = [(); 4].map(|()| random(rng, rows, 1));
        assert_twins(inputs, tracked, |x| sum(Rowwise::new, x), |x| sum(Rowwise::plain, x));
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
    fn categorical(rows in awkward(), atoms in awkward(), sets in 1usize..4, seed: u64) {
        let (rng, atoms) = (&mut Rng::new(seed), atoms + 1);
        let support = Support { atoms, low: -1.0, high: 2.0 };
        let (x, targets) = (random(rng, rows, sets * atoms) * 3.0, random(rng, rows, atoms).abs());
        assert_twins([x.clone()], 1, |[x]| ops::expectations(x, support), |[x]| plain::expectations(x, support));
        assert_twins([x.clone()], 1, |[x]| ops::cross_entropy(x, &targets), |[x]| plain::cross_entropy(x, &targets));
        let (rewards, discounts) = (random(rng, rows, 1), random(rng, rows, 1).abs());
        let [fused, plain] = [ops::categorical_targets, plain::categorical_targets].map(|of| of(&x, &rewards, &discounts, support));
        assert_close(&read(&fused), &read(&plain));
    }

    #[test]
    fn changes_of_weights(inputs in awkward(), outputs in awkward(), seed: u64) {
        let rng = &mut Rng::new(seed);
        let mut graph = Graph::input(inputs).unwrap();
        for op in [Op::BatchNorm, Op::Dense { outputs }, Op::BatchNorm] {
            graph.push("", op).unwrap();
        }
        let (layers, statistics) = ([(2 * inputs, Dense { inputs, outputs })], flat(random(rng, 1, 2 * (inputs + outputs)).abs()));
        let mut fused = flat(random(rng, 1, graph.parameters()));
        let mut twin = fused.clone();
        ops::unit_weights(&mut fused, &layers);
        plain::unit_weights(&mut twin, &layers);
        ops::fold_statistics(&mut fused, &statistics, &graph);
        plain::fold_statistics(&mut twin, &statistics, &graph);
        assert_close(&read(&fused), &read(&twin));
    }

    #[test]
    fn soft_minimum(rows in awkward(), width in 1usize..5, tracked in 0u8..4, seed: u64) {
        let rng = &mut Rng::new(seed);
        let inputs = [random(rng, rows, width), random(rng, rows, 1)];
        assert_twins(inputs.clone(), tracked, |[x, y]| ops::soft_minimum(x, y, 0.3), |[x, y]| plain::soft_minimum(x, y, 0.3));
        assert_twins(inputs, tracked, |[x, _]| Tensor::from(-Rowwise::new(x).mean()).unsqueeze(), |[x, _]| -x.mean().unsqueeze());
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
    fn sorting(rows in 1usize..5, width in awkward(), seed: u64) {
        // Rounding makes ties.
        let values = (random(&mut Rng::new(seed), rows, width) * 3.0).round();
        prop_assert_eq!(&*read(&plain::sorted(values.clone())), &*read(&ops::sorted(values)));
    }

    #[test]
    fn optimizer_steps(len in awkward(), constants in prop::array::uniform7(0.01f32..0.9), seed: u64) {
        let rng = &mut Rng::new(seed);
        let [gradient_scale, weight_decay, mean_rate, square_rate, step_size, a, b] = constants;
        let adam = AdamStep { gradient_scale, weight_decay, shrink: 1.0 - a * b, mean_rate, square_rate, step_size, root_correction: a, epsilon: b };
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
