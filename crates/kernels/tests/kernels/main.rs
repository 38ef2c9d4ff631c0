//! The kernels against naive `f64` arithmetic. `tolman-nn` tests the optimizer steps.

mod helper;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_kernels::{Activation, Dense, exp, sum_of_squares, transpose};

fn numbers(len: usize) -> impl Strategy<Value = Vec<f32>> {
    prop::collection::vec(-1f32..1.0, len)
}

/// A layer, its parameters, a batch and the gradient of its outputs.
fn cases() -> impl Strategy<Value = (Dense, Vec<f32>, Vec<f32>, Vec<f32>)> {
    let size = || prop_oneof![1usize..20, 30usize..35, 47usize..50, 63usize..67, Just(131)];
    (size(), size(), size()).prop_flat_map(|(inputs, outputs, rows)| {
        let layer = Dense { inputs, outputs };
        (Just(layer), numbers(layer.parameters()), numbers(rows * inputs), numbers(rows * outputs))
    })
}

fn assert_sums(actual: &[f32], terms: usize, term: impl Fn(usize, usize) -> f32) {
    for (index, &actual) in actual.iter().enumerate() {
        let expected: f64 = (0..terms).map(|k| f64::from(term(index, k))).sum();
        assert!((f64::from(actual) - expected).abs() < 2e-5, "{index}: {actual} for {expected}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_layer_and_its_gradients_match_their_sums((layer, p, x, dy) in cases()) {
        let (Dense { inputs, outputs }, scratch) = (layer, &mut Vec::new());
        let rows = x.len() / inputs;
        let (mut y, mut dp, mut dx) = (vec![9.0; dy.len()], vec![9.0; p.len()], vec![9.0; x.len()]);
        layer.forward(None, &p, &x, &mut y, scratch);
        layer.parameter_gradient(&x, &dy, &mut dp, scratch);
        layer.input_gradient(None, &p, &dy, &mut dx, scratch);

        // The bias is the weight of one more input, which is always 1.
        let input = |row: usize, i: usize| if i < inputs { x[row * inputs + i] } else { 1.0 };
        assert_sums(&y, inputs + 1, |at, i| input(at / outputs, i) * p[i * outputs + at % outputs]);
        assert_sums(&dp, rows, |at, row| input(row, at / outputs) * dy[row * outputs + at % outputs]);
        assert_sums(&dx, outputs, |at, o| dy[at / inputs * outputs + o] * p[at % inputs * outputs + o]);
    }

    #[test]
    fn a_row_is_the_same_alone_and_in_a_batch((layer, p, x, mut batch) in cases()) {
        let run = |x: &[f32], y: &mut [f32]| {
            layer.forward(None, &p, x, y, &mut Vec::new());
            Activation::Tanh.apply(y);
        };
        run(&x, &mut batch);
        for (x, expected) in x.chunks(layer.inputs).zip(batch.chunks(layer.outputs)) {
            let mut alone = vec![0.0; layer.outputs];
            run(x, &mut alone);
            prop_assert_eq!(alone, expected);
        }
    }

    #[test]
    fn transposing_and_squaring_match_their_definitions((layer, _, x, _) in cases()) {
        let (columns, rows, mut out) = (layer.inputs, x.len() / layer.inputs, vec![0.0; x.len()]);
        transpose(&x, columns, &mut out);
        prop_assert!((0..x.len()).all(|at| out[at] == x[at % rows * columns + at / rows]));
        let squares: f64 = x.iter().map(|&x| f64::from(x).powi(2)).sum();
        prop_assert!((f64::from(sum_of_squares(&x)) / squares - 1.0).abs() < 1e-5);
    }
}

/// Both signs, from 1e-6 to 80.
fn sweep() -> Vec<f32> {
    (0..1821)
        .flat_map(|step| [1.0, -1.0].map(|sign| sign * 1e-6 * (0.01 * step as f32).exp()))
        .collect()
}

fn formula(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Tanh => x.tanh(),
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => x * normal_distribution(x),
        Activation::Mish => x * x.exp().ln_1p().tanh(),
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        _ if x > 0.0 => x,
        Activation::Relu => 0.0,
        Activation::LeakyRelu => 0.01 * x,
        Activation::Elu => x.exp_m1(),
    }
}

/// Φ(x) = ½ + φ(x) · (x + x³/3 + x⁵/(3·5) + …).
fn normal_distribution(x: f64) -> f64 {
    let (x, mut term, mut sum) = (x.clamp(-8.0, 8.0), 1.0, 1.0);
    for odd in (3..400).step_by(2) {
        term *= x * x / f64::from(odd);
        sum += term;
    }
    0.5 + (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt() * x * sum
}

#[test]
fn gated_activations_and_their_slopes_match_their_formulas() {
    for activation in [Activation::Silu, Activation::Gelu, Activation::Mish] {
        let (mut y, mut slopes) = (sweep(), vec![1.0; sweep().len()]);
        activation.apply(&mut y);
        activation.backward(&sweep(), &mut slopes);
        for ((x, y), slope) in sweep().into_iter().map(f64::from).zip(y).zip(slopes) {
            let f = |x| formula(activation, x);
            // Each is x times a gate from 0 to 1, which is within a few roundings.
            assert!((f64::from(y) - f(x)).abs() <= 4e-7 * x.abs(), "{activation:?}({x}) = {y}");
            let expected = (f(x + 1e-5) - f(x - 1e-5)) / 2e-5;
            assert!((f64::from(slope) - expected).abs() < 3e-6, "{activation:?}'({x}) = {slope}");
        }
        let (mut extremes, mut slopes) = ([f32::NAN, f32::MAX, f32::MIN], [1.0; 2]);
        activation.backward(&extremes[1..], &mut slopes);
        activation.apply(&mut extremes);
        assert!(extremes[0].is_nan());
        assert_eq!((&extremes[1..], slopes), (&[f32::MAX, 0.0][..], [1.0, 0.0]), "{activation:?}");
    }
}

#[test]
fn activations_and_their_slopes_match_their_formulas() {
    for activation in [
        Activation::Tanh,
        Activation::Relu,
        Activation::LeakyRelu,
        Activation::Elu,
        Activation::Sigmoid,
    ] {
        let (mut y, mut slopes) = (sweep(), vec![1.0; sweep().len()]);
        activation.apply(&mut y);
        activation.backward(&y, &mut slopes);
        for ((x, y), slope) in sweep().into_iter().map(f64::from).zip(y).zip(slopes) {
            let f = |x| formula(activation, x);
            assert!((f64::from(y) - f(x)).abs() <= 4e-7 * f(x).abs(), "{activation:?}({x}) = {y}");
            let expected = (f(x + 1e-7) - f(x - 1e-7)) / 2e-7;
            assert!((f64::from(slope) - expected).abs() < 1e-6, "{activation:?}'({x}) = {slope}");
        }
        let mut extremes = [f32::NAN, f32::MAX];
        activation.apply(&mut extremes);
        assert!(extremes[0].is_nan());
        assert_eq!(f64::from(extremes[1]), formula(activation, f32::MAX.into()));
    }
}

#[test]
fn exp_is_accurate_and_saturates() {
    let mut y = sweep();
    exp(&mut y);
    for (x, y) in sweep().into_iter().zip(y) {
        assert!((f64::from(y) / f64::from(x).exp() - 1.0).abs() < 3e-7, "exp({x}) = {y}");
    }
    let mut extremes = [f32::NEG_INFINITY, -200.0, 0.0, 200.0, f32::NAN];
    exp(&mut extremes);
    assert_eq!(extremes[..4], [0.0, 0.0, 1.0, f32::INFINITY]);
    assert!(extremes[4].is_nan());
}

#[test]
fn a_layer_large_enough_for_blocks_equals_its_narrow_slices() {
    let (layer, rows, scratch) = (Dense { inputs: 1900, outputs: 144 }, 53, &mut Vec::new());
    let wave = |len: usize| (0..len).map(|i| (i as f32).sin()).collect::<Vec<_>>();
    let (p, x, mut y) = (wave(layer.parameters()), wave(rows * 1900), vec![9.0; rows * 144]);
    layer.forward(None, &p, &x, &mut y, scratch);
    for first in (0..144).step_by(24) {
        let slice = |all: &[f32]| {
            all.chunks(144).flat_map(|row| &row[first..first + 24]).copied().collect::<Vec<_>>()
        };
        let mut narrow = vec![9.0; rows * 24];
        Dense { outputs: 24, ..layer }.forward(None, &slice(&p), &x, &mut narrow, scratch);
        assert_eq!(narrow, slice(&y));
    }

    // Long batches are taken in blocks too.
    let (layer, rows) = (Dense { inputs: 50, outputs: 272 }, 1000);
    let (x, dy) = (wave(rows * 50), wave(rows * 272).iter().map(|x| x * 0.1).collect::<Vec<_>>());
    let mut dp = vec![9.0; layer.parameters()];
    layer.parameter_gradient(&x, &dy, &mut dp, scratch);
    assert_sums(&dp[..50 * 272], rows, |at, row| x[row * 50 + at / 272] * dy[row * 272 + at % 272]);
}

#[test]
fn tanh_never_leaves_its_bounds() {
    let mut values: Vec<_> = (0..1_000_000).map(|step| 5.0 + 5e-6 * step as f32).collect();
    Activation::Tanh.apply(&mut values);
    assert!(values.iter().all(|y| (0.9999..=1.0).contains(y)));
}

#[test]
fn an_activation_within_a_product_equals_one_after_it() {
    let wave = |len: usize| (0..len).map(|i| (i as f32).sin()).collect::<Vec<_>>();
    let shapes = [
        (3, 5, 4),
        (40, 3, 7),
        (19, 35, 13),
        (256, 256, 32),
        (400, 496, 13),
        (496, 400, 1),
        (528, 560, 50),
    ];
    for ((inputs, outputs, rows), activation) in
        shapes.into_iter().flat_map(|shape| [(shape, Activation::Relu), (shape, Activation::Tanh)])
    {
        let (layer, scratch) = (Dense { inputs, outputs }, &mut Vec::new());
        let [p, x, dy] = [layer.parameters(), rows * inputs, rows * outputs].map(wave);
        let ([mut y, mut fused_y], [mut dx, mut fused_dx]) =
            ([dy.clone(), dy.clone()], [x.clone(), x.clone()]);
        // Row by row, which takes neither blocks nor the transposed form.
        for row in 0..rows {
            let (of_x, of_y) =
                (row * inputs..(row + 1) * inputs, row * outputs..(row + 1) * outputs);
            layer.forward(None, &p, &x[of_x.clone()], &mut y[of_y.clone()], scratch);
            layer.input_gradient(None, &p, &dy[of_y], &mut dx[of_x], scratch);
        }
        activation.apply(&mut y);
        activation.backward(&x, &mut dx);
        layer.forward(Some(activation), &p, &x, &mut fused_y, scratch);
        layer.input_gradient(Some((activation, &x)), &p, &dy, &mut fused_dx, scratch);
        assert!(y == fused_y && dx == fused_dx, "{layer:?} with {activation:?}");
    }
}
