//! The layers that differ between training and acting.

use tolman_nn::burn::tensor::Device;
use tolman_nn::{Init, Network, Parameter, State, Target, column, read};
use tolman_policy::{Activation, Graph, Op};
use tolman_spaces::Rng;

use crate::twins::{assert_close, random};

pub fn stack(sizes: [usize; 3], batch_norm: bool, noisy: bool) -> Network {
    let mut graph = Graph::input(sizes[0]).unwrap();
    graph.push("0", Op::Dense { outputs: sizes[1] }).unwrap();
    if batch_norm {
        graph.push("0.norm", Op::BatchNorm).unwrap();
    }
    graph.push("", Op::Activation(Activation::Relu)).unwrap();
    graph.push("1", Op::Dense { outputs: sizes[2] }).unwrap();
    let mut network =
        Network::new(graph, Init::Uniform, &mut Rng::new(0), &Device::flex()).unwrap();
    if noisy {
        network.add_noise(0.5, 0);
    }
    network
}

/// One hidden unit with a norm: its weight and bias, the norm's scale and shift, then the head's.
fn tiny(weight: f32) -> Network {
    let mut tiny = stack([1, 1, 1], true, false);
    tiny.parameter = Parameter::new(vec![weight, 0.0, 1.0, 10.0, 1.0, -10.0], &Device::flex());
    tiny
}

fn output(stack: &Network, input: f32) -> f32 {
    read(&stack.infer(column(vec![input], &Device::flex())))[0]
}

#[test]
fn batch_norm_trains_on_the_batch_and_infers_from_running_statistics() {
    let mut network = tiny(1.0);
    assert_close(&read(&network.forward(column(vec![48.0, 52.0], &Device::flex()))), &[-1.0, 1.0]);
    // A tenth of the way from mean 0 and variance 1 to mean 50 and unbiased variance 8.
    assert_close(&[output(&network, 6.0)], &[1.0 / 1.7f32.sqrt()]);
}

#[test]
fn a_target_blends_weights_and_copies_running_statistics() {
    let (mut online, mut target) = (tiny(1.0), Target::of(&tiny(0.0)));
    online.forward(column(vec![48.0, 52.0], &Device::flex()));
    target.follow(&mut online, 0.005);
    assert_close(&target.parameter.values()[..2], &[0.005, 0.0]);
    // Its unit then sees 0.005 · 1200 = 6, with the online mean of 5 and variance of 1.7.
    assert_close(&[output(&target, 1200.0)], &[1.0 / 1.7f32.sqrt()]);
}

#[test]
fn a_target_starts_equal_and_shares_nothing() {
    let mut online = tiny(1.0);
    let (target, before) = (Target::of(&online), output(&online, 2.0));
    online.forward(column(vec![1.0, 5.0], &Device::flex()));
    let zeros = |parameter: &mut Parameter| parameter.follow(&parameter.frozen().zeros_like(), 0.5);
    online.parameters().into_iter().for_each(zeros);
    assert_eq!(output(&target, 2.0), before);
    assert_ne!(output(&online, 2.0), before);
}

#[test]
fn plain_weights_compute_the_same_with_norms_and_noise_folded_in() {
    for (batch_norm, noisy) in [(false, false), (true, false), (false, true), (true, true)] {
        let (mut network, rng, mut weights) =
            (stack([3, 17, 2], batch_norm, noisy), &mut Rng::new(1), Vec::new());
        network.forward(random(rng, 9, 3) * 5.0);
        network.redraw_noise(rng);
        network.append_weights(&mut weights);
        let (values, input) =
            (Parameter::new(weights, &Device::flex()).frozen(), random(rng, 4, 3));
        let weights = vec![tolman_nn::ops::Weights::new(values)];
        let plain =
            tolman_nn::plain::network(network.graph(), weights, input.clone().into(), false);
        assert_close(&read(&plain.output), &read(&network.infer(input)));
    }
}

#[test]
fn weight_noise_is_factorised_learned_and_can_be_cleared() {
    let mut network = stack([4, 2, 1], false, true);
    let weights = |network: &Network| {
        let mut weights = Vec::new();
        network.append_weights(&mut weights);
        weights
    };
    let (means, rng, mut square) = (weights(&network), &mut Rng::new(0), 0.0);
    for _ in 0..10_000 {
        network.redraw_noise(rng);
        let noise: Vec<f32> =
            weights(&network).iter().zip(&means).map(|(noisy, mean)| noisy - mean).collect();
        assert!((noise[0] * noise[3] - noise[1] * noise[2]).abs() < 1e-6);
        square += noise[0] * noise[0] / 10_000.0;
    }
    // The deviation is 0.5 / √4, and each factor's mean square is E|z| = √(2/π).
    assert!((square / (0.0625 * 2.0 / std::f32::consts::PI) - 1.0).abs() < 0.05, "{square}");

    let gradients = network.forward(random(rng, 5, 4)).sum().backward();
    assert_eq!(
        network.parameters().into_iter().filter(|p| p.tracked().grad(&gradients).is_some()).count(),
        2
    );
    network.clear_noise();
    assert_eq!(weights(&network), means);
}

#[test]
fn dropout_zeroes_its_share_in_training_keeps_the_mean_and_is_off_in_acting() {
    let mut graph = Graph::input(1).unwrap();
    graph.push("", Op::Dropout { rate: 0.2 }).unwrap();
    let mut network =
        Network::new(graph, Init::Uniform, &mut Rng::new(0), &Device::flex()).unwrap();
    let ones = column(vec![1.0; 10_000], &Device::flex());
    let [first, second] = [(); 2].map(|()| read(&network.forward(ones.clone())).to_vec());
    assert!(first != second && first.iter().all(|&x| x == 0.0 || x == 1.25));
    // Four standard deviations of the count.
    assert!(first.iter().filter(|&&x| x == 0.0).count().abs_diff(2000) < 160);
    assert_eq!(*read(&network.infer(ones.clone())), *read(&ones));
}
