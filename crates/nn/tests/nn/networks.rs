use tolman_nn::burn::tensor::Device;
use tolman_nn::{
    ActorCritic, ActorCriticSpec, Init, Mlp, NotFinite, Optimizer, OptimizerSpec, Parameter,
    matrix, read,
};
use tolman_policy::{Activation, Head, MlpSpec};
use tolman_spaces::{Layout, Rng, Space};

use crate::twins::{assert_close, random};

fn one_layer(inputs: usize, outputs: usize, init: Init) -> Vec<f32> {
    let spec = MlpSpec::new(inputs, &[], outputs, Activation::Tanh);
    Mlp::new(spec, init, &mut Rng::new(0), &Device::flex()).unwrap().parameter.values().to_vec()
}

#[test]
fn orthogonal_weights_are_orthogonal_with_their_gain() {
    for (inputs, outputs) in [(3, 17), (17, 3), (8, 8)] {
        let mut weights = one_layer(inputs, outputs, Init::Orthogonal { output_gain: 3.0 });
        assert_eq!(weights.split_off(inputs * outputs), vec![0.0; outputs]);
        let w = matrix(weights, outputs, &Device::flex());
        let gram = if inputs < outputs { w.clone().matmul(w.t()) } else { w.clone().t().matmul(w) };
        let side = inputs.min(outputs);
        let expected: Vec<f32> =
            (0..side * side).map(|i| 9.0 * f32::from(i % (side + 1) == 0)).collect();
        assert_close(&read(&gram), &expected);
    }
}

#[test]
fn uniform_weights_fill_pytorchs_range() {
    let largest = one_layer(25, 40, Init::Uniform).into_iter().map(f32::abs).fold(0.0, f32::max);
    assert!((0.198..=0.2).contains(&largest), "{largest}");
}

#[test]
fn gradients_are_clipped_by_their_global_norm() {
    // With a huge epsilon and a learning rate to match, RMSprop is plain gradient descent.
    let descent =
        OptimizerSpec::RmsProp { alpha: 0.5, epsilon: 1e9, weight_decay: 0.0, tf_like: false };
    for (limit, expected) in [(1.0, [-0.6, -0.8]), (10.0, [-3.0, -4.0])] {
        let [mut a, mut b] = [(); 2].map(|()| Parameter::new(vec![0.0], &Device::flex()));
        let mut optimizer = Optimizer::new(descent, &[&mut a, &mut b]);
        let loss = a.tracked() * 3.0 + b.tracked() * 4.0;
        optimizer.step(loss, &mut [&mut a, &mut b], 1e9, limit).unwrap();
        assert_close(&[a.values()[0], b.values()[0]], &expected);
    }
}

#[test]
fn a_bad_loss_or_gradient_is_named_and_changes_nothing() {
    let mut zero = Parameter::new(vec![0.0], &Device::flex());
    let mut optimizer = Optimizer::new(OptimizerSpec::adam(1e-8), &[&mut zero]);
    assert_eq!(
        optimizer.step(zero.tracked().log(), &mut [&mut zero], 0.1, 1.0),
        Err(NotFinite("loss"))
    );
    assert_eq!(
        optimizer.step(zero.tracked().sqrt(), &mut [&mut zero], 0.1, 1.0),
        Err(NotFinite("gradient"))
    );
    assert_eq!((zero.values()[0], optimizer.steps()), (0.0, 0));
}

#[test]
fn the_critic_trains_the_actors_layers_only_if_they_are_shared() {
    for shared in [vec![], vec![5]] {
        let spec = ActorCriticSpec {
            shared: shared.clone(),
            actor: vec![4],
            critic: vec![6],
            activation: Activation::Tanh,
            head: Head::Independent { squash: false },
            orthogonal: true,
            log_std_init: 0.0,
            scale_images: true,
        };
        let (actions, rng) = (Layout::new(&Space::discrete(2)).unwrap(), &mut Rng::new(0));
        let networks = ActorCritic::new(&spec, 3, &actions, rng, &Device::flex()).unwrap();
        let gradients = networks.forward(random(rng, 2, 3)).1.sum().backward();
        let reached =
            networks.actor_parameters().filter(|block| block.tracked().grad(&gradients).is_some());
        assert_eq!(reached.count(), shared.len());
    }
}
