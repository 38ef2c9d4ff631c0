use std::collections::HashSet;

use tolman_spaces::{Rng, Stream};

#[test]
fn no_two_streams_start_alike_within_or_between_seeds() {
    let mut seen = HashSet::new();
    for seed in (0..20).chain([u64::MAX]) {
        for purpose in [Stream::Dynamics, Stream::Actions, Stream::Weights] {
            for index in 0..20 {
                assert!(seen.insert(Rng::stream(seed, purpose, index).next_u64()));
            }
        }
    }
}

#[test]
fn a_saved_generator_continues() {
    let mut rng = Rng::new(7);
    rng.normal();
    let mut loaded: Rng = rmp_serde::from_slice(&rmp_serde::to_vec_named(&rng).unwrap()).unwrap();
    assert_eq!(loaded.next_u64(), rng.next_u64());
}

#[test]
fn a_state_of_zeros_is_refused() {
    let load =
        |state: [u64; 4]| rmp_serde::from_slice::<Rng>(&rmp_serde::to_vec(&(state,)).unwrap());
    assert!(load([0, 0, 1, 0]).is_ok());
    assert!(load([0; 4]).unwrap_err().to_string().contains("all zeros"));
}
