use tolman_distributions::{MASK_PENALTY, Row};
use tolman_spaces::{Rng, Space};

use crate::{distribution, mixed};

#[test]
fn no_finite_logit_overrides_a_mask() {
    let actions = Space::tuple([Space::discrete(3), Space::multi_binary(&[2])]);
    let distribution = distribution(&actions, false);
    let sizes = [0.0, 1.0, 5e8, 1e9, 1e11, 1e30, f32::MAX];
    let logits = Vec::from_iter(sizes.into_iter().flat_map(|size| [size, -size]));
    let mask = [0, 1, 1, 1, 0, 0, 1];
    let (mut rng, mut sample) = (Rng::new(0), [0.0; 3]);
    for &forbidden in &logits {
        for (&a, &b) in logits.iter().flat_map(|a| logits.iter().map(move |b| (a, b))) {
            let mut head = [forbidden, a, b, forbidden, forbidden];
            distribution.apply_mask(&mask, &mut head);
            distribution.mode(&head, &mut sample);
            assert_eq!(sample, [if b > a { 2.0 } else { 1.0 }, 0.0, 1.0], "{head:?}");
            distribution.sample(Row { head: &head, log_std: &[] }, &mut rng, &mut sample);
            assert!(distribution.mask_allows(&mask, &sample), "{head:?}");
            let chances = Vec::from_iter(distribution.probabilities(&head));
            assert_eq!([chances[0], chances[3], chances[4]], [0.0, 0.0, 1.0], "{head:?}");
        }
    }
}

/// Training adds the penalty to tensors, and must find the log-probabilities that acting did.
#[test]
fn an_ordinary_logit_moves_by_exactly_the_penalty() {
    let distribution = distribution(&mixed(), false);
    let signs = [-1.0, 0.0, 0.0, -1.0, 0.0, 1.0, -1.0, 0.0, 0.0, 0.0];
    for scale in [0.0, 1.0, 1e3, 1e8] {
        let mut head: [f32; 10] = std::array::from_fn(|index| scale * (index as f32).cos());
        let expected = std::array::from_fn(|index| head[index] + MASK_PENALTY * signs[index]);
        distribution.apply_mask(&[0, 1, 1, 0, 1, 0, 1, 1, 0], &mut head);
        assert_eq!(head, expected);
    }
}
