//! How often each item is drawn.

use tolman_buffers::ReplayKind::{Episodic, Hindsight, Prioritized, PrioritizedEpisodic, Uniform};
use tolman_buffers::{ReplayBuffer, ReplayKind, Samples};

use crate::common::*;

const DRAWS: usize = 20_000;

/// Checks the share of draws in each class, to within four standard deviations.
#[track_caller]
fn assert_shares(
    buffer: &mut ReplayBuffer,
    odds: &[f64],
    class: impl Fn(&Samples, usize) -> usize,
) {
    let (mut counts, mut samples) = (vec![0.0; odds.len()], buffer.samples(5));
    for _ in 0..DRAWS / 5 {
        buffer.sample(1.0, &mut samples).unwrap();
        (0..5).for_each(|row| counts[class(&samples, row)] += 1.0);
    }
    for (count, odd) in counts.iter().zip(odds) {
        let share = odd / odds.iter().sum::<f64>();
        let (mean, variance) = (DRAWS as f64 * share, DRAWS as f64 * share * (1.0 - share));
        assert!((count - mean).abs() <= 4.0 * variance.sqrt(), "{counts:?} for odds {odds:?}");
    }
}

fn observation(samples: &Samples, row: usize) -> usize {
    first(&samples.obs, row) as usize
}

/// Step 0 is overwritten, which leaves 1 of its episode. 2–4 and 5 are whole episodes. In another
/// environment 6–7 is whole, and 8 is open. A third has nothing.
fn uneven(kind: ReplayKind) -> ReplayBuffer {
    let mut buffer = buffer(15, kind, |config| (config.n_envs, config.alpha) = (3, 0.5));
    walk(&mut buffer, 0, 0, 2, TERMINATED);
    walk(&mut buffer, 0, 2, 5, TRUNCATED);
    walk(&mut buffer, 0, 5, 6, TERMINATED);
    walk(&mut buffer, 2, 6, 8, TERMINATED);
    walk(&mut buffer, 2, 8, 9, None);
    buffer
}

#[test]
fn without_priorities() {
    assert_shares(&mut uneven(Uniform), &[0., 1., 1., 1., 1., 1., 1., 1., 1.], observation);
    assert_shares(&mut uneven(Hindsight), &[0., 0., 1., 1., 1., 1., 1., 1., 0.], observation);
    assert_shares(&mut uneven(Episodic), &[0., 0., 2., 2., 2., 6., 3., 3., 0.], observation);
}

#[test]
fn with_priorities() {
    let priorities = [(2, 16.0), (3, 4.0), (5, 0.25), (7, 9.0)];
    for (kind, odds) in [
        (Prioritized, [0., 1., 4., 2., 1., 0.5, 1., 3., 1.]),
        (PrioritizedEpisodic, [0., 0., 4. / 3., 4. / 3., 4. / 3., 0.5, 1.5, 1.5, 0.]),
    ] {
        let mut buffer = uneven(kind);
        prioritize(&mut buffer, &priorities);
        assert_shares(&mut buffer, &odds, observation);
    }
}

#[test]
fn hindsight_relabels_its_share_with_even_odds_for_each_goal() {
    let mut buffer = buffer(8, Hindsight, |config| config.n_sampled_goal = 4);
    walk(&mut buffer, 0, 0, 2, TRUNCATED);
    // A fifth keep the real goal. Of the rest, step 0 takes goal 1 or 2, and step 1 takes goal 2.
    assert_shares(&mut buffer, &[1.0, 1.0, 3.0], |samples, row| {
        samples.obs.row(row).planes().floats[1].max(0.0) as usize
    });
}
