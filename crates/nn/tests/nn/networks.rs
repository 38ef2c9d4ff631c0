use tolman_nn::burn::tensor::Device;
use tolman_nn::{
    Error, Init, Input, Mlp, Network, Optimizer, OptimizerSpec, Packing, Parameter, built_devices,
    choose_device, gather, matrix, read,
};
use tolman_policy::{Activation, CellKind, DeviceKind, MemorySpec, MlpSpec};
use tolman_spaces::Rng;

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
    assert!(matches!(
        optimizer.step(zero.tracked().log(), &mut [&mut zero], 0.1, 1.0),
        Err(Error::NotFinite("loss"))
    ));
    assert!(matches!(
        optimizer.step(zero.tracked().sqrt(), &mut [&mut zero], 0.1, 1.0),
        Err(Error::NotFinite("gradient"))
    ));
    assert_eq!((zero.values()[0], optimizer.steps()), (0.0, 0));
}

#[test]
fn adamw_shrinks_weights_apart_from_their_gradient() {
    // Adam's first step is the learning rate, against the gradient's sign.
    let (betas, epsilon, weight_decay) = ([0.9, 0.999], 1e-8, 2.0);
    for (spec, expected) in [
        (OptimizerSpec::AdamW { betas, epsilon, weight_decay }, 5.0 * 0.8 + 0.1),
        (OptimizerSpec::Adam { betas, epsilon, weight_decay }, 5.0 - 0.1),
    ] {
        let mut weight = Parameter::new(vec![5.0], &Device::flex());
        let mut optimizer = Optimizer::new(spec, &[&mut weight]);
        optimizer.step(-weight.tracked(), &mut [&mut weight], 0.1, f64::INFINITY).unwrap();
        assert_close(&weight.values(), &[expected]);
    }
}

#[test]
fn radam_takes_pytorchs_steps_before_and_after_it_adapts() {
    let spec = OptimizerSpec::RAdam { betas: [0.9, 0.99], epsilon: 0.1, weight_decay: 0.0 };
    let mut weight = Parameter::new(vec![5.0], &Device::flex());
    let mut optimizer = Optimizer::new(spec, &[&mut weight]);
    // From `torch.optim.RAdam`.
    for expected in [
        4.0,
        3.105_263_2,
        2.311_516_8,
        1.614_148_1,
        1.008_239_7,
        1.001_879_8,
        0.994_231_64,
        0.985567,
        0.976_050_85,
    ] {
        optimizer.step(weight.tracked().square(), &mut [&mut weight], 0.1, f64::INFINITY).unwrap();
        assert_close(&weight.values(), &[expected]);
    }
}

#[test]
fn sequences_come_out_together_as_they_do_alone_and_step_by_step() {
    let (lengths, rng) = ([2, 0, 5, 1, 5], &mut Rng::new(0));
    let spec = MemorySpec::new(CellKind::Lstm, 3, 17, 2);
    let memory = Network::new(spec, Init::Uniform, rng, &Device::flex()).unwrap();
    let (input, first) = (random(rng, 13, 3), random(rng, 5, memory.graph().memory_width()));
    let (outputs, last) = memory
        .remember(Input::from(input.clone()).in_sequences(&Packing::new(&lengths), first.clone()));

    let mut rows = 0..;
    for (sequence, length) in lengths.into_iter().enumerate() {
        let mut state = first.clone().narrow(0, sequence, 1);
        for row in (&mut rows).take(length) {
            let output;
            (output, state) = memory.remember(
                Input::from(input.clone().narrow(0, row, 1))
                    .in_sequences(&Packing::new(&[1]), state),
            );
            assert_eq!(*read(&output), *read(&outputs.clone().narrow(0, row, 1)));
        }
        assert_eq!(*read(&state), *read(&last.clone().narrow(0, sequence, 1)));
    }
}

#[test]
fn small_networks_stay_on_the_cpu_and_a_missing_device_names_its_feature() {
    assert_eq!(choose_device(DeviceKind::Auto, 256 * 256 * 256).unwrap().1, DeviceKind::Cpu);
    for kind in [DeviceKind::Wgpu, DeviceKind::Cuda] {
        if !built_devices().any(|built| built == kind) {
            let error = choose_device(kind, 0).unwrap_err().to_string();
            assert!(error.contains(&format!("--features {kind}")), "{error}");
        }
    }
}

#[test]
fn rows_of_any_width_are_gathered_in_the_order_asked() {
    for width in 0..7 {
        let row = |index: usize| (0..width).map(move |column| (10 * index + column) as f32);
        let (all, rows) = (Vec::from_iter((0..5).flat_map(row)), [4, 0, 2, 4]);
        let expected = Vec::from_iter(rows.into_iter().flat_map(row));
        assert_eq!(gather(&all, width, rows.into_iter()), expected);
    }
}
