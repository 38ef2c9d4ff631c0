use burn::tensor::{Device, Tensor, TensorData};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tolman_distributions::tensor::{self, Rows, SdeRows};
use tolman_distributions::{Row, Sde};
use tolman_spaces::{Rng, Space};

use crate::{assert_near, distribution, mixed};

fn leaf(values: &[f32]) -> Tensor<2> {
    let data = TensorData::new(values.to_vec(), [1, values.len()]);
    Tensor::from_data(data, &Device::flex().autodiff()).require_grad()
}

fn rows(row: Row) -> Rows {
    Rows { head: leaf(row.head), log_std: Some(leaf(row.log_std)) }
}

fn numbers(len: usize) -> impl Strategy<Value = Vec<f32>> {
    prop::collection::vec(-1.5f32..1.5, len)
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn tensors_agree_with_the_host(p in numbers(13), q in numbers(13), squash: bool, seed: u64) {
        let [p, q] = [&p, &q].map(|all| Row { head: &all[..10], log_std: &all[10..] });
        let (d, mut sample) = (distribution(&mixed(), squash), [0.0; 7]);
        d.sample(p, &mut Rng::new(seed), &mut sample);

        let log_prob = tensor::log_prob(&d, &rows(p), &leaf(&sample).detach());
        assert_near(d.log_prob(p, &sample), log_prob.into_scalar(), 1e-4);
        assert_near(d.kl(p, q), tensor::kl(&d, &rows(p), &rows(q)).into_scalar(), 1e-3);
        let entropy = tensor::entropy(&d, &rows(p)).map(Tensor::into_scalar::<f64>);
        prop_assert_eq!(entropy.is_some(), !squash);
        assert_near(d.entropy(p).unwrap_or(0.0), entropy.unwrap_or(0.0), 1e-4);
    }

    #[test]
    fn sde_agrees_with_the_host(features in numbers(5), log in numbers(10), full_std: bool, use_expln: bool) {
        let (mut sde, mut spreads) = (Sde::default(), Vec::new());
        (sde.full_std, sde.use_expln) = (full_std, use_expln);
        let log = &log[..sde.parameters(5, 2)];
        sde.spreads(log, 2, &mut spreads);

        let batch = SdeRows::new(&sde, leaf(&features), leaf(log).flatten(0, 1), 2);
        let noise = batch.noise(leaf(&[1.0; 10]).reshape([5, 2]));
        for gaussian in 0..2 {
            let column = |tensor: Tensor<2>| tensor.narrow(1, gaussian, 1).into_scalar();
            assert_near(Sde::log_std(&features, &spreads, gaussian), column(batch.log_std()), 1e-5);
            assert_near(Sde::noise(&features, &spreads, gaussian), column(noise.clone()), 1e-5);
        }
    }
}

#[test]
fn the_variance_reaches_the_features_only_when_they_are_learned() {
    for learn_features in [false, true] {
        let mut sde = Sde::default();
        sde.learn_features = learn_features;
        let (features, log) = (leaf(&[3.0, 4.0]), leaf(&[0.0, 0.0]));
        let batch = SdeRows::new(&sde, features.clone(), log.clone().flatten(0, 1), 1);
        let gradients = batch.log_std().sum().backward();
        assert_near(log.grad(&gradients).unwrap().sum().into_scalar(), 1.0, 1e-5);
        let slope = features.grad(&gradients).map_or(0.0, |slopes| slopes.sum().into_scalar());
        assert_near(slope, if learn_features { 7.0 / 25.0 } else { 0.0 }, 1e-5);
    }
}

#[test]
fn saturated_samples_have_exact_values_and_finite_gradients() {
    let squashed = distribution(&Space::uniform_box(&[1], -1.0, 1.0), true);
    for centre in [10.0, -10.0, 200.0, -200.0] {
        let (rows, sample) = (rows(Row { head: &[centre], log_std: &[0.0] }), leaf(&[centre]));
        let log_prob = tensor::log_prob(&squashed, &rows, &sample);
        let slope = sample.grad(&log_prob.clone().sum().backward()).unwrap();
        let distance = f64::from(centre.abs());
        assert_near(log_prob.into_scalar(), 17.6948 + 2.0 * (distance - 10.0), 1e-4);
        assert_near(slope.into_scalar(), 2.0 * f64::from(centre.signum()), 1e-4);
    }
}
