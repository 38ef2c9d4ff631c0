use std::f64::consts::{E, TAU};

use tolman_distributions::{Distribution, Row, Sde};
use tolman_spaces::{Batch, Layout, Rng, Space};

use crate::{assert_near, distribution, mixed};

const P: Row = Row {
    head: &[0.3, -0.2, 1.0, 0.0, -1.0, 0.7, -1.5, 0.5, -0.4, 0.1],
    log_std: &[0.2, -0.5, 0.0],
};
const Q: Row =
    Row { head: &[0.0, 0.4, 0.2, 0.1, 0.3, -0.2, -0.5, 0.1, 0.0, 0.6], log_std: &[0.0, -0.1, 0.3] };
const DRAWS: usize = 100_000;

fn mean_over_samples(distribution: &Distribution, row: Row, f: impl Fn(&[f32]) -> f32) -> f64 {
    let (mut rng, mut sample) = (Rng::new(0), vec![0.0; distribution.sample_width()]);
    let draw = |_| {
        distribution.sample(row, &mut rng, &mut sample);
        f64::from(f(&sample))
    };
    (0..DRAWS).map(draw).sum::<f64>() / DRAWS as f64
}

#[test]
fn each_kind_has_its_textbook_density_and_entropy() {
    let logits = [1f32.ln(), 3f32.ln()];
    let quarter_entropy = -(0.25 * 0.25f64.ln() + 0.75 * 0.75f64.ln());
    for (space, head) in
        [(Space::discrete(2), &logits[..]), (Space::multi_binary(&[1]), &logits[1..])]
    {
        let (distribution, row) = (distribution(&space, false), Row { head, log_std: &[] });
        assert_near(distribution.log_prob(row, &[0.0]), 0.25f64.ln(), 1e-6);
        assert_near(distribution.log_prob(row, &[1.0]), 0.75f64.ln(), 1e-6);
        assert_near(distribution.entropy(row).unwrap(), quarter_entropy, 1e-6);
        assert_near(0.75, mean_over_samples(&distribution, row, |sample| sample[0]), 0.005);
    }

    let gaussian = distribution(&Space::unbounded(&[1]), false);
    let row = Row { head: &[1.0], log_std: &[2f32.ln()] };
    assert_near(gaussian.log_prob(row, &[4.0]), -9.0 / 8.0 - (4.0 * TAU).sqrt().ln(), 1e-6);
    assert_near(gaussian.entropy(row).unwrap(), 0.5 * (4.0 * TAU * E).ln(), 1e-6);
    assert_near(4.0, mean_over_samples(&gaussian, row, |sample| (sample[0] - 1.0).powi(2)), 0.06);
}

#[test]
fn a_products_entropy_and_kl_are_the_expectations_that_define_them() {
    let plain = distribution(&mixed(), false);
    assert_near(
        plain.entropy(P).unwrap(),
        mean_over_samples(&plain, P, |x| -plain.log_prob(P, x)),
        0.02,
    );
    for squash in [false, true] {
        let d = distribution(&mixed(), squash);
        assert_near(
            d.kl(P, Q),
            mean_over_samples(&d, P, |x| d.log_prob(P, x) - d.log_prob(Q, x)),
            0.02,
        );
        assert_eq!(d.entropy(P).is_none(), squash);
    }
}

#[test]
fn the_mode_takes_the_likeliest_of_each_part() {
    let mut sample = [9.0; 7];
    distribution(&mixed(), false).mode(P.head, &mut sample);
    assert_eq!(sample, [0.0, 0.0, 1.0, 0.0, 0.5, -0.4, 0.1]);
    assert!(distribution(&mixed(), false).allows(&sample));
    sample[1] = 3.0;
    assert!(!distribution(&mixed(), false).allows(&sample));
}

#[test]
fn squashing_stays_finite_at_saturation() {
    let squashed = distribution(&Space::uniform_box(&[1], -1.0, 1.0), true);
    let row = Row { head: &[10.0], log_std: &[0.0] };
    assert_near(squashed.log_prob(row, &[10.0]), 17.6948, 1e-4);
    assert!([-100.0, 100.0].iter().all(|&far| squashed.log_prob(row, &[far]).is_finite()));
}

#[test]
fn samples_become_actions_inside_the_space() {
    let space = Space::tuple([
        Space::vector(&[0.0, 3.0], &[10.0, 3.0]),
        Space::discrete_from(-2, 3),
        Space::integers(&[1], 0, 4),
    ]);
    let sample = [(-0.5f32).atanh(), 0.7, 1.0, 0.6];
    for (squash, floats, ints) in [(true, [2.5, 3.0], [-1, 3]), (false, [0.0, 3.0], [-1, 1])] {
        let distribution = distribution(&space, squash);
        let mut action = Batch::new(distribution.layout(), 1);
        distribution.to_action(&sample, action.row_mut(0));
        assert_near(action.planes().floats[0], floats[0], 1e-6);
        assert_eq!(
            (f64::from(action.planes().floats[1]), action.planes().ints),
            (floats[1], &ints[..])
        );
    }
}

#[test]
fn squashing_refuses_infinite_bounds() {
    let layout = Layout::new(&Space::vector(&[0.0], &[f32::INFINITY])).unwrap();
    assert!(Distribution::new(&layout, true).unwrap_err().to_string().contains("finite bounds"));
}

#[test]
fn sde_spreads_follow_their_options() {
    let (mut sde, mut spreads) = (Sde::default(), Vec::new());
    (sde.full_std, sde.use_expln) = (false, true);
    assert_eq!((Sde::default().parameters(5, 2), sde.parameters(5, 2)), (10, 5));
    sde.spreads(&[-1.0, 2.0], 2, &mut spreads);
    let expected = [1.0 / E, 1.0 / E, 1.0 + 3f64.ln(), 1.0 + 3f64.ln()];
    assert_eq!(spreads.len(), 4);
    spreads
        .iter()
        .zip(expected)
        .for_each(|(&spread, expected)| assert_near(spread, expected, 1e-6));
}

#[test]
fn sde_noise_has_the_spread_that_its_density_assumes() {
    let (features, spreads) = ([3.0, -2.0], [1.0, 0.1, 2.0, 0.2]);
    let (mut rng, mut matrix) = (Rng::new(0), [0.0; 4]);
    for (gaussian, std) in [(0, 5f64), (1, 0.5)] {
        let square = |_| {
            Sde::draw(&spreads, &mut rng, &mut matrix);
            Sde::noise(&features, &matrix, gaussian).powi(2)
        };
        assert_near(((0..DRAWS).map(square).sum::<f32>() / DRAWS as f32).sqrt(), std, 0.01 * std);
        assert_near(Sde::log_std(&features, &spreads, gaussian), std.ln(), 1e-5);
    }
}
